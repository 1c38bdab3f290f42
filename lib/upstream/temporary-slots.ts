/** The server's side of the slots that last only as long as a session: a snapshot's, and the copies that bulk reads use. */
import { randomBytes } from "node:crypto";
import { upstreamObjectNames } from "../domain/names";
import { messageOf } from "../domain/problem";
import type { Connection } from "../postgres/connection";
import { endBackends } from "../postgres/end-backends";
import { sqlStateOf } from "../postgres/sqlstate";

const ALL_SLOTS_IN_USE = "53400";
const TOO_MANY_CONNECTIONS = "53300";

/** How many of each the server has free. */
export interface Headroom {
  slots: number;
  senders: number;
}

export function newTemporarySlotName(sourceSlot: string): string {
  return upstreamObjectNames(sourceSlot).snapshotSlotPrefix + randomBytes(4).toString("hex");
}

export function readHeadroom(connection: Connection): Promise<Headroom> {
  return connection.row<Headroom>(
    `SELECT current_setting('max_replication_slots')::int - (SELECT count(*)::int FROM pg_replication_slots) AS slots,
       current_setting('max_wal_senders')::int - (SELECT count(*)::int FROM pg_stat_replication) AS senders`,
  );
}

/** Whether the server refused for want of a slot or a WAL sender. */
export function isOutOfHeadroom(error: unknown): boolean {
  const state = sqlStateOf(error);
  return state === ALL_SLOTS_IN_USE || (state === TOO_MANY_CONNECTIONS && messageOf(error).includes("max_wal_senders"));
}

/**
 * Ends our session that has a slot or may be about to make it, and returns once the slot is gone. Cutting the connection is
 * not enough: a backend that waits or decodes hears of that late, and behind a fault of the network never.
 */
export async function endSlotHolder(connection: Connection, slot: string, pid: number): Promise<void> {
  await endBackends(
    connection,
    `SELECT pid FROM pg_stat_activity
     WHERE pid = $2 AND pid <> pg_backend_pid() AND application_name = current_setting('application_name')
     UNION SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1`,
    [slot, pid],
  );
  if ((await connection.execute("SELECT FROM pg_replication_slots WHERE slot_name = $1", [slot])) > 0)
    throw new Error(`The upstream's process ${pid} did not let go of slot ${slot}`);
}
