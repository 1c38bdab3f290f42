/** Notices writes to tables that no stream shows: unlogged ones, and those of extensions. */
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

/** By OID. Each differs once a row has been inserted, updated or deleted. It reads the tables whole. */
export async function readTableVersions(primary: Connection, oids: readonly number[]): Promise<Record<string, string>> {
  const tables = await primary.rows<{ oid: number; sqlName: string; isReadable: boolean; bytes: string }>(
    `SELECT oid, oid::regclass::text AS "sqlName", ${SEES_ALL_ROWS_SQL} AS "isReadable", pg_relation_size(oid) AS bytes
     FROM pg_class c WHERE oid = ANY ($1)`,
    [oids],
  );
  const settings = await readFirstSettingsSql(primary);
  const sums = "pg_catalog.count(*), pg_catalog.sum(pg_catalog.hashtextextended(xmin::pg_catalog.text, 0))";
  const versions: Record<string, string> = {};
  for (const { oid, sqlName, isReadable, bytes } of tables)
    versions[oid] = isReadable
      ? JSON.stringify(
          await primary.transaction(
            async () => (await readAllRows(primary, `SELECT ${sums} FROM ONLY ${sqlName}`))[0],
            `BEGIN; ${settings}`,
          ),
        )
      : bytes;
  return versions;
}

/** By OID. Each changes within seconds of a write, and at other times too. It reads no table. */
export async function readWriteHints(primary: Connection, oids: readonly number[]): Promise<Map<number, string>> {
  const rows = await primary.rows<{ oid: number; hint: string }>(
    `SELECT oid, concat_ws(' ', relfilenode, pg_stat_get_tuples_inserted(oid), pg_stat_get_tuples_updated(oid),
       pg_stat_get_tuples_deleted(oid)) AS hint FROM pg_class WHERE oid = ANY ($1)`,
    [oids],
  );
  return new Map(rows.map(({ oid, hint }) => [oid, hint]));
}
