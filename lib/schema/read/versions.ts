/** Tells cheaply that DDL has changed nothing: each write to a catalog leaves a row with a new place and a new `xmin`. */
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";

/** All that `listTables`, `readShapes`, `findRedefined` and `readPublication` read. */
const POLLED_CATALOGS = [
  ...["pg_namespace", "pg_class", "pg_attribute", "pg_attrdef"],
  ...["pg_constraint", "pg_index", "pg_inherits", "pg_depend"],
  ...["pg_sequence", "pg_type", "pg_enum", "pg_range", "pg_proc", "pg_ts_config", "pg_ts_config_map"],
  ...["pg_publication", "pg_publication_rel"],
];

export async function readCatalogVersion(connection: Connection, catalogs: readonly string[]): Promise<string> {
  const sums = catalogs.map((catalog) => `(SELECT sum(hashtidextended(ctid, xmin::text::int8)) FROM ${catalog})`);
  const { version } = await connection.row<{ version: string }>(`SELECT concat_ws(' ', ${sums.join(", ")}) AS version`);
  return version;
}

/** While it stays the same, so does all that a source polls, apart from estimates of size. */
export function readPolledVersion(connection: Connection, others: readonly string[] = []): Promise<string> {
  const schemaMembers = supports(connection.major, "publicationFilters") ? ["pg_publication_namespace"] : [];
  return readCatalogVersion(connection, [...new Set([...POLLED_CATALOGS, ...schemaMembers, ...others])]);
}
