import { PROGRESS_SCHEMA } from "../domain/names";
import type { Connection } from "../postgres/connection";
import { supports } from "../postgres/features";
import { quoteIdentifier, quoteIdentifiers, quoteName, type QualifiedName } from "../postgres/quote";
import { enterSql, executeSurrounded, leaveSql, surroundingsOf } from "../postgres/surroundings";
import { withoutDefaultGrants } from "../schema/ddl/default-grants";

/** In a transaction. The destination may publish all its tables, and then refuses updates of one with no identity. */
export async function createStaging(
  connection: Connection,
  staging: QualifiedName,
  columns: readonly { name: string; type: string }[],
  key: readonly string[],
): Promise<void> {
  const list = columns.map(
    ({ name, type }) => `${quoteIdentifier(name)} ${type}${key.includes(name) ? " NOT NULL" : ""}`,
  );
  await connection.execute(
    withoutDefaultGrants(
      connection,
      `CREATE TABLE ${quoteName(staging)} (${list.join(", ")}) WITH (autovacuum_enabled = false);
      ALTER TABLE ${quoteName(staging)} REPLICA IDENTITY FULL`,
    ),
  );
}

/** May be repeated. */
export async function indexStaging(
  connection: Connection,
  staging: QualifiedName,
  key: readonly string[],
): Promise<void> {
  const index = quoteIdentifier(`${staging.name}_key`);
  if (key.length > 0)
    await connection.execute(
      `CREATE UNIQUE INDEX IF NOT EXISTS ${index} ON ${quoteName(staging)} (${quoteIdentifiers(key)})`,
    );
  await analyze(connection, staging);
}

/** In the caller's transaction. */
export async function insertStaged(
  connection: Connection,
  staging: QualifiedName,
  table: QualifiedName,
  columns: readonly string[],
  searchPath: string | null,
): Promise<void> {
  const list = quoteIdentifiers(columns);
  await connection.execute(
    `${enterSql(surroundingsOf(connection, searchPath))};
     INSERT INTO ${quoteName(table)} (${list}) OVERRIDING SYSTEM VALUE SELECT ${list} FROM ${quoteName(staging)}; ${leaveSql()}`,
  );
}

const keyIndexOf = (exportId: string): string => `tidemark_keys_${exportId}`;

/** Lets a copy's rows be deleted by key while it may hold a key twice. May be repeated, also if the table is gone. */
export async function createKeyIndex(
  connection: Connection,
  exportId: string,
  scratch: QualifiedName,
  key: readonly string[],
): Promise<void> {
  const [table, index] = [quoteName(scratch), keyIndexOf(exportId)];
  const isDue = await connection.execute("SELECT WHERE to_regclass($1) IS NOT NULL AND to_regclass($2) IS NULL", [
    table,
    quoteName({ ...scratch, name: index }),
  ]);
  if (isDue)
    await connection.execute(
      `CREATE INDEX ${quoteIdentifier(index)} ON ${table} (${quoteIdentifiers(key)}); ALTER TABLE ${table} REPLICA IDENTITY FULL`,
    );
}

export async function dropKeyIndex(connection: Connection, exportId: string, scratch: QualifiedName): Promise<void> {
  await connection.execute(`DROP INDEX IF EXISTS ${quoteName({ ...scratch, name: keyIndexOf(exportId) })}`);
  if (scratch.schema !== PROGRESS_SCHEMA)
    await connection.execute(`ALTER TABLE ${quoteName(scratch)} REPLICA IDENTITY DEFAULT`);
}

export async function analyze(connection: Connection, table: QualifiedName): Promise<void> {
  await executeSurrounded(connection, `ANALYZE ${quoteName(table)}`);
}

export async function renameTable(connection: Connection, from: QualifiedName, name: string): Promise<void> {
  await connection.execute(`ALTER TABLE ${quoteName(from)} RENAME TO ${quoteIdentifier(name)}`);
}

/** Rows copied so far by the COPY of each of the given backends, where the server tells. */
export async function readRowsCopied(connection: Connection, pids: number[]): Promise<Map<number, number>> {
  if (!supports(connection.major, "copyProgress")) return new Map();
  const rows = await connection.rows<{ pid: number; rows: number }>(
    "SELECT pid, tuples_processed::float8 AS rows FROM pg_stat_progress_copy WHERE pid = ANY ($1::int[])",
    [pids],
  );
  return new Map(rows.map(({ pid, rows: count }) => [pid, count]));
}
