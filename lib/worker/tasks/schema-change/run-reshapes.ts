/** Starts the work for tables that were altered or dropped upstream. What they need follows from their state. */
import { judgeTableError } from "../../common/errors";
import { pause } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import { derivedFromRecords } from "../../ledger/ledger";
import type { Session } from "../../runtime/session";
import { withoutTasks } from "../tasks";
import { RESHAPE_RETRY, isWaiting, startReshape } from "./follow-change";
import { groupRelatives } from "./relatives";
import { retire } from "./retire";

const TICK_MS = 50;
/** Several, so that a long index build keeps no other table's change waiting. */
const RESHAPES_MAX = 8;

const reshapingTables = derivedFromRecords((exports) => exports.filter(({ isReshaping }) => isReshaping));

async function reshapeTables(session: Session): Promise<never> {
  for (;;) {
    await pause(session.restMs(TICK_MS), session.signal);
    const waiting = reshapingTables(session.ledger).filter(isWaiting);
    const running = new Set(waiting.flatMap(({ task }) => (task?.kind === "reshape" ? task : [])));
    const isDue = (table: Export): boolean => table.isDueForReshape(session.definition);
    if (!waiting.some((table) => table.isFree && isDue(table))) continue;
    const groups = groupRelatives(session.ledger.exports)
      .map((group) => group.filter(isWaiting))
      .filter((group) => group.every(({ isFree }) => isFree) && group.some(isDue));
    for (const group of groups.slice(0, Math.max(0, RESHAPES_MAX - running.size))) startReshape(session, group);
  }
}

async function retireTables(session: Session): Promise<never> {
  const { ledger, signal } = session;
  for (;;) {
    await pause(session.restMs(TICK_MS), signal);
    for (const table of ledger.exports) {
      const { goneAt, reshapeRetry } = table;
      if (goneAt === null || !reshapeRetry.isDue || !ledger.has(table)) continue;
      if (table.isBehind && ledger.position < goneAt) session.hurryTo(goneAt);
      else
        await withoutTasks([table], () => retire(session, table)).catch((error: unknown) => {
          signal.throwIfAborted();
          reshapeRetry.later(RESHAPE_RETRY);
          table.obstacle = judgeTableError(error).problem;
        });
    }
  }
}

export function runReshapes(session: Session): Promise<never> {
  return Promise.race([reshapeTables(session), retireTables(session)]);
}
