/**
 * Reduces a table's changes to their net effect.
 *
 * With a key, it follows rows and not key values. The upstream sends an old key whenever the key's stored bytes change,
 * even between values that compare equal, so the text of a key names a row from one change to the next. Each row ends as
 * one delete, update or insert; they are right in that order unless a unique value has moved between updated rows, and
 * then the destination refuses them. Without a key a table is a multiset, and only the count of each row image matters.
 */
import { createHash } from "node:crypto";
import { KIB } from "../../domain/limits";
import { TableError } from "../../domain/problem";
import type { RowChange } from "../../pgoutput/messages";
import { PackedRows } from "../../pgoutput/packed-rows";
import {
  columnsAsKey,
  fillUnchanged,
  nextColumn,
  positiveInteger,
  type RowKey,
  unchangedColumns,
  type Tuple,
} from "../../pgoutput/tuple";

export interface RowUpdate {
  /** Holds the key under which the destination has the row. */
  stored: Tuple;
  row: Tuple;
  movesKey: boolean;
}

export interface KeyedEffect {
  deletes: Tuple[];
  updates: RowUpdate[];
  inserts: Tuple[];
}

export interface KeylessEffect {
  deletes: { row: Tuple; count: number }[];
  inserts: Tuple[];
}

const IMAGE_BYTES_MAX = 8 * KIB;

function incompleteChange(what: string): TableError {
  return new TableError({
    code: "incomplete_change",
    message: `The upstream sent ${what}.`,
    hint: "Refresh the table. To keep it from happening again, give it, and each of its partitions, REPLICA IDENTITY FULL.",
  });
}

/** A row filter turns an update into an insert, and that leaves untouched out-of-line values out. */
export function insertedRow(change: RowChange): Tuple {
  if (!change.after || change.after.hasUnchanged) throw incompleteChange("a new row without all of its values");
  return change.after;
}

/** One change as the row that it finds and the row that it leaves. */
export function stepOf(change: RowChange): { found: Tuple | null; left: Tuple | null } {
  if (change.kind === "insert") return { found: null, left: insertedRow(change) };
  // Minor versions from before 2022 do not log an unchanged key that is stored out of line.
  if (
    !change.before &&
    change.after?.hasUnchanged &&
    unchangedColumns(change.after).some((at) => change.relation.columns[at]?.isKey)
  )
    throw incompleteChange("an update without its key");
  return { found: change.before ?? change.after, left: change.after && fillUnchanged(change.after, change.before) };
}

/** For numbers and for values of one length, such as UUIDs, this is the order of the key's index. */
function inKeyOrder(keys: readonly RowKey[]): RowKey[] {
  const numbers = new Float64Array(keys.filter((key) => typeof key === "number")).sort();
  return [...numbers, ...keys.filter((key) => typeof key === "string").sort()];
}

type LiveRow = RowUpdate | (Omit<RowUpdate, "stored"> & { stored: null });

/**
 * Null where two rows meet under one key, as when a publication leaves deletes out: only the true order settles that.
 * `maySort` lets updates that move no key come in its order, in which the destination finds their rows a fifth faster.
 */
export function compactKeyed(
  changes: Iterable<RowChange>,
  keyIndexes: readonly number[],
  maySort = false,
): KeyedEffect | null {
  const live = new Map<RowKey, LiveRow>();
  const effect: KeyedEffect = { deletes: [], updates: [], inserts: [] };

  for (const change of changes) {
    const { found, left } = stepOf(change);
    const foundKey = found && columnsAsKey(found, keyIndexes);
    const known = foundKey === null ? undefined : live.get(foundKey);
    const stored = known ? known.stored : found;
    if (!left) {
      if (foundKey !== null) live.delete(foundKey);
      if (stored) effect.deletes.push(stored);
      continue;
    }
    const row = fillUnchanged(left, known?.row ?? null);
    const key = foundKey !== null && !change.before ? foundKey : columnsAsKey(row, keyIndexes);
    if (key !== foundKey) {
      if (live.has(key)) return null;
      if (foundKey !== null) live.delete(foundKey);
    }
    if (known && key === foundKey) known.row = row;
    else live.set(key, { stored, row, movesKey: key !== foundKey });
  }

  const sortable: RowKey[] = [];
  live.forEach((entry, key) => {
    if (!entry.stored) effect.inserts.push(entry.row);
    else if (maySort && !entry.movesKey) sortable.push(key);
    else effect.updates.push(entry);
  });
  for (const key of inKeyOrder(sortable)) effect.updates.push(live.get(key) as RowUpdate);
  return effect;
}

/** A key and a row's place share the 53 bits that a number holds exactly. */
const EXACT_MAX = 2 ** 53;

/**
 * What `compactKeyed` gives for whole rows that keep their key, with no object for any: the last row of each key, in the
 * key's order. Null unless each key is a whole number that is small enough.
 */
export function lastOfEachNumber(rows: PackedRows, keyIndex: number): PackedRows | null {
  const places = 2 ** Math.ceil(Math.log2(rows.length + 1));
  const order = new Float64Array(rows.length);
  for (let row = 0; row < rows.length; row++) {
    const bytes = rows.bytesAt(row);
    let column = rows.startAt(row);
    for (let index = 0; index < keyIndex; index++) column = nextColumn(bytes, column);
    const key = positiveInteger(bytes, column);
    if (key === 0 || key >= EXACT_MAX / places) return null;
    order[row] = key * places + row;
  }
  order.sort();
  const last = new PackedRows(rows.buffers, rows.length);
  for (let at = 0; at < order.length; at++) {
    const key = Math.floor((order[at] ?? 0) / places);
    if (at + 1 < order.length && Math.floor((order[at + 1] ?? 0) / places) === key) continue;
    const row = (order[at] ?? 0) - key * places;
    last.push(rows.bufferAt(row), rows.startAt(row), rows.endAt(row));
  }
  return last;
}

function imageOf({ bytes, start, end }: Tuple): string {
  // No row starts with "#", so a digest is never taken for one.
  if (end - start <= IMAGE_BYTES_MAX) return bytes.toString("latin1", start, end);
  return `#${createHash("sha256").update(bytes.subarray(start, end)).digest("base64")}`;
}

export function compactKeyless(changes: Iterable<RowChange>): KeylessEffect {
  const net = new Map<string, { row: Tuple; count: number }>();
  const add = (row: Tuple, count: number): void => {
    if (row.hasUnchanged) throw incompleteChange("a row without all of its values, for a table with no key");
    const image = imageOf(row);
    const entry = net.get(image);
    if (entry) entry.count += count;
    else net.set(image, { row, count });
  };
  for (const change of changes) {
    if (change.kind !== "insert" && !(change.before && change.relation.identityFull))
      throw incompleteChange("an update or delete that does not identify its row");
    const { found, left } = stepOf(change);
    if (found) add(found, -1);
    if (left) add(left, 1);
  }

  const effect: KeylessEffect = { deletes: [], inserts: [] };
  for (const { row, count } of net.values()) {
    if (count < 0) effect.deletes.push({ row, count: -count });
    for (let copies = 0; copies < count; copies++) effect.inserts.push(row);
  }
  return effect;
}
