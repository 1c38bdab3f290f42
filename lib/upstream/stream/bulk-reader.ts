/**
 * Reads a backlog through the SQL interface, which sends the same pgoutput messages as the replication protocol but
 * buffers them, where a walsender makes one system call for each. That is several times faster for small transactions.
 *
 * Reading through SQL moves a slot at once, and the source's own slot may only move to what is durable. So it reads from
 * a temporary copy, which runs ahead of the destination and disappears with the connection.
 */
import { MIB } from "../../domain/limits";
import { formatLsn, parseLsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";
import { FRAME, runRawCommand } from "../../postgres/raw-command";
import { DECODABLE_POSITION_SQL } from "../position";
import { READ_MEMORY_BYTES, REREAD_BYTES_MAX, type ReadBounds, type SlotSpan } from "./bulk-sizing";
import { refuseSkippedPublication, type StreamListener } from "./logical-stream";

/** A shorter stretch is decoded again about as fast as the slot is advanced over it. */
const SHORTENED_BYTES_MIN = 40 * MIB;
/** Slots that a copy leaves free. A snapshot may need one, and a second copy gains less than another source's first. */
const SLOTS_LEFT_FREE = { first: 1, second: 3 };
export const BULK_SETTINGS = { work_mem: `${READ_MEMORY_BYTES / MIB}MB` };

const COPY_HEADER_BYTES = 19;
/** A count of fields, and the length of the only one. */
const ROW_HEADER_BYTES = 6;

export function hasLongReread({ restart, confirmed }: SlotSpan): boolean {
  return confirmed - restart >= SHORTENED_BYTES_MIN;
}

/**
 * One pass moves a slot's restart point only a single step, however far it reads, so the next pass would decode nearly all
 * of it again. Advancing the slot to where it stands takes the other steps, at a fifth of the cost of decoding.
 */
export async function shortenReread(connection: Connection, slot: string): Promise<void> {
  await connection.execute(
    `SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn) FROM pg_replication_slots
     WHERE slot_name = $1 AND confirmed_flush_lsn - restart_lsn BETWEEN $2 AND $3`,
    [slot, SHORTENED_BYTES_MIN, REREAD_BYTES_MAX],
  );
}

export async function readSlotSpan(connection: Connection, slot: string): Promise<SlotSpan> {
  const span = await connection.row<Record<keyof SlotSpan, string>>(
    `SELECT restart_lsn AS restart, confirmed_flush_lsn AS confirmed, ${DECODABLE_POSITION_SQL} AS head
     FROM pg_replication_slots WHERE slot_name = $1 AND restart_lsn IS NOT NULL`,
    [slot],
  );
  return { restart: parseLsn(span.restart), confirmed: parseLsn(span.confirmed), head: parseLsn(span.head) };
}

/** Gives whether it did. A copy would not wait for synchronized standbys, so none is made where there are such. */
export async function copySlot(
  connection: Connection,
  slot: string,
  name: string,
  rank: keyof typeof SLOTS_LEFT_FREE,
): Promise<boolean> {
  const copied = await connection.execute(
    `SELECT pg_copy_logical_replication_slot($1, $2, true)
     WHERE (SELECT count(*) FROM pg_replication_slots) + $3 < current_setting('max_replication_slots')::int
       AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''`,
    [slot, name, SLOTS_LEFT_FREE[rank]],
  );
  return copied > 0;
}

/** `decoded` is called before the first message. By then the slot stands where the read ended, at either bound. */
export async function readBulk(
  connection: Connection,
  { slot, publications, end, messagesMax }: { slot: string; publications: readonly string[] } & ReadBounds,
  listener: Pick<StreamListener, "message" | "pause"> & { decoded(): void },
): Promise<void> {
  const names = quoteLiteral(publications.map(quoteIdentifier).join(","));
  const changes = `pg_logical_slot_get_binary_changes(${quoteLiteral(slot)}, '${formatLsn(end)}', ${messagesMax}, 'proto_version', '1', 'publication_names', ${names})`;
  let headerBytes = COPY_HEADER_BYTES + ROW_HEADER_BYTES;
  await runRawCommand(connection, `COPY (SELECT data FROM ${changes}) TO STDOUT (FORMAT binary)`, {
    frame: (type, bytes, start, frameEnd) => {
      if (type !== FRAME.copyData) return;
      if (headerBytes !== ROW_HEADER_BYTES) listener.decoded();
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
