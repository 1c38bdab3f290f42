/**
 * A row as pgoutput lays it out, left where it arrived. Each column is a marker byte: NULL, UNCHANGED (an out-of-line
 * value that the update did not touch), or TEXT followed by a 32-bit length and the value.
 */
export interface Tuple {
  bytes: Buffer;
  /** The first column's marker. */
  start: number;
  end: number;
  hasUnchanged: boolean;
}

export const NULL = 0x6e;
export const UNCHANGED = 0x75;
export const TEXT = 0x74;

/** From a TEXT column's marker to its value. */
export const VALUE_HEADER_BYTES = 5;

export function valueLength(bytes: Buffer, column: number): number {
  return (
    ((bytes[column + 1] ?? 0) << 24) |
    ((bytes[column + 2] ?? 0) << 16) |
    ((bytes[column + 3] ?? 0) << 8) |
    (bytes[column + 4] ?? 0)
  );
}

export function nextColumn(bytes: Buffer, column: number): number {
  return bytes[column] === TEXT ? column + VALUE_HEADER_BYTES + valueLength(bytes, column) : column + 1;
}

export type RowKey = string | number;

const DIGIT_ZERO = 0x30;
/** More might not be exact as a number. */
const DIGITS_MAX = 15;

/** The value of a column that is the usual spelling of a whole number above zero, and otherwise 0. */
export function positiveInteger(bytes: Buffer, column: number): number {
  const start = column + VALUE_HEADER_BYTES;
  const end = nextColumn(bytes, column);
  if (end - start > DIGITS_MAX || bytes[start] === DIGIT_ZERO) return 0;
  let value = 0;
  for (let place = start; place < end; place++) {
    const digit = (bytes[place] ?? 0) - DIGIT_ZERO;
    if (digit < 0 || digit > 9) return 0;
    value = value * 10 + digit;
  }
  return value;
}

/**
 * The given columns, in ascending order, as a key that is equal exactly when their bytes are. The commonest kind is a
 * number, which costs no allocation.
 */
export function columnsAsKey({ bytes, start }: Tuple, indexes: readonly number[]): RowKey {
  let key = "";
  let column = start;
  let index = 0;
  for (const wanted of indexes) {
    for (; index < wanted; index++) column = nextColumn(bytes, column);
    const number = indexes.length === 1 ? positiveInteger(bytes, column) : 0;
    if (number > 0) return number;
    key += bytes.toString("latin1", column, nextColumn(bytes, column));
  }
  return key;
}

/** Undefined stands for a value that was left unchanged. */
export function textValuesOf({ bytes, start, end }: Tuple): (string | null | undefined)[] {
  const values = [];
  for (let column = start; column < end; column = nextColumn(bytes, column))
    if (bytes[column] === TEXT)
      values.push(bytes.toString("utf8", column + VALUE_HEADER_BYTES, nextColumn(bytes, column)));
    else values.push(bytes[column] === NULL ? null : undefined);
  return values;
}

export function unchangedColumns({ bytes, start, end, hasUnchanged }: Tuple): number[] {
  const indexes: number[] = [];
  if (!hasUnchanged) return indexes;
  for (let column = start, index = 0; column < end; column = nextColumn(bytes, column), index++)
    if (bytes[column] === UNCHANGED) indexes.push(index);
  return indexes;
}

/**
 * Takes the values that `row` left unchanged from an earlier image of it. A NULL there is never taken: an out-of-line
 * value is not NULL, so it only stands for a column that an old key does not carry.
 */
export function fillUnchanged(row: Tuple, earlier: Tuple | null): Tuple {
  if (!row.hasUnchanged || !earlier) return row;
  const parts: Buffer[] = [];
  let hasUnchanged = false;
  for (let column = row.start, old = earlier.start; column < row.end;) {
    const [columnEnd, oldEnd] = [nextColumn(row.bytes, column), nextColumn(earlier.bytes, old)];
    const isUnchanged = row.bytes[column] === UNCHANGED;
    if (isUnchanged && earlier.bytes[old] === TEXT) {
      parts.push(earlier.bytes.subarray(old, oldEnd));
    } else {
      parts.push(row.bytes.subarray(column, columnEnd));
      hasUnchanged ||= isUnchanged;
    }
    [column, old] = [columnEnd, oldEnd];
  }
  const bytes = Buffer.concat(parts);
  return { bytes, start: 0, end: bytes.length, hasUnchanged };
}
