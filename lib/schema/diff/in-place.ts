/**
 * Decides whether a table's copied rows can be carried from one shape to another without reading them again.
 *
 * Only the two ends are known, and any DDL may lie between. But whatever changes stored values gives the table a new
 * file, and whatever adds a column takes a new slot, so the ends prove enough. While columns are only added, or only
 * dropped, their number also says which of them a streamed row holds, under whatever names it had at the time.
 */
import { isDeepStrictEqual } from "node:util";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier } from "../../postgres/quote";
import type { TableDefinition } from "../read/definition-types";
import type { ColumnShape, TableShape } from "../read/types";
import { rowAffectingChanges } from "./compare";
import { holds } from "./compatibility";
import { doubtfulLabels } from "./enum-labels";

export interface Described {
  shape: TableShape;
  definition: TableDefinition;
  /** Where a rule leaves columns out of the definition, their places are still in the stream. */
  restriction?: { columns: readonly { name: string; isStreamed: boolean }[] | null };
}

/** The names of the columns that each change has, besides generated ones. */
export function streamedColumns({ definition, restriction }: Described): string[] {
  const plain = definition.columns.filter(({ generated }) => generated === "no");
  return (restriction?.columns?.filter(({ isStreamed }) => isStreamed) ?? plain).map(({ name }) => name);
}

/** By column name, as text: what the rows that are older than a column hold in it. Those that hold NULL are absent. */
export type Fills = ReadonlyMap<string, string>;

export async function readFills(connection: Connection, oid: number): Promise<Fills> {
  const rows = await connection.rows<{ name: string; value: string }>(
    `SELECT attname AS name, array_to_string(attmissingval, '') AS value FROM pg_attribute
     WHERE attrelid = $1 AND atthasmissing AND NOT attisdropped`,
    [oid],
  );
  return new Map(rows.map(({ name, value }) => [name, value]));
}

export function columnAt<Column extends { attnum: number }>(
  columns: readonly Column[],
  attnum: number,
): Column | undefined {
  return columns.find((column) => column.attnum === attnum);
}

export function columnsOnlyIn(shape: TableShape, other: TableShape): ColumnShape[] {
  return shape.columns.filter(({ attnum }) => !columnAt(other.columns, attnum));
}

function outlineOf(columns: readonly ColumnShape[]): unknown[] {
  return columns.map(({ attnum, name, typeOid, typeModifier }) => [attnum, name, typeOid, typeModifier]);
}

export function hasSameColumns(a: TableShape, b: TableShape): boolean {
  return isDeepStrictEqual(outlineOf(a.columns), outlineOf(b.columns));
}

function columnObstacle(from: Described, to: Described): string | null {
  const [added, dropped] = [columnsOnlyIn(to.shape, from.shape), columnsOnlyIn(from.shape, to.shape)];
  const newSlots = to.shape.columnSlots - from.shape.columnSlots;
  const hasNewFile = from.shape.relfilenode !== to.shape.relfilenode;
  const generated = ({ shape }: Described): unknown[] => outlineOf(shape.columns.filter((c) => c.generated !== "no"));
  if (to.shape.leaves) return "its partitions are published as one table";
  const isWhole = (one: Described): boolean =>
    one.restriction?.columns
      ? one.shape.columns.length === streamedColumns(one).length + generated(one).length
      : one.shape.columns.length === one.definition.columns.length;
  if (!isWhole(from) || !isWhole(to)) return "only some of its columns are published";
  if (!isDeepStrictEqual(generated(from), generated(to))) return "a generated column changed";
  if (newSlots !== added.length || (newSlots > 0 && dropped.length > 0)) return "columns were both added and dropped";
  if (hasNewFile && added.length > 0) return "it was rewritten, so the new column's values are unknown";

  const retyped = to.shape.columns.find(({ attnum, typeOid, typeModifier }) => {
    const old = columnAt(from.shape.columns, attnum);
    if (!old || (old.typeOid === typeOid && old.typeModifier === typeModifier)) return false;
    const [before, after] = [from, to].map(({ definition }) => columnAt(definition.columns, attnum)?.type);
    return hasNewFile || !before || !after || !holds(after, before);
  });
  return retyped ? `the values of column ${quoteIdentifier(retyped.name)} may have changed with its type` : null;
}

/** Completes "The table is refreshed because ...". Null where the change can be made in place. */
export function obstacleToInPlace(from: Described, to: Described): string | null {
  const obstacle = hasSameColumns(from.shape, to.shape) ? null : columnObstacle(from, to);
  if (obstacle) return obstacle;
  // Under a wrong key one row takes another's place, and leaves no trace to look for.
  const doubt = doubtfulLabels(from.shape, to.shape).find(({ columns }) =>
    columns.some(({ name }) => to.shape.keyColumns.includes(name)),
  );
  if (doubt) return `the labels added to type ${doubt.type.name}, which is in its key, may have had each other's names`;
  // What remains once everything that can be followed in place is taken as done.
  const { schema, name, attachment } = to.shape;
  const newName = (old: string): string => {
    const attnum = from.shape.columns.find((column) => column.name === old)?.attnum ?? 0;
    return columnAt(to.shape.columns, attnum)?.name ?? "";
  };
  const columns = to.shape.columns.map((column) => {
    const old = columnAt(from.shape.columns, column.attnum) ?? column;
    return { ...old, name: column.name, typeOid: column.typeOid, typeModifier: column.typeModifier };
  });
  const followed = { ...from.shape, schema, name, attachment, columns, keyColumns: from.shape.keyColumns.map(newName) };
  return rowAffectingChanges(followed, to.shape).length > 0
    ? "its stored rows, or how the stream identifies them, may differ"
    : null;
}
