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
import type { MergeCounts } from "../../../destination/merge";
import { boundParkedRange } from "../../../destination/progress/parking";
import { BEGIN_WRITING } from "../../../destination/writer";
import type { RefreshPhase } from "../../../domain/jobs/job";
import type { Lsn } from "../../../domain/lsn";
import { TransientError } from "../../../domain/problem";
import type { ExportRecord } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { judgeTableError } from "../../common/errors";
import { unlessAborted } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import { outlastLocks } from "../../ledger/lock-waits";
import { replayParked } from "../../ledger/replay";
import type { Session } from "../../runtime/session";
import { SharedSnapshot } from "../../snapshot/shared-snapshot";
import { reachPosition } from "../../stream/reach-position";
import { STEP_BYTES } from "../catch-up/catch-up";
import { Claims } from "../copy/claims";
import { mergeTables, previewTables } from "./merge-tables";
import { stageTable, type Staged } from "./stage";

export interface RefreshOrder {
  tables: readonly Export[];
  preview: boolean;
  /** Also those that a table was told to keep. That takes a user who has named the table. */
  deletesKeptRows: boolean;
  jobId: string | null;
  onPhase(phase: RefreshPhase): void;
}

export class Refresh {
  private staged: Staged[] = [];
  /** Staging reflects every commit below this. */
  private stagedAt = 0n;

  constructor(
    private readonly session: Session,
    private readonly order: RefreshOrder,
    private readonly controller: AbortController,
  ) {}

  /** Gives each table's difference, in the order's order. */
  async run(): Promise<MergeCounts[]> {
    const { session, order } = this;
    const { signal } = this.controller;
    await this.stage();

    this.enter("catch_up");
    await reachPosition(session, this.stagedAt, signal);
    return session.connections.loaders.use(signal, async (loader) => {
      await this.bringStagingTo(loader, session.ledger.position);
      const position = await this.leaveStream(loader);
      await this.bringStagingTo(loader, position);

      this.enter("merge");
      await runPipeline(loader, BEGIN_WRITING);
      const merge = (): Promise<MergeCounts[]> =>
        order.preview
          ? previewTables(loader, this.staged)
          : mergeTables(loader, session.ledger.fence.sourceId, this.staged, position);
      // Tables that are together only by chance must not wait for one that is locked: they are tried again without it.
      const mayWait = order.jobId !== null || order.tables.length === 1;
      const differences = await (mayWait ? outlastLocks(loader, order.tables, merge) : merge());
      await (order.preview ? loader.execute("ROLLBACK") : this.commit(loader, position, differences));
      return differences;
    });
  }

  private enter(phase: "catch_up" | "merge"): void {
    for (const table of this.order.tables) table.phase = phase;
    this.order.onPhase(phase);
  }

  private async stage(): Promise<void> {
    const { session, order, controller } = this;
    const { signal } = controller;
    const shared = new SharedSnapshot(session, order.tables);
    try {
      order.onPhase("snapshot");
      await unlessAborted(shared.take(), signal);
      const claims = await Claims.read(session, signal);
      order.onPhase("copy");
      const staged = new Map<Export, Staged>();
      const stageOne = (table: Export): Promise<void> =>
        session.connections.loaders.use(signal, async (loader) => {
          const one = await stageTable(shared, table, loader, controller, order.deletesKeptRows);
          if (!order.preview) await claims.secure(loader, table, one.baseline.definition);
          staged.set(table, one);
        });
      await Promise.all(
        order.tables
          .toSorted((a, b) => b.estimatedBytes - a.estimatedBytes)
          .map((table) =>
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
          await replayParked(loader, one.table, one, { from, to }).catch(startAgainIfReshaped);
      });
      this.stagedAt = to;
    }
  }

  /** Gives the position at which the tables stand. */
  private async leaveStream(loader: Connection): Promise<Lsn> {
    const { ledger } = this.session;
    const group = this.order.tables[0]?.id ?? null;
    let position = 0n;
    await ledger.update(loader, () => {
      position = ledger.position;
      for (const table of this.order.tables) table.catchUpGroup = group;
      const streaming = this.order.tables.filter(({ record }) => record.status === "streaming");
      return { changes: streaming.map((table) => [table, { status: "catching_up" }]) };
    });
    return position;
  }

  private async commit(loader: Connection, offset: Lsn, differences: MergeCounts[]): Promise<void> {
    const { ledger } = this.session;
    const { jobId } = this.order;
    const changes = this.staged.map((one, place): [Export, Partial<ExportRecord>] => {
      const { table, baseline, rows } = one;
      const { schema, name } = baseline.definition;
      const { kept: rowsKept, ...difference } = differences[place] ?? { inserted: 0, updated: 0, deleted: 0, kept: 0 };
      const lastRefresh = jobId === null ? table.record.lastRefresh : { jobId, ...difference };
      const kept = table.record.kept && one.keepsRows;
      const keeping = { kept, keepsRows: kept || rowsKept > 0 || one.isArchive, savesRows: false };
      const mended = { status: "catching_up", error: null, needsRefresh: false, drift: 0 } as const;
      return [
        table,
        { ...mended, ...keeping, offset, baseline, table: { schema, name }, snapshotRecords: rows, lastRefresh },
      ];
    });
    await ledger.exclusively(() => {
      this.controller.signal.throwIfAborted();
      return ledger.commit(loader, { changes });
    });
  }
}

/** The table changed shape after the snapshot, so the copy is of no use and a newer one will be. */
function startAgainIfReshaped(error: unknown): never {
  const { problem } = judgeTableError(error);
  if (!(error instanceof TableFailure) || !["schema_changed", "incomplete_change"].includes(problem.code)) throw error;
  throw new TableFailure(error.owner, new TransientError({ ...problem, hint: "The refresh starts again by itself." }));
}
