import type { Problem } from "../../domain/problem";
import { callsForRefresh } from "../common/errors";
import type { Export } from "../ledger/export";
import type { Session } from "../runtime/session";

/** A refresh or a reshape needs the stream to reach its position, so a table that is having one cannot halt it. */
function isBeingRefreshed(session: Session, table: Export): boolean {
  const isAboutTo = table.isDueForRefresh(session.definition) && table.copyRetry.isDue;
  return isAboutTo || table.task?.kind === "refresh" || table.task?.kind === "reshape";
}

/** Whether the whole stream waits for a table that fails it. An archive's parked changes are worth that: no refresh replaces them. */
export function mustHalt(session: Session, table: Export, problem: Problem): boolean {
  if (isBeingRefreshed(session, table)) return false;
  if (problem.code === "parked_limit") return table.isArchive && table.isBehind;
  return session.definition.on_table_trouble === "halt" && !callsForRefresh(problem);
}

/** A held table for which the whole stream must wait. */
export function findHeldInTheWay(session: Session): Export | undefined {
  if (session.definition.on_table_trouble !== "halt") return undefined;
  return session.ledger.exports.find((table) => table.record.status === "held" && !isBeingRefreshed(session, table));
}

export function haltProblem(session: Session): Problem | null {
  const table = session.ledger.exports.find(({ haltedBy }) => haltedBy !== null) ?? findHeldInTheWay(session);
  const cause = table?.haltedBy ?? table?.record.error;
  if (!table || !cause) return null;
  return { code: "halted", message: `Every table waits for ${table.name}: ${cause.message}`, hint: cause.hint };
}
