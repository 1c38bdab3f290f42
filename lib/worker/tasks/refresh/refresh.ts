/**
 * One attempt at a refresh.
 *
 * Each table is copied into staging while it streams on. Once that copy is whole, the table's changes are also parked, and
 * staging replays them until it is close behind. Behind the gate the live tables leave the stream at one position;
 * staging is brought exactly there, so it is what the live tables should be, and the merge writes the difference and
 * stores that position for all of them in one transaction. They catch up like any other table.
 *
 * Stopped at any step it leaves tables that are streaming, or behind with a whole parked log, and stored copies that the
 * next attempt goes on with.
 */
import { TableFailure } from "../../../destination/apply/apply-changes";
import { releaseNamesStatement } from "../../../destination/progress/exports";
import { BEGIN_WRITING } from "../../../destination/writer";
import type { RefreshPhase } from "../../../domain/jobs/job";
import type { Lsn } from "../../../domain/lsn";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { readPositionForWait } from "../../../upstream/position";
import { Wakeup } from "../../common/waiting";
import { largestFirst, type Export, type Task } from "../../ledger/export";
import type { TableEvent } from "../../ledger/ledger";
import { STEP_BYTES, groupOf, leaveStream } from "../../ledger/replay";
import type { RefreshContext } from "../context";
import { CopyGroup } from "../copy/copy-group";
import { outlastLocks } from "../lock-waits";
import { Takeovers } from "../names/takeovers";
import type { Permit } from "../schema-change/permit";
import { advanceStaging } from "./advance-staging";
import { mergeTables } from "./merge-tables";
import { previewTables } from "./preview";
import { stageTable } from "./stage";
import type { Refreshed, Staged } from "./staged";

export interface RefreshOrder {
  tables: readonly Export[];
  preview: boolean;
  /** Also those that a table was told to keep. That takes a user who has named the table. */
  deletesKeptRows: boolean;
}

const KEEP_UP_MS = 1000;

export class Refresh {
  private staged: Staged[] = [];

  constructor(
    private readonly context: RefreshContext,
    private readonly order: RefreshOrder,
    private readonly task: Task,
    private readonly permit: Permit,
  ) {}

  /** Gives each table's difference, in the order's order. */
  async run(): Promise<Refreshed[]> {
    const { context, order } = this;
    const { signal } = this.task.controller;
    await this.stage();

    this.enter("catch_up");
    // A copy that was kept is of an earlier time than this attempt.
    await context.stream.reach((await context.connections.catalog(readPositionForWait)).position, signal);
    return context.connections.loaders.use(signal, async (loader) => {
      await advanceStaging(context, loader, this.staged, context.ledger.position);
      const position = await leaveStream(context.ledger, loader, order.tables);
      await advanceStaging(context, loader, this.staged, position);
      this.enter("merge");
      return order.preview ? previewTables(context, loader, this.staged, signal) : this.merge(loader, position);
    });
  }

  private report(phase: RefreshPhase): void {
    if (this.task.job) this.context.worker.updateJob(this.task.job.id, { status: "running", phase });
  }

  private enter(phase: "catch_up" | "merge"): void {
    for (const table of this.order.tables) table.progress.phase = phase;
    this.report(phase);
  }

  /** A table that is interrupted is tried again while the others go on. */
  private async stage(): Promise<void> {
    const { context, order, task, permit } = this;
    const { controller } = task;
    const group = new CopyGroup(context, order.tables);
    const staged = new Map<Export, Staged>();
    const troubled = new Set<Export>();
    const ended = new Wakeup();
    let phase: RefreshPhase = "snapshot";
    this.report(phase);
    const stageOne = (table: Export): Promise<Staged> =>
      group.copy({
        table,
        task,
        attempt: async (slice, claims) => {
          if (phase !== "copy") this.report((phase = "copy"));
          const one = await stageTable({ ...order, permit }, slice);
          if (one && !order.preview) await claims.secure(slice.loader, table, one.baseline.destination);
          return one;
        },
        isWorthWaiting: () => order.tables.some((other) => !troubled.add(table).has(other) && !staged.has(other)),
      });
    const copies = Promise.all(
      order.tables.toSorted(largestFirst).map((table) =>
        stageOne(table).then(
          (one) => staged.set(table, one),
          (error: unknown) => {
            controller.abort(new TableFailure(table, error));
          },
        ),
      ),
    ).finally(ended.wake);
    try {
      while (staged.size < order.tables.length) {
        await ended.wait(KEEP_UP_MS, controller.signal);
        await this.keepUp([...staged.values()].filter(({ table }) => table.parkedBytes > this.parkedBytesMax));
      }
    } catch (error) {
      controller.abort(error);
    }
    await copies;
    controller.signal.throwIfAborted();
    this.staged = order.tables.flatMap((table) => staged.get(table) ?? []);
  }

  private get parkedBytesMax(): number {
    return Math.min(STEP_BYTES, this.context.definition.parked_bytes_max / (2 * this.order.tables.length));
  }

  /** For those that wait for the others' copies, which may take days. */
  private async keepUp(staged: readonly Staged[]): Promise<void> {
    const { context, task } = this;
    if (staged.length > 0)
      await context.connections.loaders.use(task.controller.signal, (loader) =>
        advanceStaging(context, loader, staged, context.ledger.position),
      );
  }

  private async merge(loader: Connection, offset: Lsn): Promise<Refreshed[]> {
    const { context, order, task, permit } = this;
    const { ledger } = context;
    const { sourceId } = ledger.fence;
    const { maskKey } = context.worker.assignment;
    const takeovers = Takeovers.forTables(
      context,
      this.staged.map(({ table, baseline }) => [table, baseline.destination]),
    );
    await runPipeline(loader, BEGIN_WRITING);
    const merge = (): ReturnType<typeof mergeTables> =>
      mergeTables(loader, this.staged, { sourceId, position: offset, permit, maskKey, takeovers });
    // Tables that are together only by chance must not wait for one that is locked: they are tried again without it.
    const mayWait = task.job?.isAutomatic === false || order.tables.length === 1;
    const merged = await (mayWait ? outlastLocks(loader, order.tables, merge) : merge());

    const group = groupOf(order.tables);
    const events = merged.map(({ table, baseline, rows, isArchive, keepsRows, refreshed }): TableEvent => {
      const { kept, ...difference } = refreshed;
      const report = task.job && { jobId: task.job.id, ...difference };
      return [
        table,
        { type: "refreshed", baseline, offset, group, rows, isArchive, keptRows: keepsRows ? kept : null, report },
      ];
    });
    await ledger.exclusively(() => {
      task.controller.signal.throwIfAborted();
      const { events: first, removed } = takeovers.entry();
      const statements = [releaseNamesStatement(order.tables.map(({ id }) => id))];
      return ledger.commit(loader, { events: [...first, ...events], removed, statements, needsAllEvents: true });
    });
    await takeovers.announce(loader);
    return merged.map(({ refreshed }) => refreshed);
  }
}
