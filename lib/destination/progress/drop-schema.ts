import type { Connection } from "../../postgres/connection";
import { hasProgressSchema, LOCK_SCHEMA_SQL } from "./schema";

// Nothing cascades, so an object of the user's that needs one of these stops the removal, and is not lost.
const DROPS_SQL = `
  SELECT format('DROP %s %s', kind, string_agg(name, ', ')) AS sql FROM (
    SELECT CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, oid::regclass::text FROM pg_class
    WHERE relnamespace = 'tidemark'::regnamespace AND relkind IN ('r', 'v')
    UNION ALL SELECT 'ROUTINE', oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'tidemark'::regnamespace
  ) own (kind, name) GROUP BY kind ORDER BY array_position('{VIEW,ROUTINE,TABLE}', kind)`;

/** Drops the `tidemark` schema, unless a source has its progress there. Saved rows have a schema of their own. */
export async function dropProgressSchemaIfUnused(connection: Connection): Promise<void> {
  await connection.transaction(async () => {
    await connection.execute(LOCK_SCHEMA_SQL);
    if (!(await hasProgressSchema(connection))) return;
    await connection.execute("LOCK tidemark.sources IN SHARE ROW EXCLUSIVE MODE");
    if (await connection.execute("SELECT FROM tidemark.sources LIMIT 1")) return;
    const drops = await connection.rows<{ sql: string }>(DROPS_SQL);
    await connection.execute([...drops.map(({ sql }) => sql), "DROP SCHEMA tidemark"].join(";\n"));
  }, "BEGIN READ WRITE");
}
