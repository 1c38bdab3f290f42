/** Rewrites changes that were made under an earlier shape of their table as if they had been made under a later one. */
import { TableError } from "../../../domain/problem";
import type { Change, Relation, RelationColumn } from "../../../pgoutput/messages";
import { encodeColumn } from "../../../pgoutput/rewrite";
import { UNCHANGED, nextColumn, type Tuple } from "../../../pgoutput/tuple";
import { columnAt, columnsOnlyIn, hasSameColumns, type Fills } from "../../../schema/diff/in-place";
import type { ColumnShape, TableShape } from "../../../schema/read/types";
import { schemaChanged } from "../../common/errors";

interface Layout {
  relation: Relation;
  /** For each column, its place in the streamed row, or the bytes that stand in for it. */
  sources: (number | Buffer)[];
}

const unplaceable = (): TableError =>
  new TableError(schemaChanged(["Rows were written while the table had columns that cannot be told apart."]));

/**
 * The place of each column that stayed, in a row that still has `surplus` of the `dropped` ones. Null where that depends
 * on which of them it has.
 */
function placesAmongDropped(kept: ColumnShape[], dropped: ColumnShape[], surplus: number): number[] | null {
  const places = kept.map(({ attnum }, place) => {
    const before = dropped.filter((column) => column.attnum < attnum).length;
    const [least, most] = [Math.max(0, surplus - (dropped.length - before)), Math.min(surplus, before)];
    return least === most ? place + least : -1;
  });
  return surplus < 0 || surplus > dropped.length || places.includes(-1) ? null : places;
}

function layOut(relation: Relation, from: TableShape, to: TableShape, fills: Fills): Layout {
  // Generated columns are the same in both shapes, and are sent or not by version and publication.
  const generated = new Set(to.columns.filter((column) => column.generated !== "no").map(({ name }) => name));
  const sent = relation.columns.filter(({ name }) => !generated.has(name));
  const plain = to.columns.filter(({ name }) => !generated.has(name));
  const [added, dropped] = [columnsOnlyIn(to, from), columnsOnlyIn(from, to)];
  const present = plain.slice(0, Math.max(sent.length, plain.length - added.length));
  const places = placesAmongDropped(present, dropped, sent.length - present.length);
  if (!places) throw unplaceable();

  const columns = to.columns.flatMap((column): [RelationColumn, number | Buffer][] => {
    const { name, typeOid, typeModifier, attnum } = column;
    const streamed = generated.has(name)
      ? relation.columns.find((other) => other.name === name)
      : sent[places[present.indexOf(column)] ?? -1];
    if (!streamed && generated.has(name)) return [];
    if (!streamed)
      return [[{ name, typeOid, typeModifier, isKey: relation.identityFull }, encodeColumn(fills.get(name))]];
    if (streamed.typeOid !== typeOid && streamed.typeOid !== columnAt(from.columns, attnum)?.typeOid)
      throw unplaceable();
    return [[{ name, typeOid, typeModifier, isKey: streamed.isKey }, relation.columns.indexOf(streamed)]];
  });
  // Without a column of its key, the change would find the wrong rows.
  const losesKey = relation.columns.some(
    ({ isKey }, place) => isKey && !columns.some(([, source]) => source === place),
  );
  if (losesKey && !relation.identityFull) throw unplaceable();
  return {
    relation: { ...relation, columns: columns.map(([column]) => column) },
    sources: columns.map(([, source]) => source),
  };
}

function convertTuple(tuple: Tuple, { sources }: Layout): Tuple {
  const values: Buffer[] = [];
  for (let at = tuple.start; at < tuple.end; at = nextColumn(tuple.bytes, at))
    values.push(tuple.bytes.subarray(at, nextColumn(tuple.bytes, at)));
  const parts = sources.flatMap((source) => (typeof source === "number" ? (values[source] ?? []) : source));
  const bytes = Buffer.concat(parts);
  return { bytes, start: 0, end: bytes.length, hasUnchanged: parts.some(([marker]) => marker === UNCHANGED) };
}

/** For two shapes between which `obstacleToInPlace` found nothing. */
export function changeConverter(from: TableShape, to: TableShape, fills: Fills): (change: Change) => Change {
  if (hasSameColumns(from, to)) return (change) => change;
  const layouts = new WeakMap<Relation, Layout>();
  return (change) => {
    const layout = layouts.get(change.relation) ?? layOut(change.relation, from, to, fills);
    layouts.set(change.relation, layout);
    const { relation } = layout;
    if (change.kind === "truncate") return { ...change, relation };
    const { before, after } = change;
    return {
      ...change,
      relation,
      before: before && convertTuple(before, layout),
      after: after && convertTuple(after, layout),
    };
  };
}
