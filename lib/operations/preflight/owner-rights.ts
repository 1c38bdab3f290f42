/**
 * What PostgreSQL does as a table's owner, whoever writes: it runs rules, checks and cascades foreign keys, and evaluates
 * index and statistics expressions during maintenance. A new owner may lack rights that this takes.
 */
import type { Connection } from "../../postgres/connection";

export interface OwnerNeeds {
  oid: number;
  sqlName: string;
  sqlSchema: string;
  /** Its own schema, and those that the queries of its foreign keys name. */
  sqlSchemasUsed: string[];
  /** Code whose needs cannot be known. */
  hazard: string | null;
}

const TRIGGER_ON_DELETE = 8;

const EVALUATED_SQL = `
  SELECT 'pg_class'::regclass AS class, indexrelid AS id FROM pg_index WHERE indrelid = c.oid
  UNION ALL SELECT 'pg_constraint'::regclass, oid FROM pg_constraint
    WHERE conrelid = c.oid AND (contype = 'x' OR contype = 'c' AND cascade.updates)
  UNION ALL SELECT 'pg_statistic_ext'::regclass, oid FROM pg_statistic_ext WHERE stxrelid = c.oid
  UNION ALL SELECT 'pg_attrdef'::regclass, e.oid FROM pg_attrdef e JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE adrelid = c.oid AND (cascade.sets_defaults OR cascade.updates AND attgenerated <> '')
  UNION ALL SELECT 'pg_constraint'::regclass, oid FROM pg_constraint WHERE cascade.updates AND contypid = ANY (ARRAY(
    WITH RECURSIVE layer (oid) AS (
      SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid
      UNION SELECT (SELECT typbasetype FROM pg_type WHERE oid = layer.oid) FROM layer WHERE oid <> 0)
    SELECT oid FROM layer WHERE oid <> 0))`;

// Built-in functions have no row in pg_depend. An extension's compiled ones are taken to need no more than EXECUTE.
const HAZARDS_SQL = `
  SELECT format('the rule %I', rulename) FROM pg_rewrite WHERE ev_class = c.oid
  UNION ALL SELECT format('the trigger %I', tgname) FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgrelid = c.oid AND NOT tgisinternal AND NOT p.prosecdef
      AND (cascade.updates OR cascade.deletes AND tgtype & ${TRIGGER_ON_DELETE} <> 0)
  UNION ALL SELECT 'the ' || pg_describe_object(refclassid, refobjid, 0)
    FROM (${EVALUATED_SQL}) evaluated,
      LATERAL (SELECT * FROM pg_depend WHERE classid = class AND objid = id OFFSET 0) used
    WHERE CASE refclassid WHEN 'pg_class'::regclass THEN EXISTS (SELECT FROM pg_sequence WHERE seqrelid = refobjid)
      ELSE EXISTS (
        SELECT FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE p.oid = CASE refclassid WHEN 'pg_proc'::regclass THEN refobjid
            WHEN 'pg_operator'::regclass THEN (SELECT oprcode::oid FROM pg_operator WHERE oid = refobjid) END
          AND NOT (lanname IN ('c', 'internal') AND has_function_privilege('public', p.oid, 'EXECUTE'))) END`;

const SCHEMAS_SQL = `
  SELECT c.relnamespace
  UNION SELECT unnest(ARRAY[oprnamespace, (SELECT typnamespace FROM pg_type WHERE oid = oprleft),
                            (SELECT typnamespace FROM pg_type WHERE oid = oprright)])
    FROM pg_operator WHERE oid = ANY (keys.operators)
  UNION SELECT (SELECT collnamespace FROM pg_collation WHERE oid = attcollation) FROM pg_attribute WHERE attrelid = ANY (keys.tables)`;

const NEEDS_SQL = `
  WITH keys AS MATERIALIZED (
    SELECT member, array_agg(DISTINCT operator) AS operators, member || array_agg(DISTINCT confrelid) AS tables
    FROM pg_constraint, unnest(ARRAY[conrelid, confrelid]) member, unnest(conpfeqop || conppeqop || conffeqop) operator
    WHERE contype = 'f' GROUP BY member)
  SELECT c.oid, format('%I.%I', n.nspname, c.relname) AS "sqlName", quote_ident(n.nspname) AS "sqlSchema",
    ARRAY(SELECT quote_ident(nspname) FROM pg_namespace WHERE oid = ANY (ARRAY(${SCHEMAS_SQL})) AND nspname <> 'pg_catalog') AS "sqlSchemasUsed",
    (${HAZARDS_SQL} LIMIT 1) AS hazard
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN keys ON member = c.oid, LATERAL (
    SELECT bool_or(confdeltype = 'c') AS deletes, bool_or('d' IN (confupdtype, confdeltype)) AS sets_defaults,
      bool_or(confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('n', 'd')) AS updates
    FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f') cascade
  WHERE c.oid = ANY ($1::oid[]) ORDER BY 2`;

export function readOwnerNeeds(connection: Connection, oids: readonly number[]): Promise<OwnerNeeds[]> {
  return connection.rows<OwnerNeeds>(NEEDS_SQL, [oids]);
}
