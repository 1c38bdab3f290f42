import { TableFailure, applyChanges } from "../../destination/apply/apply-changes";
import { readParked, type LsnRange } from "../../destination/progress/parking";
import type { Baseline } from "../../export/record";
import type { Change } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import type { TargetTable } from "../../schema/read/types";
import type { Session } from "../runtime/session";
import { checkChangesCompatible } from "./compatibility";
import type { Export } from "./export";

export interface Replayed {
  changes: number;
  drift: number;
}

/** For changes whose replay has committed. */
export function countReplayed({ worker }: Session, table: Export, replayed: Replayed | undefined): void {
  for (const counters of [table.counters, worker.counters]) counters.updates_committed += replayed?.changes ?? 0;
}

/** Applies a table's parked changes in a range to `target`, in the caller's transaction. */
export async function replayParked(
  writer: Connection,
  table: Export,
  into: { target: TargetTable; baseline: Baseline; convert?: (change: Change) => Change },
  range: LsnRange,
): Promise<Replayed> {
  const replayed = { changes: 0, drift: 0 };
  if (table.parkedBytes === 0 || range.from >= range.to) return replayed;
  try {
    for await (const parked of readParked(writer, table.id, range)) {
      const changes = into.convert ? parked.map(into.convert) : parked;
      checkChangesCompatible(changes, into.baseline);
      const upstreamKey = into.baseline.shape.keyColumns;
      const drift = await applyChanges(writer, [{ owner: table, target: into.target, upstreamKey, changes }]);
      replayed.changes += changes.length;
      replayed.drift += drift.get(table) ?? 0;
    }
    return replayed;
  } catch (error) {
    throw error instanceof TableFailure ? error : new TableFailure(table, error);
  }
}
