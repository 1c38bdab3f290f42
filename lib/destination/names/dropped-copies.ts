import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";

// The name type cuts at a character boundary; the padding makes it cut early enough for the suffix.
const DROPPED_NAME = "substr((repeat(' ', 19) || c.relname)::name::text, 20) || '_dropped_' || c.oid";
const HAS_DROPPED_NAME = "c.relname LIKE '%_dropped_' || c.oid";

/**
 * Frees a table's name, with those of its indexes and sequences and its place in a partitioned table, and keeps its
 * rows. Gives its new name, or null if there is no such table. Runs in the caller's transaction.
 */
export async function renameDroppedCopy(connection: Connection, table: QualifiedName): Promise<string | null> {
  const steps = await connection.rows<{ sql: string; new_name: string | null }>(
    `WITH subject AS (SELECT to_regclass($1)::oid AS oid),
     renamed AS (
       SELECT c.oid, CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS kind, c.oid = s.oid AS is_subject,
         ${DROPPED_NAME} AS new_name
       FROM subject s, pg_class c
       WHERE c.oid = s.oid OR c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = s.oid) AND NOT ${HAS_DROPPED_NAME}
         OR c.relkind = 'S' AND c.oid IN (
           SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = s.oid))
     SELECT sql, new_name FROM (
       SELECT 0 AS step, format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass) AS sql, NULL AS new_name
       FROM subject JOIN pg_class USING (oid) JOIN pg_inherits ON inhrelid = oid WHERE relispartition
       UNION ALL
       SELECT CASE WHEN is_subject THEN 2 ELSE 1 END, format('ALTER %s %s RENAME TO %I', kind, oid::regclass, new_name), new_name
       FROM renamed) steps ORDER BY step`,
    [quoteName(table)],
  );
  for (const { sql } of steps) await connection.execute(sql);
  return steps.at(-1)?.new_name ?? null;
}

/**
 * Cuts the copy of a dropped table loose, in the caller's transaction: no parent shows its rows any more, and its bounds and
 * the names of its indexes are free. `partition` is the table itself or one above it. Gives whether it had such a parent.
 */
export async function retireCopy(
  connection: Connection,
  table: QualifiedName,
  partition: QualifiedName | null,
): Promise<boolean> {
  const steps = await connection.rows<{ sql: string; unlinks: boolean }>(
    `SELECT format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass) AS sql, true AS unlinks
     FROM pg_inherits WHERE inhrelid = to_regclass($2) AND inhrelid IN (SELECT pg_partition_ancestors(to_regclass($1)))
     UNION ALL SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass), true
     FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE oid = to_regclass($1) AND NOT relispartition
     UNION ALL SELECT format('ALTER INDEX %s RENAME TO %I', c.oid::regclass, ${DROPPED_NAME}), false
     FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = to_regclass($1) AND pg_has_role(relowner, 'USAGE')`,
    [quoteName(table), partition && quoteName(partition)],
  );
  for (const { sql } of steps) await connection.execute(sql);
  return steps.some(({ unlinks }) => unlinks);
}
