/**
 * Reads a backlog through the SQL interface, which sends the same pgoutput messages as the replication protocol but
 * buffers them, where a walsender makes one system call for each. That is several times faster for small transactions.
 *
 * Reading through SQL moves a slot at once, and the source's own slot may only move to what is durable. So it reads from
 * a temporary copy, which runs ahead of the destination and disappears with the connection.
 */
import { randomBytes } from "node:crypto";
import { MIB } from "../domain/limits";
import { formatLsn, parseLsn, type Lsn } from "../domain/lsn";
import { upstreamObjectNames } from "../domain/names";
import type { Connection } from "../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../postgres/quote";
import { FRAME, runRawCommand } from "../postgres/raw-command";
import { refuseSkippedPublication, type StreamListener } from "./logical-stream";

/** Below this much WAL, changing lanes costs more than it saves. */
export const BULK_BYTES_MIN = 16 * MIB;
/** A read is held in the upstream's memory and temporary files until it is complete. */
export const BULK_READ_BYTES_MAX = 256 * MIB;
/** Each read decodes again from the slot's restart point, which a long transaction holds back. */
const REREAD_BYTES_MAX = 4 * BULK_READ_BYTES_MAX;
/** A read gives nothing until it is complete, so the first ones are short: each is applied while the next is decoded. */
const OPENING_SHARES = [1 / 16, 1 / 4];
export const BULK_SETTINGS = { work_mem: "64MB" };

const COPY_HEADER_BYTES = 19;
/** A count of fields, and the length of the only one. */
const ROW_HEADER_BYTES = 6;

export interface SlotSpan {
  restart: Lsn;
  confirmed: Lsn;
  /** How far the upstream can be decoded now. */
  head: Lsn;
}

/** Where the next read is to end, or null if the replication protocol should take over. */
export function nextBulkEnd({ restart, confirmed, head }: SlotSpan, reads: number): Lsn | null {
  const behind = Number(head - confirmed);
  const finishesOpening = reads > 0 && reads <= OPENING_SHARES.length;
  if (behind < (finishesOpening ? 1 : BULK_BYTES_MIN) || confirmed - restart > REREAD_BYTES_MAX) return null;
  const share = OPENING_SHARES[reads];
  if (share !== undefined) return confirmed + BigInt(Math.ceil(Math.min(behind, BULK_READ_BYTES_MAX * 1.5) * share));
  // A short remainder is taken along.
  return behind < BULK_READ_BYTES_MAX * 1.5 ? head : confirmed + BigInt(BULK_READ_BYTES_MAX);
}

export async function readSlotSpan(connection: Connection, slot: string): Promise<SlotSpan> {
  const span = await connection.row<Record<keyof SlotSpan, string>>(
    `SELECT restart_lsn AS restart, confirmed_flush_lsn AS confirmed,
       CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END AS head
     FROM pg_replication_slots WHERE slot_name = $1 AND restart_lsn IS NOT NULL`,
    [slot],
  );
  return { restart: parseLsn(span.restart), confirmed: parseLsn(span.confirmed), head: parseLsn(span.head) };
}

/**
 * Gives the copy's name, or null. It leaves a slot free, since a snapshot may need one. A copy is no failover slot and
 * would not wait for synchronized standbys, so none is made where there are such.
 */
export async function copySlot(connection: Connection, slot: string): Promise<string | null> {
  const name = upstreamObjectNames(slot).snapshotSlotPrefix + randomBytes(4).toString("hex");
  const copied = await connection.execute(
    `SELECT pg_copy_logical_replication_slot($1, $2, true)
     WHERE (SELECT count(*) FROM pg_replication_slots) + 2 <= current_setting('max_replication_slots')::int
       AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''`,
    [slot, name],
  );
  return copied > 0 ? name : null;
}

export async function readBulk(
  connection: Connection,
  { slot, publications, end }: { slot: string; publications: readonly string[]; end: Lsn },
  listener: Pick<StreamListener, "message" | "pause">,
): Promise<void> {
  const names = quoteLiteral(publications.map(quoteIdentifier).join(","));
  const changes = `pg_logical_slot_get_binary_changes(${quoteLiteral(slot)}, '${formatLsn(end)}', NULL, 'proto_version', '1', 'publication_names', ${names})`;
  let headerBytes = COPY_HEADER_BYTES + ROW_HEADER_BYTES;
  await runRawCommand(connection, `COPY (SELECT data FROM ${changes}) TO STDOUT (FORMAT binary)`, {
    frame: (type, bytes, start, frameEnd) => {
      if (type !== FRAME.copyData) return;
      // The trailer is shorter than a row's header.
      if (start + headerBytes < frameEnd) listener.message(bytes, start + headerBytes, frameEnd);
      headerBytes = ROW_HEADER_BYTES;
    },
    chunkEnd: () => {
      listener.pause();
    },
    notice: refuseSkippedPublication,
  });
}
