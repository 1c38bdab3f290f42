/**
 * Turns the stream's rows into what the destination reads: no value ever becomes a string. Most values are too short to
 * be worth a call into native code, so they are copied here, four bytes at a time.
 */
import { TEXT, VALUE_HEADER_BYTES, nextColumn, type Tuple } from "../../pgoutput/tuple";

const TEXT_OID = 25;
const ARRAY_HEADER_BYTES = 20;
const LENGTH_BYTES = 4;
const ELEMENT_BYTES_GUESS = 12;
const WORD_BYTES = 4;
const NULL_LENGTH = -1;

export interface TextArray {
  /** A `text[]` in binary format, whose elements need no escaping. */
  bytes: Buffer;
  hasNull: boolean;
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Hundreds of rows share each buffer that came from the network. */
const rowViews = new WeakMap<Buffer, DataView>();

/** Gives the offset in `to` after the copy. */
function copy(from: DataView, start: number, end: number, to: DataView, offset: number): number {
  for (; start + WORD_BYTES <= end; start += WORD_BYTES, offset += WORD_BYTES)
    to.setInt32(offset, from.getInt32(start, true), true);
  while (start < end) to.setUint8(offset++, from.getUint8(start++));
  return offset;
}

type Visit = (place: number, from: DataView, column: number, end: number) => void;

/** Visits the given columns, which must be in ascending order. `place` counts among them. */
function forColumns({ bytes, start }: Tuple, indexes: readonly number[], visit: Visit): void {
  let from = rowViews.get(bytes);
  if (!from) rowViews.set(bytes, (from = viewOf(bytes)));
  for (let column = start, index = 0, place = 0; place < indexes.length; index++) {
    const end = nextColumn(bytes, column);
    if (index === indexes[place]) visit(place++, from, column, end);
    column = end;
  }
}

class ArrayWriter {
  private bytes: Buffer;
  private view: DataView;
  private filled = ARRAY_HEADER_BYTES;
  private hasNull = false;

  constructor(private readonly count: number) {
    this.bytes = Buffer.allocUnsafe(ARRAY_HEADER_BYTES + count * ELEMENT_BYTES_GUESS);
    this.view = viewOf(this.bytes);
  }

  /** An element is laid out as in the stream, less the marker: its length, then its bytes. */
  append(from: DataView, column: number, end: number): void {
    const needed = this.filled + LENGTH_BYTES + end - column;
    if (needed > this.bytes.length) this.grow(needed);
    if (from.getUint8(column) === TEXT) {
      this.filled = copy(from, column + 1, end, this.view, this.filled);
    } else {
      this.filled = this.bytes.writeInt32BE(NULL_LENGTH, this.filled);
      this.hasNull = true;
    }
  }

  finish(): TextArray {
    const { bytes, hasNull } = this;
    [1, Number(hasNull), TEXT_OID, this.count, 1].forEach((field, place) => bytes.writeInt32BE(field, place * 4));
    return { bytes: bytes.subarray(0, this.filled), hasNull };
  }

  private grow(needed: number): void {
    const full = this.bytes;
    this.bytes = Buffer.allocUnsafe(Math.max(needed, full.length * 3));
    this.view = viewOf(this.bytes);
    full.copy(this.bytes, 0, 0, this.filled);
  }
}

/** One array for each of the given columns, which must be in ascending order. */
export function encodeTextArrays(rows: readonly Tuple[], indexes: readonly number[]): TextArray[] {
  const writers = indexes.map(() => new ArrayWriter(rows.length));
  const append: Visit = (place, from, column, end) => writers[place]?.append(from, column, end);
  for (const row of rows) forColumns(row, indexes, append);
  return writers.map((writer) => writer.finish());
}

const TAB = 0x09;
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const BACKSLASH = 0x5c;
const LETTER_N = 0x4e;

function escapeOf(byte: number): number {
  return byte === TAB ? 0x74 : byte === NEWLINE ? 0x6e : byte === RETURN ? 0x72 : byte === BACKSLASH ? BACKSLASH : 0;
}

/** Whether one of four bytes is a backslash or below 0x0e: subtracting then borrows into a top bit that was clear. */
function mayNeedEscape(word: number): boolean {
  const unlike = word ^ 0x5c5c5c5c;
  return ((((word - 0x0e0e0e0e) & ~word) | ((unlike - 0x01010101) & ~unlike)) & 0x80808080) !== 0;
}

function copyEscaped(from: DataView, start: number, end: number, to: DataView, offset: number): number {
  while (start < end) {
    if (start + WORD_BYTES <= end) {
      const word = from.getInt32(start, true);
      if (!mayNeedEscape(word)) {
        to.setInt32(offset, word, true);
        start += WORD_BYTES;
        offset += WORD_BYTES;
        continue;
      }
    }
    const byte = from.getUint8(start++);
    const escape = escapeOf(byte);
    if (escape !== 0) to.setUint8(offset++, BACKSLASH);
    to.setUint8(offset++, escape === 0 ? byte : escape);
  }
  return offset;
}

/** The input of a text COPY of the given columns, which must be in ascending order. */
export function encodeCopyText(rows: readonly Tuple[], indexes: readonly number[]): Buffer {
  // Room for every byte to be escaped, and for each NULL's one byte to become three. Unwritten pages are never resident.
  const text = Buffer.allocUnsafe(
    rows.reduce((sum, { start, end }) => sum + 2 * (end - start) + indexes.length + 1, 0),
  );
  const to = viewOf(text);
  let offset = 0;
  const append: Visit = (place, from, column, end) => {
    if (place > 0) to.setUint8(offset++, TAB);
    if (from.getUint8(column) === TEXT) {
      offset = copyEscaped(from, column + VALUE_HEADER_BYTES, end, to, offset);
    } else {
      to.setUint8(offset++, BACKSLASH);
      to.setUint8(offset++, LETTER_N);
    }
  };
  for (const row of rows) {
    forColumns(row, indexes, append);
    to.setUint8(offset++, NEWLINE);
  }
  return text.subarray(0, offset);
}
