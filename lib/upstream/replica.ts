/** A standby's own replication. */
import { setTimeout as sleep } from "node:timers/promises";
import { parseLsn, type Lsn } from "../domain/lsn";
import type { UpstreamIdentity } from "../domain/source/upstream-identity";
import type { Connection } from "../postgres/connection";

const STANDSTILL_MS = 2000;

export interface ReplicaState {
  /** Null without a receiver. A role that lacks pg_read_all_stats sees only that there is one: `connected`. */
  receiver: string | null;
  isPaused: boolean;
  replayed: Lsn;
  /** Never below `replayed`. */
  received: Lsn;
}

/** Null for a server that is no standby. */
export async function readReplicaState(standby: Connection): Promise<ReplicaState | null> {
  const [row] = await standby.rows<{ receiver: string | null; paused: boolean; replayed: string; received: string }>(
    `SELECT (SELECT coalesce(status, 'connected') FROM pg_stat_wal_receiver) AS receiver, pg_is_wal_replay_paused() AS paused,
       replayed, greatest(replayed, pg_last_wal_receive_lsn()) AS received
     FROM pg_last_wal_replay_lsn() replayed WHERE pg_is_in_recovery()`,
  );
  if (!row) return null;
  const { receiver, paused, replayed, received } = row;
  return { receiver, isPaused: paused, replayed: parseLsn(replayed), received: parseLsn(received) };
}

/**
 * Whether a standby that once replayed `position` now rests below it. One that was only restarted replays its own WAL
 * before it asks for more, and one restored alone is sent the rest. If it is connected and gets nothing, its primary
 * does not have that history either.
 */
export async function restsBelow(standby: Connection, position: Lsn): Promise<boolean> {
  const restingPlace = async (): Promise<Lsn | null> => {
    const state = await readReplicaState(standby);
    return state?.receiver && state.received === state.replayed && state.replayed < position ? state.replayed : null;
  };
  const first = await restingPlace();
  if (first === null) return false;
  await sleep(STANDSTILL_MS);
  return (await restingPlace()) === first;
}

export interface PrimaryState extends Pick<UpstreamIdentity, "systemIdentifier" | "timeline"> {
  /** A standby is sent only what is flushed. */
  flushed: Lsn;
}

/** Fails on a standby. */
export async function readPrimaryState(primary: Connection): Promise<PrimaryState> {
  const row = await primary.row<Omit<PrimaryState, "flushed"> & { flushed: string }>(
    `SELECT system_identifier::text AS "systemIdentifier", flushed,
       ('x' || left(pg_walfile_name(flushed), 8))::bit(32)::int AS timeline
     FROM pg_control_system(), pg_current_wal_flush_lsn() flushed`,
  );
  return { ...row, flushed: parseLsn(row.flushed) };
}
