/**
 * Turns the stream's rows into what the destination reads: no value ever becomes a string. Most values are too short to
 * be worth a call into native code, so they are copied here, four bytes at a time.
 */
import { TEXT, VALUE_HEADER_BYTES, nextColumn, type Tuple } from "../../pgoutput/tuple";

const TEXT_OID = 25;
const ARRAY_HEADER_BYTES = 20;
const LENGTH_BYTES = 4;
const WORD_BYTES = 4;
const NULL_LENGTH = -1;

export interface TextArray {
  /** A `text[]` in binary format, whose elements need no escaping. */
  bytes: Buffer;
  hasNull: boolean;
}

const views = new WeakMap<Buffer, DataView>();

function viewOf(bytes: Buffer): DataView {
  let view = views.get(bytes);
  if (!view) views.set(bytes, (view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)));
  return view;
}

/** Gives the offset in `to` after the copy. */
function copy(from: DataView, start: number, end: number, to: DataView, offset: number): number {
  for (; start + WORD_BYTES <= end; start += WORD_BYTES, offset += WORD_BYTES)
    to.setInt32(offset, from.getInt32(start, true), true);
  while (start < end) to.setUint8(offset++, from.getUint8(start++));
  return offset;
}

/** Calls `visit` with the place of each given column, which must be in ascending order, and its place among them. */
function forColumns(
  { bytes, start }: Tuple,
  indexes: readonly number[],
  visit: (place: number, column: number, end: number) => void,
): void {
  for (let column = start, index = 0, place = 0; place < indexes.length; index++) {
    const end = nextColumn(bytes, column);
    if (index === indexes[place]) visit(place++, column, end);
    column = end;
  }
}

/** One array for each of the given columns, which must be in ascending order. */
export function encodeTextArrays(rows: readonly Tuple[], indexes: readonly number[]): TextArray[] {
  // An element is laid out as in the stream, less the marker: its length, then its bytes.
  const sizes = indexes.map(() => ARRAY_HEADER_BYTES);
  const measure = (place: number, column: number, end: number): void => {
    sizes[place] = (sizes[place] ?? 0) + Math.max(LENGTH_BYTES, end - column - 1);
  };
  for (const row of rows) forColumns(row, indexes, measure);

  const arrays = sizes.map((size) => {
    const bytes = Buffer.allocUnsafe(size);
    return { bytes, view: viewOf(bytes), filled: ARRAY_HEADER_BYTES, hasNull: false };
  });
  let from = viewOf(Buffer.alloc(0));
  const append = (place: number, column: number, end: number): void => {
    const array = arrays[place];
    if (!array) return;
    if (from.getUint8(column) === TEXT) {
      array.filled = copy(from, column + 1, end, array.view, array.filled);
    } else {
      array.filled = array.bytes.writeInt32BE(NULL_LENGTH, array.filled);
      array.hasNull = true;
    }
  };
  for (const row of rows) {
    from = viewOf(row.bytes);
    forColumns(row, indexes, append);
  }
  return arrays.map(({ bytes, hasNull }) => {
    [1, Number(hasNull), TEXT_OID, rows.length, 1].forEach((field, place) => bytes.writeInt32BE(field, place * 4));
    return { bytes, hasNull };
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
export function encodeCopyText(rows: readonly Tuple[], indexes: readonly number[]): Buffer {
  // Room for every byte to be escaped, and for each NULL's one byte to become three. Unwritten pages are never resident.
  const text = Buffer.allocUnsafe(
    rows.reduce((sum, { start, end }) => sum + 2 * (end - start) + indexes.length + 1, 0),
  );
  const to = viewOf(text);
  let from = to;
  let offset = 0;
  const append = (place: number, column: number, end: number): void => {
    if (place > 0) to.setUint8(offset++, TAB);
    if (from.getUint8(column) === TEXT) {
      offset = copyEscaped(from, column + VALUE_HEADER_BYTES, end, to, offset);
    } else {
      to.setUint8(offset++, BACKSLASH);
      to.setUint8(offset++, LETTER_N);
    }
  };
  for (const row of rows) {
    from = viewOf(row.bytes);
    forColumns(row, indexes, append);
    to.setUint8(offset++, NEWLINE);
  }
  return text.subarray(0, offset);
}
