import pg from "pg";
import { HIDDEN_TABLE_PREFIX, PROGRESS_SCHEMA, SAVED_ROWS_SCHEMA } from "../../domain/names";
import { ProblemError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import type { QualifiedName } from "../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { decideIdentity, IDENTITY_FACTS_SQL, identityFix, type IdentityFacts } from "./identity";
import { FIRST_USER_OID } from "./sql";
import type { TableSummary } from "./types";

type TableRow = Omit<TableSummary, "identity" | "keyColumns" | "identityFix"> & { facts: IdentityFacts };

const TABLES_SQL = `
  SELECT c.oid, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    c.relkind = 'p' AS partitioned, c.relpersistence = 'u' AS unlogged,
    CASE c.relkind WHEN 'p' THEN 0 ELSE round(greatest(c.reltuples, 0)::float8) END AS "estimatedRows",
    (greatest(c.relpages, 0)::float8 + coalesce((SELECT relpages FROM pg_class WHERE oid = c.reltoastrelid), 0))
      * current_setting('block_size')::int AS "estimatedBytes",
    CASE WHEN NOT c.relispartition THEN '[]' ELSE (
      WITH RECURSIVE above (oid, depth) AS (
        SELECT inhparent, 1 FROM pg_inherits WHERE inhrelid = c.oid
        UNION ALL SELECT (SELECT inhparent FROM pg_inherits WHERE inhrelid = above.oid), depth + 1
        FROM above WHERE (SELECT relispartition FROM pg_class WHERE oid = above.oid))
      SELECT coalesce(json_agg((
        SELECT json_build_object('sqlName', format('%I.%I', pn.nspname, p.relname), 'schema', pn.nspname)
        FROM pg_class p JOIN pg_namespace pn ON pn.oid = p.relnamespace WHERE p.oid = above.oid) ORDER BY depth), '[]')
      FROM above) END AS ancestors,
    ${IDENTITY_FACTS_SQL} AS facts
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= ${String(FIRST_USER_OID)}
    AND n.nspname NOT IN ('information_schema', $1, $3) AND NOT starts_with(c.relname, $2)
    AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass
                      AND refclassid = 'pg_extension'::regclass AND deptype = 'e')
  ORDER BY n.nspname, c.relname`;

/** The user's ordinary and partitioned tables, by name. */
export async function listTables(connection: Connection): Promise<TableSummary[]> {
  const rows = await connection.rows<TableRow>(TABLES_SQL, [PROGRESS_SCHEMA, HIDDEN_TABLE_PREFIX, SAVED_ROWS_SCHEMA]);
  return rows.map(({ facts, ...table }) => {
    const identity = decideIdentity(facts, connection.major);
    const fix = identity.identity === "none" ? identityFix(table, facts, connection.major) : null;
    return { ...table, ...identity, identityFix: fix };
  });
}

// Asking for a size takes a lock for a moment. Where the statistics have not counted its rows, 100 bytes stand for one.
const SIZES_SQL = `
  SELECT oid, bytes::float8 AS "estimatedBytes",
    coalesce(nullif(pg_stat_get_live_tuples(oid), 0), pg_relation_size(oid) / 100)::float8 AS "estimatedRows"
  FROM (
    SELECT oid, pg_relation_size(oid) + coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) AS bytes
    FROM pg_class WHERE oid = ANY ($1) AND oid NOT IN (
      SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL) OFFSET 0) sized
  WHERE bytes > 0`;

/** Like `listTables`, and one that was never analyzed is measured by its pages, unless it is locked. Call outside a transaction. */
export async function listMeasuredTables(connection: Connection): Promise<TableSummary[]> {
  const tables = await listTables(connection);
  const oids = tables.filter((table) => table.estimatedRows === 0 && !table.partitioned).map(({ oid }) => oid);
  if (oids.length === 0) return tables;
  const sizes = await connection
    .transaction(
      () => connection.rows<Pick<TableSummary, "oid" | "estimatedRows" | "estimatedBytes">>(SIZES_SQL, [oids]),
      "BEGIN; SET LOCAL lock_timeout = '20ms'",
    )
    .catch((error: unknown) => {
      if (sqlStateOf(error) === SQLSTATE.lockNotAvailable) return [];
      throw error;
    });
  const byOid = new Map(sizes.map((size) => [size.oid, size]));
  return tables.map((table) => Object.assign(table, byOid.get(table.oid)));
}

export interface ParsedTableName extends QualifiedName {
  input: string;
  sqlName: string;
}

function malformedName(message: string, cause?: unknown): ProblemError {
  const hint = `Write a name as in SQL: orders, sales.orders or "Sales"."Order Lines".`;
  return new ProblemError({ code: "invalid_table_name", message, hint }, { cause });
}

/** Reads names as SQL does, except that a bare one means the schema `public`. The tables need not exist. */
export async function parseTableNames(connection: Connection, names: readonly string[]): Promise<ParsedTableName[]> {
  const rows = await connection
    .rows<ParsedTableName & { parts: number }>(
      `SELECT input, schema, name, format('%I.%I', schema, name) AS "sqlName", cardinality(parts) AS parts
       FROM unnest($1::text[]) WITH ORDINALITY given (input, place), parse_ident(input) parts,
         LATERAL (SELECT coalesce(parts[cardinality(parts) - 1], 'public')::name AS schema,
                         parts[cardinality(parts)]::name AS name) parsed
       ORDER BY place`,
      [names],
    )
    .catch((error: unknown) => {
      const isDataError = error instanceof pg.DatabaseError && error.code?.startsWith("22");
      throw isDataError ? malformedName(`A table's name cannot be read: ${error.message}.`, error) : error;
    });
  return rows.map(({ parts, ...name }) => {
    if (parts > 2) throw malformedName(`The name ${name.input} has more parts than a schema and a table.`);
    return name;
  });
}

/** Which table refers to which. A key from or to a partitioned table counts for each of its partitions too. */
export async function listForeignKeys(connection: Connection): Promise<{ from: number; to: number }[]> {
  return connection.rows(`
    WITH RECURSIVE key (source, target) AS (
      SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f'
      UNION SELECT source, inhrelid FROM key JOIN pg_inherits ON inhparent = target
            JOIN pg_class ON oid = inhrelid AND relispartition)
    SELECT source AS "from", target AS "to" FROM key ORDER BY 1, 2`);
}
