/** Notices writes that no stream shows: to unlogged tables, those of extensions and append-only ones. */
import type { Connection } from "../../postgres/connection";
import { readAllRows, SEES_ALL_ROWS_SQL } from "./contents";

/** A table's checks and indexes may call functions that count on the upstream's own search path and time zone. */
export async function readFirstSettingsSql(upstream: Connection): Promise<string> {
  const { sql } = await upstream.row<{ sql: string }>(
    `SELECT 'SELECT ' || string_agg(format('pg_catalog.set_config(%L, %L, true)', name, reset_val), ', ') AS sql
     FROM pg_settings WHERE name IN ('search_path', 'TimeZone')`,
  );
  return sql;
}

export type TableVersions = Record<string, string>;

/** `pg_largeobject`, which stands for all large objects. */
export const LARGE_OBJECTS_OID = 2613;

/** It differs once a row has been inserted, updated or deleted. It reads the relation whole. */
export function versionSql(relation: string): string {
  return `SELECT pg_catalog.count(*), pg_catalog.sum(pg_catalog.hashtextextended(xmin::pg_catalog.text, 0)) FROM ${relation}`;
}

/** By OID. Of a table whose rows are hidden from us, only the size is known. */
export async function readTableVersions(primary: Connection, oids: readonly number[]): Promise<TableVersions> {
  const tables = await primary.rows<{ oid: number; relation: string; isReadable: boolean; bytes: string }>(
    `SELECT oid, CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || oid::regclass::text AS relation,
       ${SEES_ALL_ROWS_SQL} AS "isReadable", pg_relation_size(oid) AS bytes
     FROM pg_class c WHERE oid = ANY ($1)`,
    [oids],
  );
  const settings = await readFirstSettingsSql(primary);
  const versions: TableVersions = {};
  for (const { oid, relation, isReadable, bytes } of tables)
    versions[oid] = isReadable
      ? JSON.stringify(
          await primary.transaction(
            async () => (await readAllRows(primary, versionSql(relation)))[0],
            `BEGIN; ${settings}`,
          ),
        )
      : bytes;
  return versions;
}

/** By OID. Each changes within seconds of a write, and at other times too. It reads no table. */
export async function readWriteHints(primary: Connection, oids: readonly number[]): Promise<Map<number, string>> {
  const rows = await primary.rows<{ oid: number; hint: string }>(
    `SELECT whole AS oid, string_agg(concat_ws(' ', relfilenode, pg_stat_get_tuples_inserted(oid),
       pg_stat_get_tuples_updated(oid), pg_stat_get_tuples_deleted(oid)), ' ' ORDER BY oid) AS hint
     FROM unnest($1::oid[]) whole, LATERAL (
       SELECT whole UNION SELECT relid::oid FROM pg_partition_tree(whole)
       UNION SELECT 'pg_largeobject_metadata'::regclass::oid WHERE whole = ${LARGE_OBJECTS_OID}) parts (part)
     JOIN pg_class ON oid = part GROUP BY whole`,
    [oids],
  );
  return new Map(rows.map(({ oid, hint }) => [oid, hint]));
}
