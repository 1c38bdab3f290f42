import type { Change, Relation } from "./messages";
import { TEXT, VALUE_HEADER_BYTES, nextColumn, type Tuple } from "./tuple";

/** A row's key as the upstream prints it, with one character for each byte. */
export type Key = string[];

/** Null unless the relation's changes name their old rows by these columns. */
function placesOf({ columns, identityFull }: Relation, keyColumns: readonly string[]): number[] | null {
  const places = keyColumns.map((key) => columns.findIndex(({ name }) => name === key));
  return places.every((place) => place >= 0 && (identityFull || columns[place]?.isKey)) ? places : null;
}

/** A value that the row leaves unchanged is taken from its `earlier` key. */
function keyOf({ bytes, start }: Tuple, places: readonly number[], earlier: Key | null): Key | null {
  const values = places.map((place, part) => {
    let column = start;
    for (let index = 0; index < place; index++) column = nextColumn(bytes, column);
    return bytes[column] === TEXT
      ? bytes.toString("latin1", column + VALUE_HEADER_BYTES, nextColumn(bytes, column))
      : earlier?.[part];
  });
  return values.every((value) => value !== undefined) ? values : null;
}

/** Old keys and new, or null if a change does not name its row. A truncation has none: it shows in the table's file. */
export function touchedKeys(changes: readonly Change[], keyColumns: readonly string[]): Key[] | null {
  const keys: Key[] = [];
  let known: { relation: Relation; places: number[] | null } | undefined;
  for (const change of changes) {
    if (change.kind === "truncate") continue;
    const { relation, before, after } = change;
    if (known?.relation !== relation) known = { relation, places: placesOf(relation, keyColumns) };
    if (!known.places) return null;
    const old = before && keyOf(before, known.places, null);
    const present = after && keyOf(after, known.places, old);
    if ((before && !old) || (after && !present)) return null;
    if (old) keys.push(old);
    if (present) keys.push(present);
  }
  return keys;
}
