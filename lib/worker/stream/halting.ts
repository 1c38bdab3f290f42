import type { Problem } from "../../domain/problem";
import { isArchive, isBehind, isDueForRefresh, problemOf, statusOf } from "../../export/status";
import { needsRemedy } from "../common/errors";
import type { Export } from "../ledger/export";
import type { StreamContext } from "./control";

type HaltingContext = Pick<StreamContext, "definition" | "ledger" | "tasks">;

/** A refresh or a change of schema needs the stream to reach its position, so a table that is having one cannot halt it. */
function isBeingMended({ tasks }: HaltingContext, table: Export): boolean {
  const isAboutTo = isDueForRefresh(table.record) && tasks.retryAtMs(table, "refresh") <= performance.now();
  return isAboutTo || table.task?.kind === "refresh" || table.task?.kind === "schema_change";
}

/** Whether the whole stream waits for a table that fails it. An archive's parked changes are worth that: no refresh replaces them. */
export function mustHalt(context: HaltingContext, table: Export, problem: Problem): boolean {
  if (isBeingMended(context, table)) return false;
  if (problem.code === "parked_limit") return isArchive(table.record) && isBehind(table.record);
  return context.definition.on_table_trouble === "halt" && !needsRemedy(problem);
}

/** A held table for which the whole stream must wait. */
export function findHeldInTheWay(context: HaltingContext): Export | undefined {
  if (context.definition.on_table_trouble !== "halt") return undefined;
  return context.ledger.exports.find((table) => statusOf(table.record) === "held" && !isBeingMended(context, table));
}

export function haltProblem(context: HaltingContext): Problem | null {
  const table = context.ledger.exports.find(({ refusal }) => refusal.haltedBy !== null) ?? findHeldInTheWay(context);
  const cause = table && (table.refusal.haltedBy ?? problemOf(table.record));
  if (!table || !cause) return null;
  return { code: "halted", message: `Every table waits for ${table.name}: ${cause.message}`, hint: cause.hint };
}
