/**
 * The stream carries an enum value as the name that its label had at the time, and a label may be renamed unseen.
 *
 * A label of the baseline whose catalog row is untouched has kept its name, and so has one that stands as its type was
 * created; any other change to the baseline's labels already calls for a refresh. That leaves the labels added since. A
 * former name of one is either a name that the destination refuses, or the present name of another such label. So rows can
 * be wrong only where two or more were added, and then only rows that hold one of them.
 */
import type { Connection } from "../../postgres/connection";
import { ownRowsOf } from "../../postgres/own-rows";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";
import type { TableDefinition } from "../read/definition-types";
import { findObjects } from "../read/find-objects";
import type { ColumnShape, TableShape, TargetTable, TypeShape } from "../read/types";

export interface DoubtfulLabels {
  type: TypeShape;
  labels: string[];
  /** Those whose values may hold them. */
  columns: ColumnShape[];
}

/** The labels that may have had each other's names since `from`. */
export function doubtfulLabels(from: TableShape, to: TableShape): DoubtfulLabels[] {
  const known = new Set(from.types.flatMap(({ labels }) => labels.map(({ oid }) => oid)));
  return to.types.flatMap((type) => {
    const labels = type.labels
      .filter(({ oid, isOriginal }) => !known.has(oid) && !isOriginal)
      .map(({ label }) => label);
    const columns = to.columns.filter(({ attnum }) => type.heldBy.includes(attnum));
    return labels.length > 1 ? { type, labels, columns } : [];
  });
}

function holdsSql({ type, labels }: DoubtfulLabels, { name, typeOid }: ColumnShape): string {
  const [value, names] = [`${quoteIdentifier(name)}::text COLLATE "C"`, `ARRAY[${labels.map(quoteLiteral).join()}]`];
  if (typeOid === type.oid) return `${value} = ANY (${names})`;
  // Each array or row around a label escapes it once more.
  const unescaped = (text: string): string => `translate(${text}, '"\\', '')`;
  return `EXISTS (SELECT FROM unnest(${names}) doubtful (_tidemark_label)
    WHERE strpos(${unescaped(value)}, ${unescaped("_tidemark_label")}) > 0)`;
}

/** Names an enum whose doubtful labels the table's rows may hold. It reads the table only if there are such labels. */
export async function findDoubtfulRows(
  destination: Connection,
  target: TargetTable,
  doubts: readonly DoubtfulLabels[],
): Promise<string | undefined> {
  for (const doubt of doubts) {
    const copied = doubt.columns.filter(({ name }) => target.columns.some((column) => column.name === name));
    const condition = ["false", ...copied.map((column) => holdsSql(doubt, column))].join(" OR ");
    if (await destination.execute(`SELECT FROM ${ownRowsOf(target)} WHERE ${condition} LIMIT 1`))
      return doubt.type.name;
  }
  return undefined;
}

/** Names an enum that grew, and of which the destination would take a name that the upstream no longer has. */
export async function findStrayLabel(
  destination: Connection,
  from: TableShape,
  to: TableDefinition,
): Promise<string | undefined> {
  const grown = to.prerequisites.filter(
    ({ oid, labels }) => labels && labels.length !== from.types.find((type) => type.oid === oid)?.labels.length,
  );
  const found = await findObjects(destination, grown);
  return grown.find((type) =>
    found.get(type)?.labels?.some(({ label }) => !type.labels?.some((own) => own.label === label)),
  )?.description;
}
