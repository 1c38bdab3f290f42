import { formatLsn, parseLsn, type Lsn } from "../domain/lsn";
import type { Problem } from "../domain/problem";
import type { Connection } from "../postgres/connection";
import { endBackends } from "../postgres/end-backends";
import { supports } from "../postgres/features";
import { quoteIdentifier } from "../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../postgres/sqlstate";
import { POSITION_SQL } from "./position";

export interface SlotState {
  confirmedFlush: Lsn;
  restart: Lsn;
  /** The `application_name` of the session that is reading it. */
  reader: string | null;
  /** Standbys that synchronize slots keep a copy of it. */
  isFailover: boolean;
  /** It is, or was until a promotion, such a copy. */
  isSynced: boolean;
  /** Why the server gave the slot up, if it has. */
  invalidation: string | null;
  retainedWalBytes: number | null;
}

export async function readSlot(connection: Connection, slot: string): Promise<SlotState | null> {
  const [row] = await connection.rows<{
    confirmed: string | null;
    restart: string | null;
    reader: string | null;
    failover: boolean | null;
    synced: boolean | null;
    invalidation: string | null;
    retained: number | null;
  }>(
    // Through JSON, since the columns differ between versions.
    `SELECT confirmed_flush_lsn AS confirmed, (${POSITION_SQL} - restart_lsn)::float8 AS retained,
       restart_lsn AS restart, (SELECT application_name FROM pg_stat_activity WHERE pid = active_pid) AS reader,
       to_jsonb(s) -> 'failover' AS failover, to_jsonb(s) -> 'synced' AS synced,
       coalesce(to_jsonb(s) ->> 'invalidation_reason', CASE
         WHEN to_jsonb(s) ->> 'wal_status' = 'lost' AND restart_lsn IS NULL THEN 'wal_removed'
         WHEN to_jsonb(s) ->> 'wal_status' = 'lost' OR to_jsonb(s) ->> 'conflicting' = 'true' THEN 'rows_removed' END) AS invalidation
     FROM pg_replication_slots s WHERE slot_name = $1 AND database = current_database()`,
    [slot],
  );
  if (!row) return null;
  return {
    confirmedFlush: parseLsn(row.confirmed ?? "0/0"),
    restart: parseLsn(row.restart ?? "0/0"),
    reader: row.reader,
    isFailover: row.failover === true,
    isSynced: row.synced === true,
    invalidation: row.invalidation,
    retainedWalBytes: row.retained === null ? null : Math.max(0, row.retained),
  };
}

const INVALIDATION_CAUSES: Record<string, string> = {
  wal_removed: "it kept more WAL than max_slot_wal_keep_size allows",
  rows_removed: "the primary's vacuum removed catalog rows that it needed",
  wal_level_insufficient: "the primary's wal_level is no longer logical",
  idle_timeout: "it was unused for longer than idle_replication_slot_timeout",
};

/** Whether the slot can still send every commit from `position` on. The server would skip ahead without a word. */
export function slotProblem(slot: string, state: SlotState | null, position: Lsn): Problem | null {
  const hint = "The changes in between are gone. Recover the source to refresh every table onto a new slot.";
  if (!state)
    return {
      code: "slot_missing",
      message: `The upstream has no slot ${slot}: it was dropped, or the server was rebuilt from a backup.`,
      hint,
    };
  if (state.invalidation !== null)
    return {
      code: "slot_invalidated",
      message: `The upstream invalidated slot ${slot}: ${INVALIDATION_CAUSES[state.invalidation] ?? state.invalidation}.`,
      hint,
    };
  if (state.confirmedFlush > position)
    return {
      code: "slot_ahead",
      message: `Slot ${slot} is past what the destination holds: it was made again, advanced, or read by another program.`,
      hint,
    };
  return null;
}

/** Waits until every transaction that is writing now has ended. That blocks nobody, so it has no lock timeout. */
export async function createSlot(walsender: Connection, slot: string, options: string): Promise<Lsn> {
  await walsender.execute("SET lock_timeout = 0");
  const created = await walsender.row<{ consistent_point: string }>(
    `CREATE_REPLICATION_SLOT ${quoteIdentifier(slot)} ${options}`,
  );
  return parseLsn(created.consistent_point);
}

export function canFailOver({ major }: Connection, isStandby: boolean): boolean {
  return supports(major, "failoverSlots") && !isStandby;
}

/** A source's own slot: a failover slot, where the server allows one. */
export function createStreamSlot(walsender: Connection, slot: string, isStandby: boolean): Promise<Lsn> {
  const options = canFailOver(walsender, isStandby) ? "(SNAPSHOT 'nothing', FAILOVER true)" : "NOEXPORT_SNAPSHOT";
  return createSlot(walsender, slot, `LOGICAL pgoutput ${options}`);
}

/** A slot that was made on a standby can become a failover slot once that is a primary. */
export async function askForFailover(walsender: Connection, slot: string): Promise<void> {
  await walsender.execute(`ALTER_REPLICATION_SLOT ${quoteIdentifier(slot)} (FAILOVER true)`);
}

/** A primary sends nothing through a failover slot until the standbys in `synchronized_standby_slots` have it. */
export async function findAbsentStandbys(connection: Connection, slot: SlotState | null): Promise<Problem | null> {
  if (!slot?.isFailover) return null;
  const { names } = await connection.row<{ names: string | null }>(
    `SELECT string_agg(name, ', ') AS names
     FROM regexp_split_to_table(lower(current_setting('synchronized_standby_slots')), '[\\s,"]+') name
     WHERE name <> '' AND NOT pg_is_in_recovery()
       AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = name AND active)`,
  );
  if (names === null) return null;
  return {
    code: "waiting_for_standby",
    message: `The upstream holds back this source's changes for a standby that is not connected: synchronized_standby_slots names ${names}.`,
    hint: "Start that standby, or take its slot out of the setting.",
  };
}

export async function dropSlotIfExists(connection: Connection, slot: string): Promise<void> {
  await connection.execute(
    `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
     WHERE slot_name = $1 AND (database = current_database() OR slot_type = 'physical')`,
    [slot],
  );
}

/** Also one of another database of the server. */
export async function dropSlotAnywhere(connection: Connection, slot: string): Promise<void> {
  await endBackends(
    connection,
    "SELECT pid FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid WHERE slot_name = $1 AND starts_with(application_name, 'tidemark ')",
    [slot],
  );
  await connection.execute(
    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
    [slot],
  );
}

/** A slot on a standby becomes usable at the primary's next record of running transactions; an idle one writes none. */
export async function wakePrimary(primary: Connection): Promise<void> {
  try {
    await primary.execute("SELECT pg_log_standby_snapshot()");
  } catch (error) {
    // After any write the primary makes that record by itself, within 15 seconds.
    if (sqlStateOf(error) === SQLSTATE.insufficientPrivilege)
      await primary.execute("SELECT pg_logical_emit_message(false, 'tidemark', '')");
    throw error;
  }
}

/** Ends our own walsender that still has the slot, which one busy with a large transaction is slow to do by itself. */
export async function awaitSlotRelease(connection: Connection, slot: string): Promise<void> {
  await endBackends(
    connection,
    `SELECT pid FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
     WHERE slot_name = $1 AND application_name = current_setting('application_name')`,
    [slot],
  );
}

/** Lets go of WAL while no walsender takes acknowledgements. Does nothing where the slot is there already. */
export async function advanceSlot(upstream: Connection, slot: string, to: Lsn): Promise<void> {
  await upstream.execute(
    "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn < $2",
    [slot, formatLsn(to)],
  );
}
