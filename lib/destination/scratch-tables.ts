import { HIDDEN_TABLE_PREFIX, PROGRESS_SCHEMA } from "../domain/names";
import type { Connection } from "../postgres/connection";
import { quoteName, type QualifiedName } from "../postgres/quote";

const STAGING_PREFIX = "staging_";
const DIFFERENCE_PREFIX = "difference_";

interface Owner {
  id: string;
  table: QualifiedName;
}

/** In the table's own schema, whose default privileges it gets where the source keeps those. */
export function hiddenTableOf({ id, table }: Owner): QualifiedName {
  return { schema: table.schema, name: HIDDEN_TABLE_PREFIX + id };
}

export function stagingTableOf({ id }: Owner): QualifiedName {
  return { schema: PROGRESS_SCHEMA, name: STAGING_PREFIX + id };
}

/** Exists only inside a merge's transaction. */
export function differenceTableOf({ id }: Owner): QualifiedName {
  return { schema: PROGRESS_SCHEMA, name: DIFFERENCE_PREFIX + id };
}

/** The exports, of any source, that have a hidden or a staging table. */
export async function findScratchOwners(connection: Connection): Promise<Set<string>> {
  const rows = await connection.rows<{ id: string }>(
    `SELECT substr(relname, length(prefix) + 1) AS id FROM pg_class, unnest($1::text[]) prefix
     WHERE relkind = 'r' AND starts_with(relname, prefix)`,
    [[HIDDEN_TABLE_PREFIX, STAGING_PREFIX]],
  );
  return new Set(rows.map(({ id }) => id));
}

/** Drops the hidden and staging tables that copies of these exports left behind. */
export async function dropScratchTables(connection: Connection, exportIds: readonly string[]): Promise<void> {
  const tables = await connection.rows<QualifiedName>(
    `SELECT n.nspname AS schema, c.relname AS name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE c.relkind = 'r' AND c.relname = ANY ($1::name[])`,
    [exportIds.flatMap((id) => [HIDDEN_TABLE_PREFIX + id, STAGING_PREFIX + id])],
  );
  for (const table of tables) await connection.execute(`DROP TABLE IF EXISTS ${quoteName(table)}`);
}
