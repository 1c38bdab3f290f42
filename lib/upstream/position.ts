import { parseLsn, type Lsn } from "../domain/lsn";
import { TransientError } from "../domain/problem";
import type { Connection } from "../postgres/connection";
import { SQLSTATE, sqlStateOf } from "../postgres/sqlstate";

export interface UpstreamPosition {
  position: Lsn;
  isStandby: boolean;
}

/** A former standby still has a replay position, frozen, so the role decides which function is asked. */
export const POSITION_SQL = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END";

/** Decoding stops at the flushed WAL. */
export const DECODABLE_POSITION_SQL =
  "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";

export async function readPosition(connection: Connection): Promise<UpstreamPosition> {
  const row = await connection.row<{ position: string | null; standby: boolean }>(
    `SELECT ${POSITION_SQL} AS position, pg_is_in_recovery() AS standby`,
  );
  if (row.position === null)
    throw new TransientError({
      code: "position_unknown",
      message: row.standby ? "The standby has replayed nothing yet." : "The upstream has just left recovery.",
      hint: "Tidemark asks again by itself.",
    });
  return { position: parseLsn(row.position), isStandby: row.standby };
}

/**
 * A position above every commit that is visible now, which the stream will soon reach. The stream sees flushed WAL
 * only. An asynchronous commit may lie beyond that, and an open transaction's WAL may stay unflushed for long, so
 * where any is unflushed a commit of our own, which changes no data, pushes it out.
 */
export async function readPositionForWait(connection: Connection): Promise<UpstreamPosition> {
  const now = await readPosition(connection);
  if (now.isStandby) return now;
  const wal = await connection.row<{ inserted: string; flushed: string }>(
    "SELECT pg_current_wal_insert_lsn() AS inserted, pg_current_wal_flush_lsn() AS flushed",
  );
  if (parseLsn(wal.flushed) >= parseLsn(wal.inserted)) return { position: parseLsn(wal.flushed), isStandby: false };
  try {
    const { position } = await connection.transaction(
      () => connection.row<{ position: string }>("SELECT pg_logical_emit_message(true, 'tidemark', '') AS position"),
      "BEGIN READ WRITE; SET LOCAL synchronous_commit = local",
    );
    return { position: parseLsn(position), isStandby: false };
  } catch (error) {
    if (sqlStateOf(error) !== SQLSTATE.insufficientPrivilege) throw error;
    // As true, but reached only with the server's next flush.
    return { position: parseLsn(wal.inserted), isStandby: false };
  }
}
