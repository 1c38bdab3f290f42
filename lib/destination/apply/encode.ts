/** Turns the stream's rows into what the destination reads, byte by byte: no value ever becomes a string. */
import { TEXT, VALUE_HEADER_BYTES, nextColumn, valueLength, type Tuple } from "../../pgoutput/tuple";

const TEXT_OID = 25;
const ARRAY_HEADER_BYTES = 20;
/** Below this a loop beats the call into native code. */
const SHORT_VALUE_BYTES = 48;

export interface TextArray {
  /** A `text[]` in binary format, whose elements need no escaping. */
  bytes: Buffer;
  hasNull: boolean;
}

/** One array for each of the given columns, which must be in ascending order. */
export function encodeTextArrays(rows: readonly Tuple[], indexes: readonly number[]): TextArray[] {
  const cursors = Int32Array.from(rows, ({ start }) => start);
  let reached = 0;
  return indexes.map((index) => {
    let size = ARRAY_HEADER_BYTES;
    rows.forEach(({ bytes }, row) => {
      let column = cursors[row] ?? 0;
      for (let passed = reached; passed < index; passed++) column = nextColumn(bytes, column);
      cursors[row] = column;
      size += bytes[column] === TEXT ? 4 + valueLength(bytes, column) : 4;
    });
    reached = index;

    const array = Buffer.allocUnsafe(size);
    let offset = ARRAY_HEADER_BYTES;
    let nulls = 0;
    rows.forEach(({ bytes }, row) => {
      const column = cursors[row] ?? 0;
      if (bytes[column] !== TEXT) {
        nulls++;
        offset = array.writeInt32BE(-1, offset);
        return;
      }
      // An element is laid out as in the stream: its length, then its bytes.
      const end = nextColumn(bytes, column);
      if (end - column > SHORT_VALUE_BYTES) offset += bytes.copy(array, offset, column + 1, end);
      else for (let from = column + 1; from < end; from++) array[offset++] = bytes[from] ?? 0;
    });
    [1, Number(nulls > 0), TEXT_OID, rows.length, 1].forEach((field, place) => array.writeInt32BE(field, place * 4));
    return { bytes: array, hasNull: nulls > 0 };
  });
}

const [TAB, NEWLINE, RETURN, BACKSLASH, LETTER_N] = [0x09, 0x0a, 0x0d, 0x5c, 0x4e];
const ESCAPES = Object.assign(new Uint8Array(256), {
  [TAB]: 0x74,
  [NEWLINE]: 0x6e,
  [RETURN]: 0x72,
  [BACKSLASH]: BACKSLASH,
});

/** The input of a text COPY of the given columns, which must be in ascending order. */
export function encodeCopyText(rows: readonly Tuple[], indexes: readonly number[]): Buffer {
  // Room for every byte to be escaped. Pages that are never written are never resident.
  const text = Buffer.allocUnsafe(rows.reduce((sum, { start, end }) => sum + 3 * (end - start) + 1, 0));
  let offset = 0;
  for (const { bytes, start } of rows) {
    let column = start;
    let reached = 0;
    for (const index of indexes) {
      for (; reached < index; reached++) column = nextColumn(bytes, column);
      if (bytes[column] === TEXT) {
        const end = nextColumn(bytes, column);
        for (let from = column + VALUE_HEADER_BYTES; from < end; from++) {
          const byte = bytes[from] ?? 0;
          const escape = ESCAPES[byte] ?? 0;
          if (escape !== 0) text[offset++] = BACKSLASH;
          text[offset++] = escape === 0 ? byte : escape;
        }
      } else {
        text[offset++] = BACKSLASH;
        text[offset++] = LETTER_N;
      }
      text[offset++] = TAB;
    }
    if (indexes.length > 0) offset--;
    text[offset++] = NEWLINE;
  }
  return text.subarray(0, offset);
}
