/**
 * Gives a snapshot of each side at one and the same position.
 *
 * The tables leave the stream together, and only then is the upstream's snapshot taken, so its consistent point is at
 * or past their rows, and every change in between is parked. Those below the point are replayed in one transaction. The
 * tables belong to this task, so nothing else writes them before the destination's snapshot is exported. They then
 * catch up together like any others, while the snapshots are read. Stopped at any step, they just catch up sooner.
 */
import { TableFailure } from "../../../destination/apply/apply-changes";
import { BEGIN_WRITING } from "../../../destination/writer";
import type { Lsn } from "../../../domain/lsn";
import { TransientError, type Problem } from "../../../domain/problem";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import type { QualifiedName } from "../../../postgres/quote";
import { Stopped } from "../../common/errors";
import { unlessAborted } from "../../common/waiting";
import { TargetCache, baselineOf } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";
import { replayParked, type Replayed } from "../../ledger/replay";
import type { Session } from "../../runtime/session";
import type { SharedSnapshot } from "../../snapshot/shared-snapshot";
import { reachPosition } from "../../stream/reach-position";
import { discardParkedOf, runAsTask } from "../../tasks/tasks";

const TOOK_TOO_LONG: Problem = {
  code: "snapshot_delayed",
  message: "The upstream's snapshot, or the stream, took too long to reach a common position.",
  hint: "Verify again when the source has less to catch up on.",
};

/** A table as it was at the position. */
export interface AlignedTable {
  table: Export;
  baseline: Baseline;
  destination: QualifiedName;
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

async function leaveStream(session: Session, { tables, holder }: AlignmentOrder): Promise<void> {
  await session.ledger.update(holder, () => {
    const streaming = tables.filter(({ record }) => record.status === "streaming");
    for (const table of streaming) table.catchUpGroup = streaming[0]?.id ?? null;
    return { changes: streaming.map((table) => [table, { status: "catching_up" }]) };
  });
}

async function reachSnapshot(session: Session, order: AlignmentOrder, controller: AbortController): Promise<Lsn> {
  const timer = setTimeout(() => {
    controller.abort(new TransientError(order.tables[0]?.obstacle ?? TOOK_TOO_LONG));
  }, order.patienceMs);
  try {
    await unlessAborted(order.shared.take(), controller.signal);
    const { consistentPoint } = order.shared.snapshot;
    await reachPosition(session, consistentPoint, controller.signal);
    return consistentPoint;
  } finally {
    clearTimeout(timer);
  }
}

/** Brings tables that are behind to exactly `to`, which the stream has passed, in one transaction. Counts the changes. */
export async function replayTo(
  ledger: Ledger,
  writer: Connection,
  tables: readonly Export[],
  to: Lsn,
): Promise<number> {
  const targets = new TargetCache();
  const errors = tables.map(({ record }) => record.error);
  const withWork = tables.filter(({ parkedBytes }) => parkedBytes > 0);
  for (const [table, error] of await targets.prepare(writer, withWork)) throw new TableFailure(table, error);
  await runPipeline(writer, BEGIN_WRITING);
  const replayed = new Map<Export, Replayed>();
  for (const table of withWork) {
    const into = { target: targets.targetOf(table), baseline: baselineOf(table) };
    replayed.set(table, await replayParked(writer, table, into, { from: table.record.offset ?? to, to }));
  }
  const noteFreed = await discardParkedOf(writer, withWork, to);
  await ledger.exclusively(() => {
    // One that has been held meanwhile, as for a change of schema, must keep its parked changes.
    if (tables.some(({ record }, place) => record.error !== errors[place])) throw new Stopped();
    return ledger.commit(writer, {
      changes: tables.map((table) => [
        table,
        { offset: to, drift: table.record.drift + (replayed.get(table)?.drift ?? 0) },
      ]),
    });
  });
  noteFreed();
  for (const [table, { changes }] of replayed) table.counters.updates_committed += changes;
  return [...replayed.values()].reduce((sum, { changes }) => sum + changes, 0);
}

export function alignSnapshots(session: Session, order: AlignmentOrder): Promise<AlignedSnapshots> {
  const { holder } = order;
  return runAsTask(session, "drain", order.tables, order.signal, async (controller) => {
    await leaveStream(session, order);
    const position = await reachSnapshot(session, order, controller);
    const tables = order.tables.filter(
      ({ record }) =>
        record.status === "catching_up" && record.error === null && record.offset !== null && record.offset <= position,
    );
    const changes = await session.connections.writers.use(controller.signal, (writer) =>
      replayTo(session.ledger, writer, tables, position),
    );
    session.worker.counters.updates_committed += changes;

    await holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    const { name } = await holder.row<{ name: string }>("SELECT pg_export_snapshot() AS name");
    return {
      position,
      destinationSnapshot: name,
      tables: tables.map((table) => ({ table, baseline: baselineOf(table), destination: table.record.table })),
    };
  });
}
