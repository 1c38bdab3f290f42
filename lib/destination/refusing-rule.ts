/** Finds the constraint or index of the destination that has refused a row, and the statement that takes it away. */
import type { Connection } from "../postgres/connection";
import { quoteIdentifier, quoteName } from "../postgres/quote";
import { databaseErrorOf } from "../postgres/sqlstate";

const NOT_NULL_VIOLATION = "23502";

/** An inherited rule can be dropped only at the top, where a check has the same name and an index another. */
const DROP_SQL = `
  WITH RECURSIVE family (oid, height) AS (
    SELECT to_regclass($1)::oid, 0 UNION ALL SELECT inhparent, height + 1 FROM family JOIN pg_inherits ON inhrelid = oid),
  top_index AS (
    SELECT coalesce(pg_partition_root(indexrelid), indexrelid) AS oid FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = to_regclass($1) AND relname = $2)
  SELECT coalesce(
    (SELECT format('ALTER TABLE %s DROP CONSTRAINT %I;', conrelid::regclass, conname)
     FROM pg_constraint JOIN family f ON f.oid = conrelid
     WHERE CASE WHEN contype IN ('c', 'f') THEN conname = $2 ELSE conindid IN (TABLE top_index) END ORDER BY height DESC LIMIT 1),
    (SELECT format('DROP INDEX %s;', oid::regclass) FROM top_index)) AS sql`;

/** Null if no rule is to blame, or one that must stay. `staying` names constraints, indexes and NOT NULL columns. */
export async function dropRefusingRuleSql(
  destination: Connection,
  failure: unknown,
  staying: readonly string[],
): Promise<string | null> {
  const { code, schema, table, column, dataType, constraint } = databaseErrorOf(failure) ?? {};
  const rule = code === NOT_NULL_VIOLATION ? column : constraint;
  if (schema === undefined || rule === undefined || staying.includes(rule)) return null;
  if (dataType !== undefined)
    return `ALTER DOMAIN ${quoteName({ schema, name: dataType })} DROP CONSTRAINT ${quoteIdentifier(rule)};`;
  if (table === undefined) return null;
  const name = quoteName({ schema, name: table });
  if (code === NOT_NULL_VIOLATION) return `ALTER TABLE ${name} ALTER ${quoteIdentifier(rule)} DROP NOT NULL;`;
  return (await destination.row<{ sql: string | null }>(DROP_SQL, [name, rule])).sql;
}
