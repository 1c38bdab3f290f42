/**
 * One attempt at a refresh.
 *
 * The tables are copied into staging from one snapshot while they stream on, with their changes also parked. Staging
 * then replays the parked changes until it is close behind. Behind the gate the live tables leave the stream at one
 * position; staging is brought exactly there, so it is what the live tables should be, and the merge writes the
 * difference and stores that position for all of them in one transaction. They catch up like any other table.
 *
 * Nothing stored depends on a refresh under way. Stopped at any step it leaves tables that are streaming, or behind with
 * a whole parked log, and staging tables that anybody may drop.
 */
import { TableFailure } from "../../../destination/apply/apply-changes";
import { releaseNamesStatement } from "../../../destination/progress/exports";
import { boundParkedRange } from "../../../destination/progress/parking";
import { BEGIN_WRITING } from "../../../destination/writer";
import type { RefreshPhase } from "../../../domain/jobs/job";
import type { Lsn } from "../../../domain/lsn";
import { TransientError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { judgeError, needsRemedy } from "../../common/errors";
import { unlessAborted } from "../../common/waiting";
import { largestFirst, type Export, type Task } from "../../ledger/export";
import type { TableEvent } from "../../ledger/ledger";
import { STEP_BYTES, applyParked, groupOf, leaveStream } from "../../ledger/replay";
import type { RefreshContext } from "../context";
import { outlastLocks } from "../lock-waits";
import { Claims } from "../names/claims";
import { Takeovers } from "../names/takeovers";
import type { Permit } from "../schema-change/permit";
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

export class Refresh {
  private staged: Staged[] = [];
  /** Staging reflects every commit below this. */
  private stagedAt = 0n;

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
    await context.stream.reach(this.stagedAt, signal);
    return context.connections.loaders.use(signal, async (loader) => {
      await this.bringStagingTo(loader, context.ledger.position);
      const position = await leaveStream(context.ledger, loader, order.tables);
      await this.bringStagingTo(loader, position);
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

  private async stage(): Promise<void> {
    const { context, order, permit } = this;
    const { controller } = this.task;
    const { signal } = controller;
    const shared = context.openSnapshot(order.tables);
    try {
      this.report("snapshot");
      await unlessAborted(shared.take(), signal);
      const claims = await Claims.read(context, signal);
      this.report("copy");
      const staged = new Map<Export, Staged>();
      const stageOne = (table: Export): Promise<void> =>
        context.connections.loaders.use(signal, async (loader) => {
          const one = await stageTable({ ...order, context, shared, controller, permit }, table, loader);
          if (!order.preview) await claims.secure(loader, table, one.baseline.destination);
          staged.set(table, one);
        });
      await Promise.all(
        order.tables.toSorted(largestFirst).map((table) =>
          shared
            .inTurn(signal, () => stageOne(table))
            .catch((error: unknown) => {
              controller.abort(new TableFailure(table, error));
            }),
        ),
      );
      signal.throwIfAborted();
      this.staged = order.tables.flatMap((table) => staged.get(table) ?? []);
      this.stagedAt = shared.snapshot.consistentPoint;
    } finally {
      for (const table of order.tables) shared.doneReading(table);
    }
  }

  private async bringStagingTo(loader: Connection, position: Lsn): Promise<void> {
    const ids = this.order.tables.map(({ id }) => id);
    while (this.stagedAt < position) {
      const from = this.stagedAt;
      const to = await boundParkedRange(loader, ids, { from, to: position }, STEP_BYTES);
      await loader.transaction(async () => {
        for (const one of this.staged)
          await applyParked(loader, one.table, one, { from, to }).catch(startAgainIfAltered);
      });
      this.stagedAt = to;
    }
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

/** The table changed shape after the snapshot, so the copy is of no use and a newer one will be. */
function startAgainIfAltered(error: unknown): never {
  const { problem } = judgeError(error);
  if (!(error instanceof TableFailure) || !needsRemedy(problem)) throw error;
  throw new TableFailure(error.owner, new TransientError({ ...problem, hint: "The refresh starts again by itself." }));
}
