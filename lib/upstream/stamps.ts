import type { Connection } from "../postgres/connection";
import { xidNameSql } from "../postgres/features";
import { POSITION_SQL } from "./position";

/** Each is cheap to read, and stands for dearer readings: while it stays the same, so do they. */
export interface UpstreamStamps {
  /** Null on a standby that has replayed nothing. */
  position: string | null;
  /** While this stays the same no transaction has ended, so no catalog has changed. */
  transactions: string;
  /** The source's slot, and which physical slots are in use. */
  slots: string | null;
  /** The server's role, and its last reload of the settings. */
  settings: string;
}

const stampsSql = (major: number): string => `
  SELECT ${POSITION_SQL} AS position, concat(${xidNameSql(major, "pg_current_snapshot")}(), pg_last_wal_replay_lsn()) AS transactions,
    (SELECT string_agg(CASE WHEN slot_name = $1 THEN s::text ELSE slot_name::text END, ' ') FROM pg_replication_slots s
     WHERE slot_name = $1 OR slot_type = 'physical' AND active) AS slots,
    concat(pg_is_in_recovery(), pg_conf_load_time()) AS settings`;

export async function readStamps(upstream: Connection, slot: string): Promise<UpstreamStamps> {
  const query = { name: "stamps", text: stampsSql(upstream.major), values: [slot] };
  const [stamps] = (await upstream.client.query<UpstreamStamps>(query)).rows;
  if (!stamps) throw new Error("The upstream gave no stamps");
  return stamps;
}
