/**
 * Gives a snapshot of each side at one and the same position.
 *
 * The tables leave the stream together, and only then is the upstream's snapshot taken, so its consistent point is at
 * or past their rows, and every change in between is parked. Those below the point are replayed in one transaction. The
 * tables belong to this task, so nothing else writes them before the destination's snapshot is exported. They then
 * catch up together like any others, while the snapshots are read. Stopped at any step, they just catch up sooner.
 */
import type { Lsn } from "../../../domain/lsn";
import { TransientError, type Problem } from "../../../domain/problem";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { unlessAborted } from "../../common/waiting";
import { baselineOf, type Export } from "../../ledger/export";
import { leaveStream, replayTo } from "../../ledger/replay";
import type { SharedSnapshot } from "../../snapshot/shared-snapshot";
import type { JobSession } from "../job-session";

const TOOK_TOO_LONG: Problem = {
  code: "snapshot_delayed",
  message: "The upstream's snapshot, or the stream, took too long to reach a common position.",
  hint: "Verify again when the source has less to catch up on.",
};

/** A table as it was at the position. */
export interface AlignedTable {
  table: Export;
  baseline: Baseline;
}

export interface AlignedSnapshots {
  position: Lsn;
  /** Lasts as long as the transaction that is left open on the holder. */
  destinationSnapshot: string;
  /** Without those that were held meanwhile. */
  tables: AlignedTable[];
}

export interface AlignmentOrder {
  /** All of them streaming and free. */
  tables: readonly Export[];
  shared: SharedSnapshot;
  holder: Connection;
  /** How long the tables may be kept from their changes. */
  patienceMs: number;
  signal: AbortSignal;
}

async function reachSnapshot(session: JobSession, order: AlignmentOrder, controller: AbortController): Promise<Lsn> {
  const timer = setTimeout(() => {
    controller.abort(new TransientError(order.tables[0]?.obstacle ?? TOOK_TOO_LONG));
  }, order.patienceMs);
  try {
    await unlessAborted(order.shared.take(), controller.signal);
    const { consistentPoint } = order.shared.snapshot;
    await session.stream.reach(consistentPoint, controller.signal);
    return consistentPoint;
  } finally {
    clearTimeout(timer);
  }
}

export function alignSnapshots(session: JobSession, order: AlignmentOrder): Promise<AlignedSnapshots> {
  const { holder } = order;
  return session.tasks.run("align", order.tables, order.signal, async ({ controller }) => {
    await leaveStream(session.ledger, holder, order.tables);
    const position = await reachSnapshot(session, order, controller);
    const tables = order.tables.filter(({ state }) => state.name === "catching_up" && state.offset <= position);
    await session.connections.writers.use(controller.signal, (writer) => replayTo(session, writer, tables, position));

    await holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    const { name } = await holder.row<{ name: string }>("SELECT pg_export_snapshot() AS name");
    return {
      position,
      destinationSnapshot: name,
      tables: tables.map((table) => ({ table, baseline: baselineOf(table) })),
    };
  });
}
