import type { Connection } from "../../postgres/connection";

/** Whether the `tidemark` schema has this table, for this role. It may be another role's, or not be migrated yet. */
export async function mayReadOwnTable(connection: Connection, name: string): Promise<boolean> {
  const found = await connection.execute(
    `SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'tidemark' AND relname = $1
       AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')`,
    [name],
  );
  return found > 0;
}
