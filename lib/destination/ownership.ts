import type { Connection } from "../postgres/connection";
import { quoteName, type QualifiedName } from "../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../postgres/sqlstate";
import { withTrueName } from "./ascii";
import { hasProgressSchema } from "./schema";

export interface OwnedTable extends QualifiedName {
  sourceId: string;
  sourceName: string;
  exportId: string;
  /** Its rows are there. Until then it has only been chosen. */
  loaded: boolean;
}

export async function listOwnedTables(connection: Connection): Promise<OwnedTable[]> {
  if (!(await hasProgressSchema(connection))) return [];
  const rows = await connection.rows<OwnedTable>(
    `SELECT s.id AS "sourceId", s.name AS "sourceName", e.id AS "exportId", e.schema_name AS schema,
       e.table_name AS name, e.loaded
     FROM tidemark.exports e JOIN tidemark.sources s ON s.id = e.source_id
     WHERE e.loaded OR e.state ->> 'status' <> 'failed'`,
  );
  return rows.map(withTrueName);
}

/** Tries it, since managed services allow the setting in ways that no privilege function shows. Call outside a transaction. */
export async function canSkipTriggers(connection: Connection): Promise<boolean> {
  try {
    await connection.execute("SELECT set_config('session_replication_role', 'replica', true)");
    return true;
  } catch (error) {
    if (sqlStateOf(error) === SQLSTATE.insufficientPrivilege) return false;
    throw error;
  }
}

/** An inheritance parent's rows are its own alone; a partitioned table's are its leaves'. */
export function ownRowsOf(table: QualifiedName & { partitioned?: boolean }): string {
  return table.partitioned ? quoteName(table) : `ONLY ${quoteName(table)}`;
}

export async function hasRows(
  connection: Connection,
  table: QualifiedName & { partitioned?: boolean },
): Promise<boolean> {
  return (await connection.execute(`SELECT FROM ${ownRowsOf(table)} LIMIT 1`)) > 0;
}
