/**
 * A table that the destination itself publishes refuses updates and deletes while it has no replica identity, and between
 * losing its old key and getting its new one it has none. It gets FULL for that time, which no other transaction sees.
 */
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import type { DestinationDefinition } from "../read/definition-types";
import { findBody } from "../read/table-body";
import { refusalOf, runDdl } from "./ddl-observer";
import { replicaIdentitySql } from "./table-ddl";

const LACKS_IDENTITY = "55000";

/** In a transaction. Gives the statements that take it back. */
export async function lendIdentity(destination: Connection, definition: DestinationDefinition): Promise<string[]> {
  if ((await destination.execute("SELECT FROM pg_publication WHERE pubupdate OR pubdelete LIMIT 1")) === 0) return [];
  const real = await findBody(destination, definition);
  const [column] = real?.columns ?? [];
  if (!real || !column) return [];
  const table = `ONLY ${quoteName(real)}`;
  const probe = `EXPLAIN DELETE FROM ${table}; EXPLAIN UPDATE ${table} SET ${quoteIdentifier(column.name)} = DEFAULT`;
  if ((await refusalOf(destination, probe)) !== LACKS_IDENTITY) return [];
  await runDdl(destination, [replicaIdentitySql({ ...real, replicaIdentity: "FULL" })]);
  return [replicaIdentitySql(real)];
}
