import type { Connection } from "../postgres/connection";
import { quoteName, type QualifiedName } from "../postgres/quote";

/**
 * Frees a table's name, with those of its indexes and sequences and its place in a partitioned table, and keeps its
 * rows. Gives its new name, or null if there is no such table. Runs in the caller's transaction.
 */
export async function setAside(connection: Connection, table: QualifiedName): Promise<string | null> {
  const steps = await connection.rows<{ sql: string; new_name: string | null }>(
    `WITH subject AS (SELECT to_regclass($1)::oid AS oid),
     renamed AS (
       SELECT c.oid, CASE c.relkind WHEN 'i' THEN 'INDEX' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS kind,
         -- The name type cuts at a character boundary; the padding makes it cut early enough for the suffix.
         substr((repeat(' ', 19) || c.relname)::name::text, 20) || '_dropped_' || c.oid AS new_name
       FROM subject s, pg_class c
       WHERE c.oid = s.oid OR c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = s.oid)
         OR c.relkind = 'S' AND c.oid IN (
           SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = s.oid))
     SELECT sql, new_name FROM (
       SELECT 0 AS step, format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass) AS sql, NULL AS new_name
       FROM subject JOIN pg_class USING (oid) JOIN pg_inherits ON inhrelid = oid WHERE relispartition
       UNION ALL
       SELECT CASE kind WHEN 'TABLE' THEN 2 ELSE 1 END, format('ALTER %s %s RENAME TO %I', kind, oid::regclass, new_name), new_name
       FROM renamed) steps ORDER BY step`,
    [quoteName(table)],
  );
  for (const { sql } of steps) await connection.execute(sql);
  return steps.at(-1)?.new_name ?? null;
}
