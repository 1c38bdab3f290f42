import { TableFailure } from "../../destination/apply/apply-changes";
import type { Problem } from "../../domain/problem";
import type { ExportRecord } from "../../export/record";
import { databaseErrorOf } from "../../postgres/sqlstate";
import { callsForRefresh } from "../common/errors";
import type { Session } from "../runtime/session";
import { Export } from "./export";

/** The table that an error is about. A deferred constraint fails at commit, and is traced by the table that it names. */
export function culpritOf(error: unknown, tables: readonly Export[]): Export | undefined {
  if (error instanceof TableFailure && error.owner instanceof Export) return error.owner;
  const { schema, table: name } = databaseErrorOf(error) ?? {};
  return tables.find(({ record }) => record.table.schema === schema && record.table.name === name);
}

/** Runs a step for each table in turn, and names the table whose step fails. */
export async function forEachTable<Item extends { table: Export }, Result>(
  items: readonly Item[],
  step: (one: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const one of items)
    results.push(
      await step(one).catch((error: unknown) => {
        throw error instanceof TableFailure ? error : new TableFailure(one.table, error);
      }),
    );
  return results;
}

export function holding(
  { record, isReshaping, isArchive }: Export,
  error: Problem,
  needsRefresh = callsForRefresh(error),
): Partial<ExportRecord> {
  if (record.needsRefresh && record.status === "held" && isArchive && error.code === "parked_limit") return { error };
  // The cause that calls for a refresh stands until the refresh.
  if (record.needsRefresh || record.status === "dropped") return {};
  // A changed schema is no trouble yet: the table parks while the change is examined.
  if (record.baseline && error.code === "schema_changed") return { status: "catching_up", error, proposal: null };
  if (isReshaping && !needsRefresh) return {};
  const proposal = isReshaping ? record.proposal : null;
  return { status: record.baseline ? "held" : "failed", error, needsRefresh, proposal };
}

export function announceTrouble({ worker }: Session, table: Export, { code, message }: Problem): void {
  if (table.record.status === "catching_up") return;
  const [level, verb] =
    table.record.status === "failed" ? (["error", "Failed"] as const) : (["warning", "Held"] as const);
  worker.addEvent({ level, code, table: table.name, message: `${verb}: ${message}` });
}
