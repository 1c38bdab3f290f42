/**
 * A table that the destination itself publishes refuses updates and deletes while it has no replica identity, and between
 * losing its old key and getting its new one it has none. It gets FULL for that time, which no other transaction sees.
 */
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import type { DestinationDefinition } from "../read/definition-types";
import { relationNameSql } from "../read/sql";
import { findBody } from "../read/table-body";
import { refusalOf, runDdl } from "./ddl-observer";
import { replicaIdentitySql } from "./table-ddl";

const LACKS_IDENTITY = "55000";

async function lendTo(destination: Connection, name: QualifiedName): Promise<string[]> {
  const real = await findBody(destination, name);
  const [column] = real?.columns ?? [];
  if (!real || !column) return [];
  const table = `ONLY ${quoteName(real)}`;
  const probe = `EXPLAIN DELETE FROM ${table}; EXPLAIN UPDATE ${table} SET ${quoteIdentifier(column.name)} = DEFAULT`;
  if ((await refusalOf(destination, probe))?.code !== LACKS_IDENTITY) return [];
  await runDdl(destination, [replicaIdentitySql({ ...real, replicaIdentity: "FULL" })]);
  return [replicaIdentitySql(real)];
}

/** In a transaction. Gives the statements that take it back. */
export async function lendIdentity(destination: Connection, definition: DestinationDefinition): Promise<string[]> {
  if ((await destination.execute("SELECT FROM pg_publication WHERE pubupdate OR pubdelete LIMIT 1")) === 0) return [];
  // The destination's table may be partitioned, and then its leaves are what is published.
  const leaves = await destination.rows<{ leaf: QualifiedName }>(
    `SELECT ${relationNameSql("relid")} AS leaf FROM pg_partition_tree(to_regclass($1)) WHERE isleaf ORDER BY relid`,
    [quoteName(definition)],
  );
  const restoring = [];
  for (const name of leaves.length > 0 ? leaves.map(({ leaf }) => leaf) : [definition])
    restoring.push(...(await lendTo(destination, name)));
  return restoring;
}
