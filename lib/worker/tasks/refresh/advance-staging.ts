import { TableFailure } from "../../../destination/apply/apply-changes";
import { boundParkedRange } from "../../../destination/progress/parking";
import type { Lsn } from "../../../domain/lsn";
import { TransientError } from "../../../domain/problem";
import type { StoredCopy } from "../../../export/record";
import { parksChanges } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { Stopped, judgeError, needsRemedy } from "../../common/errors";
import type { TableEvent } from "../../ledger/ledger";
import { STEP_BYTES, applyParked } from "../../ledger/replay";
import { recordEvents } from "../../ledger/scope";
import type { TaskContext } from "../context";
import type { Staged } from "./staged";

/** Whoever dropped it has also stopped the task. */
function storedCopyOf({ table }: Staged): StoredCopy {
  if (!table.record.copy) throw new Stopped();
  return table.record.copy;
}

/** A change that staging refuses would be refused again, where a newer copy may be past it. */
async function startAgain(context: TaskContext, loader: Connection, { table }: Staged, error: unknown): Promise<never> {
  const { problem, retry } = judgeError(error);
  if (retry !== "soon") {
    await loader.rollback();
    await recordEvents(context, [[table, { type: "copy_dropped", cause: problem.message }]]);
  }
  if (!needsRemedy(problem)) throw error;
  throw new TableFailure(table, new TransientError({ ...problem, hint: "The refresh starts again by itself." }));
}

/** Replays parked changes into the staging tables that are behind `position`, which the stream has passed. */
export async function advanceStaging(
  context: TaskContext,
  loader: Connection,
  staged: readonly Staged[],
  position: Lsn,
): Promise<void> {
  const { ledger } = context;
  for (;;) {
    const behind = staged
      .map((one) => ({ one, copy: storedCopyOf(one) }))
      .filter(({ copy }) => copy.position < position);
    if (behind.length === 0) return;
    const tables = behind.map(({ one }) => one.table);
    const from = behind.reduce((least, { copy }) => (copy.position < least ? copy.position : least), position);
    const ids = tables.map(({ id }) => id);
    const to = await boundParkedRange(loader, ids, { from, to: position }, STEP_BYTES);
    const events: TableEvent[] = [];
    await loader.execute("BEGIN");
    for (const { one, copy } of behind.filter(({ copy }) => copy.position < to)) {
      await applyParked(loader, one.table, one, { from: copy.position, to }).catch((error: unknown) =>
        startAgain(context, loader, one, error),
      );
      events.push([one.table, { type: "copy_moved", from: copy, to: { ...copy, position: to } }]);
    }
    await ledger.exclusively(() => ledger.commit(loader, { events, needsAllEvents: true }));
    const spent = tables.filter(({ record }) => !parksChanges(record));
    await ledger.dropParked(loader, spent);
  }
}
