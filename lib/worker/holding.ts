import { TableFailure } from "../destination/apply/apply-changes";
import type { ExportRecord } from "../destination/export-record";
import type { Problem } from "../domain/problem";
import { databaseErrorOf } from "../postgres/sqlstate";
import { callsForRefresh } from "./errors";
import { Export } from "./export";
import type { Session } from "./session";

/** The table that an error is about. A deferred constraint fails at commit, and is traced by the table that it names. */
export function culpritOf(error: unknown, tables: readonly Export[]): Export | undefined {
  if (error instanceof TableFailure && error.owner instanceof Export) return error.owner;
  const { schema, table: name } = databaseErrorOf(error) ?? {};
  return tables.find(({ record }) => record.table.schema === schema && record.table.name === name);
}

export function holding({ record }: Export, error: Problem): Partial<ExportRecord> {
  // The cause that calls for a refresh stands until the refresh.
  if (record.needsRefresh || record.status === "dropped") return {};
  return { status: record.baseline ? "held" : "failed", error, needsRefresh: callsForRefresh(error) };
}

export function announceTrouble({ worker }: Session, table: Export, { code, message }: Problem): void {
  const [level, verb] =
    table.record.status === "failed" ? (["error", "Failed"] as const) : (["warning", "Held"] as const);
  worker.addEvent({ level, code, table: table.name, message: `${verb}: ${message}` });
}
