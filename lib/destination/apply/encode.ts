/**
 * Turns the stream's rows into what the destination reads: no value ever becomes a string. Most values are too short to
 * be worth a call into native code, so they are copied here, four bytes at a time.
 */
import { PackedRows, type Rows } from "../../pgoutput/packed-rows";
import { TEXT, VALUE_HEADER_BYTES } from "../../pgoutput/tuple";

const TEXT_OID = 25;
const ARRAY_HEADER_BYTES = 20;
const LENGTH_BYTES = 4;
const WORD_BYTES = 4;
const NULL_LENGTH = -1;
const NO_VIEW = new DataView(new ArrayBuffer(0));

export interface TextArray {
  /** A `text[]` in binary format, whose elements need no escaping. */
  bytes: Buffer;
  hasNull: boolean;
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

function viewsOf({ buffers }: PackedRows): DataView[] {
  return buffers.map(viewOf);
}

function columnEnd(from: DataView, column: number): number {
  return from.getUint8(column) === TEXT ? column + VALUE_HEADER_BYTES + from.getInt32(column + 1) : column + 1;
}

/** Gives the offset in `to` after the copy. */
function copy(from: DataView, start: number, end: number, to: DataView, offset: number): number {
  for (; start + WORD_BYTES <= end; start += WORD_BYTES, offset += WORD_BYTES)
    to.setInt32(offset, from.getInt32(start, true), true);
  while (start < end) to.setUint8(offset++, from.getUint8(start++));
  return offset;
}

/** For each of the given columns, the bytes of its array. */
function measureArrays(rows: PackedRows, views: readonly DataView[], indexes: readonly number[]): number[] {
  const sizes = indexes.map(() => ARRAY_HEADER_BYTES);
  for (let row = 0; row < rows.length; row++) {
    const from = views[rows.bufferAt(row)] ?? NO_VIEW;
    for (let column = rows.startAt(row), index = 0, place = 0; place < indexes.length; index++) {
      const end = columnEnd(from, column);
      if (index === indexes[place]) sizes[place] = (sizes[place++] ?? 0) + Math.max(LENGTH_BYTES, end - column - 1);
      column = end;
    }
  }
  return sizes;
}

/** One array for each of the given columns, which must be in ascending order. */
export function encodeTextArrays(some: Rows, indexes: readonly number[]): TextArray[] {
  const rows = PackedRows.from(some);
  const views = viewsOf(rows);
  const sizes = measureArrays(rows, views, indexes);
  const all = Buffer.allocUnsafe(sizes.reduce((sum, size) => sum + size, 0));
  const to = viewOf(all);
  let start = 0;
  const arrays = sizes.map((size) => ({ start, filled: (start += size) - size + ARRAY_HEADER_BYTES, hasNull: false }));
  for (let row = 0; row < rows.length; row++) {
    const from = views[rows.bufferAt(row)] ?? NO_VIEW;
    for (let column = rows.startAt(row), index = 0, place = 0; place < indexes.length; index++) {
      const end = columnEnd(from, column);
      const array = index === indexes[place] ? arrays[place++] : undefined;
      // An element is laid out as in the stream, less the marker: its length, then its bytes.
      if (array && end > column + 1) array.filled = copy(from, column + 1, end, to, array.filled);
      else if (array) [array.filled, array.hasNull] = [all.writeInt32BE(NULL_LENGTH, array.filled), true];
      column = end;
    }
  }
  return arrays.map(({ start: first, filled, hasNull }) => {
    [1, Number(hasNull), TEXT_OID, rows.length, 1].forEach((field, place) =>
      all.writeInt32BE(field, first + place * 4),
    );
    return { bytes: all.subarray(first, filled), hasNull };
  });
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
export function encodeCopyText(some: Rows, indexes: readonly number[]): Buffer {
  const rows = PackedRows.from(some);
  const views = viewsOf(rows);
  // Room for every byte to be escaped, and for each NULL's one byte to become three. Unwritten pages are never resident.
  let bytesMax = 0;
  for (let row = 0; row < rows.length; row++)
    bytesMax += 2 * (rows.endAt(row) - rows.startAt(row)) + indexes.length + 1;
  const text = Buffer.allocUnsafe(bytesMax);
  const to = viewOf(text);
  let offset = 0;
  for (let row = 0; row < rows.length; row++) {
    const from = views[rows.bufferAt(row)] ?? NO_VIEW;
    for (let column = rows.startAt(row), index = 0, place = 0; place < indexes.length; index++) {
      const end = columnEnd(from, column);
      if (index === indexes[place]) {
        if (place++ > 0) to.setUint8(offset++, TAB);
        if (end > column + 1) offset = copyEscaped(from, column + VALUE_HEADER_BYTES, end, to, offset);
        else offset = text.writeUInt16BE((BACKSLASH << 8) | LETTER_N, offset);
      }
      column = end;
    }
    to.setUint8(offset++, NEWLINE);
  }
  return text.subarray(0, offset);
}
