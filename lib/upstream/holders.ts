/** Who holds back vacuum and WAL on one server. Any role may read the horizons, though not when others' transactions began. */
import { parseLsn, type Lsn } from "../domain/lsn";
import type { Holder } from "../domain/views/standby-view";
import type { Connection } from "../postgres/connection";
import { catalogColumnSql, supports } from "../postgres/features";
import { POSITION_SQL } from "./position";
import { widenXid, type FullXid } from "./xid";

const TRANSACTIONS_MAX = 20;

/** A standby with a slot is listed as that slot. A statement that has only just begun is nobody's concern. */
const holdersSql = (major: number): string => `
  WITH senders AS (
    SELECT r.pid, r.application_name, r.backend_xmin FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)
    WHERE (a.datname IS NULL OR r.application_name LIKE 'tidemark % guard' AND r.backend_xmin IS NOT NULL)
      AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = r.pid)
  ), holders (kind, name, xid, catalog_xid, retained, database, application, since, invalidated, temporary) AS (
    SELECT 'slot', slot_name::text, CASE WHEN valid THEN s.xmin END, CASE WHEN valid THEN catalog_xmin END,
      CASE WHEN valid AND restart_lsn IS NOT NULL THEN greatest(${POSITION_SQL} - restart_lsn, 0)::float8 END,
      database::text, application_name, NULL::timestamptz, NOT valid, temporary
    FROM pg_replication_slots s LEFT JOIN pg_stat_activity ON pid = active_pid,
      LATERAL (SELECT ${catalogColumnSql(major, "wal_status")} IS DISTINCT FROM 'lost' AS valid) state
    UNION ALL
    SELECT 'standby', concat(coalesce(nullif(application_name, ''), 'standby'), ' (process ', pid, ')'),
      backend_xmin, NULL, NULL, NULL, application_name, NULL, false, false
    FROM senders
    UNION ALL
    (SELECT 'transaction', concat('process ', pid, ' of ' || usename), oldest,
       NULL, NULL, datname, application_name, xact_start, false, false
     FROM pg_stat_activity, LATERAL (SELECT CASE WHEN backend_xmin IS NULL OR age(backend_xid) > age(backend_xmin)
       THEN backend_xid ELSE backend_xmin END AS oldest) horizon
     WHERE oldest IS NOT NULL AND pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM senders) AND usesysid IS NOT NULL
       AND (state = 'active' AND xact_start > now() - interval '1 second') IS NOT TRUE
     ORDER BY age(oldest) DESC LIMIT $1)
    UNION ALL
    (SELECT 'prepared_transaction', gid, transaction, NULL, NULL, database, NULL, prepared, false, false
     FROM pg_prepared_xacts ORDER BY age(transaction) DESC LIMIT $1)
  )
  SELECT CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END AS server, kind, name,
    xid::text::float8 AS xmin, catalog_xid::text::float8 AS catalog_xmin,
    CASE WHEN xid IS NOT NULL THEN greatest(age(xid), 0) END AS xmin_age,
    CASE WHEN catalog_xid IS NOT NULL THEN greatest(age(catalog_xid), 0) END AS catalog_xmin_age,
    retained AS retained_wal_bytes, kind = 'standby' AND xid IS NOT NULL AS merged, database,
    nullif(application, '') AS application, to_char(since, 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') AS since, invalidated, temporary
  FROM holders ORDER BY greatest(age(xid), age(catalog_xid)) DESC NULLS LAST, retained DESC NULLS LAST, name`;

/** The oldest first. */
export function readHolders(connection: Connection): Promise<Holder[]> {
  return connection.rows<Holder>(holdersSql(connection.major), [TRANSACTIONS_MAX]);
}

/** `max_slot_wal_keep_size`; null when nothing bounds the WAL that a slot keeps. */
export async function readRetainedWalBytesMax(connection: Connection): Promise<number | null> {
  if (!supports(connection.major, "slotWalBound")) return null;
  const { bytes } = await connection.row<{ bytes: number }>(
    "SELECT pg_size_bytes(current_setting('max_slot_wal_keep_size'))::float8 AS bytes",
  );
  return bytes < 0 ? null : bytes;
}

export interface FeedbackSettings {
  isOn: boolean;
  /** `primary_slot_name`; empty without one. */
  slot: string;
  /** It streams through a slot, even if only a temporary one. */
  keepsHorizonsApart: boolean;
}

export function readFeedbackSettings(standby: Connection): Promise<FeedbackSettings> {
  return standby.row<FeedbackSettings>(
    `SELECT current_setting('hot_standby_feedback')::bool AS "isOn", slot,
       slot <> '' OR current_setting('wal_receiver_create_temp_slot')::bool AS "keepsHorizonsApart"
     FROM current_setting('primary_slot_name') slot`,
  );
}

/** The `catalog_xmin` of each valid logical slot, by name. */
export async function readCatalogXmins(standby: Connection): Promise<Map<string, number>> {
  const rows = await standby.rows<{ name: string; xid: number }>(
    `SELECT slot_name AS name, catalog_xmin::text::float8 AS xid FROM pg_replication_slots
     WHERE slot_type = 'logical' AND catalog_xmin IS NOT NULL AND wal_status IS DISTINCT FROM 'lost'`,
  );
  return new Map(rows.map(({ name, xid }) => [name, xid]));
}

export interface GuardedPrimary {
  flushed: Lsn;
  /** Every transaction below it has ended. */
  oldestRunning: FullXid;
  hasFreeSlot: boolean;
  guard: { xmin: FullXid | null; catalogXmin: FullXid | null; isTemporary: boolean } | null;
}

export async function readGuardedPrimary(primary: Connection, guardSlot: string): Promise<GuardedPrimary> {
  const row = await primary.row<{
    flushed: string;
    oldest: string;
    free: boolean;
    temporary: boolean | null;
    xid: number | null;
    catalog_xid: number | null;
  }>(
    `SELECT pg_current_wal_flush_lsn() AS flushed, pg_snapshot_xmin(pg_current_snapshot())::text AS oldest,
       (SELECT count(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::int AS free,
       s.temporary, s.xmin::text::float8 AS xid, s.catalog_xmin::text::float8 AS catalog_xid
     FROM (SELECT) one LEFT JOIN pg_replication_slots s ON slot_name = $1`,
    [guardSlot],
  );
  const oldestRunning = BigInt(row.oldest);
  const widen = (xid: number | null): FullXid | null => (xid === null ? null : widenXid(xid, oldestRunning));
  return {
    flushed: parseLsn(row.flushed),
    oldestRunning,
    hasFreeSlot: row.free,
    guard:
      row.temporary === null
        ? null
        : { xmin: widen(row.xid), catalogXmin: widen(row.catalog_xid), isTemporary: row.temporary },
  };
}
