import type { Connection } from "../postgres/connection";
import { quoteIdentifier, quoteIdentifiers, quoteName, type QualifiedName } from "../postgres/quote";
import { executeSurrounded } from "../postgres/surroundings";
import { withoutDefaultGrants } from "../schema/ddl/default-grants";

/** Unlogged, since a refresh starts again after any crash. */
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
    withoutDefaultGrants(`DROP TABLE IF EXISTS ${quoteName(staging)};
     CREATE UNLOGGED TABLE ${quoteName(staging)} (${list.join(", ")}) WITH (autovacuum_enabled = false)`),
  );
}

export async function indexStaging(
  connection: Connection,
  staging: QualifiedName,
  key: readonly string[],
): Promise<void> {
  if (key.length > 0)
    await connection.execute(`CREATE UNIQUE INDEX ON ${quoteName(staging)} (${quoteIdentifiers(key)})`);
  await analyze(connection, staging);
}

export async function analyze(connection: Connection, table: QualifiedName): Promise<void> {
  await executeSurrounded(connection, `ANALYZE ${quoteName(table)}`);
}

export async function renameTable(connection: Connection, from: QualifiedName, name: string): Promise<void> {
  await connection.execute(`ALTER TABLE ${quoteName(from)} RENAME TO ${quoteIdentifier(name)}`);
}

/** Rows copied so far by the COPY of each of the given backends. */
export async function readCopyProgress(connection: Connection, pids: number[]): Promise<Map<number, number>> {
  const rows = await connection.rows<{ pid: number; rows: number }>(
    "SELECT pid, tuples_processed::float8 AS rows FROM pg_stat_progress_copy WHERE pid = ANY ($1::int[])",
    [pids],
  );
  return new Map(rows.map(({ pid, rows: count }) => [pid, count]));
}
