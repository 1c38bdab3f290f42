/**
 * How far each bulk read goes. The upstream holds a read's whole output until it is complete, and WAL says little of that:
 * values are compressed there, and other tables' changes give none. So a read is bounded both in WAL and in messages, by
 * what the last one gave for each. The server checks the bounds between transactions, so one may overshoot.
 */
import { MIB } from "../../domain/limits";
import type { Lsn } from "../../domain/lsn";

/** Below this much WAL, changing transports costs more than it saves. */
export const BULK_BYTES_MIN = 16 * MIB;
export const READ_WAL_BYTES_MAX = 256 * MIB;
/** Each read decodes again from the slot's restart point, which a long transaction holds back. */
export const REREAD_BYTES_MAX = 4 * READ_WAL_BYTES_MAX;
/** A read's `work_mem`. */
export const READ_MEMORY_BYTES = 64 * MIB;

/** Leaves room for a wrong estimate, and for the last transaction. */
const TARGET_BYTES = READ_MEMORY_BYTES * (7 / 8);
/** A row's header, position and xid, and its share of the bookkeeping. */
const ROW_OVERHEAD_BYTES = 44;
/** The server may round each row's memory up to a power of two. */
const ROUNDING_FACTOR = 2;
const FIRST_MESSAGES_MAX = 32;
/** A sample speaks only for so many times its length. Where each read has much to decode again, fewer are taken. */
const GROWTH = { usual: 16, longReread: 256 };
/** Text takes a few times the room of the values in the WAL, and no more unless they were compressed. */
const INFLATION_MAX = 8;
/** Less is mostly descriptions of tables, or a stray value. */
const INFLATED_BYTES_MIN = MIB;
/** The worker takes in less at once, and then applies it during the next read anyway. */
const OVERLAPPED_BYTES_MIN = 16 * MIB;

export interface SlotSpan {
  restart: Lsn;
  confirmed: Lsn;
  /** How far the upstream can be decoded now. */
  head: Lsn;
}

/** A read ends at whichever it reaches first. */
export interface ReadBounds {
  end: Lsn;
  messagesMax: number;
}

export interface ReadOutput {
  messages: number;
  bytes: number;
}

export interface FinishedRead extends ReadOutput {
  walBytes: number;
}

export interface ReadHistory {
  /** The head when the first read began. */
  goal: Lsn;
  last: FinishedRead;
  /** Of a read that follows `last`, and whose output is not known yet. */
  underWay?: ReadBounds;
}

/** The most that the output takes of the upstream's memory. */
function heldBytes({ messages, bytes }: ReadOutput): number {
  return (bytes + messages * ROW_OVERHEAD_BYTES) * ROUNDING_FACTOR;
}

/** Output far exceeds WAL. The protocol carries such values as fast, and the upstream then holds only one at a time. */
export function isInflated({ bytes, walBytes }: FinishedRead): boolean {
  return bytes >= INFLATED_BYTES_MIN && bytes > walBytes * INFLATION_MAX;
}

/** Whether the next read should be decoded while this one is taken in. */
export function isWorthOverlapping({ messagesMax }: ReadBounds, last: FinishedRead): boolean {
  return last.messages > 0 && (heldBytes(last) / last.messages) * messagesMax >= OVERLAPPED_BYTES_MIN;
}

/** `history` is null for the first read. Gives null if the replication protocol should take over. */
export function nextReadBounds(span: SlotSpan, history: ReadHistory | null): ReadBounds | null {
  const behindBytes = Number(span.head - span.confirmed);
  const rereadBytes = Number(span.confirmed - span.restart);
  const isShortOfGoal = history !== null && span.confirmed < history.goal;
  if ((behindBytes < BULK_BYTES_MIN && !isShortOfGoal) || rereadBytes > REREAD_BYTES_MAX) return null;
  const endAfter = (walBytes: number): Lsn =>
    span.confirmed + BigInt(Math.ceil(Math.min(walBytes, behindBytes, READ_WAL_BYTES_MAX)));
  if (!history || history.last.messages === 0) return { end: endAfter(Infinity), messagesMax: FIRST_MESSAGES_MAX };

  const { last, underWay } = history;
  const timesThatFit = TARGET_BYTES / heldBytes(last);
  const growth = rereadBytes < BULK_BYTES_MIN ? GROWTH.usual : GROWTH.longReread;
  const grown = Math.max(FIRST_MESSAGES_MAX, (underWay?.messagesMax ?? last.messages) * growth);
  return {
    end: endAfter(Math.max(1, last.walBytes * timesThatFit)),
    messagesMax: Math.ceil(Math.min(grown, last.messages * timesThatFit)),
  };
}
