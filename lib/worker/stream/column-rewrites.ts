/**
 * Says what becomes of each column of a streamed row. No I/O.
 *
 * A restriction goes by attnums, and the stream gives only names, as they were at some time between the making of the
 * restriction and now. While columns have only been added, or only been dropped, their number says which ones a row has. Their
 * names must bear that out.
 */
import type { Relation } from "../../pgoutput/messages";
import { encodeColumn, type ColumnRewrite } from "../../pgoutput/rewrite";
import { HASH_CHARS, hasherFor } from "../../rules/mask";
import { isHash, type TreatedColumn } from "../../rules/restriction";

/** `text` and `varchar`, whose values hash alike. */
const TEXT_TYPE_OIDS = [25, 1043];
/** A uuid's dashes, or a bytea's prefix. */
const PUNCTUATION_CHARS_MAX = 4;
const BLANK: ColumnRewrite = { constant: encodeColumn(undefined) };

interface Layout<Column> {
  columns: readonly Column[];
  columnSlots: number;
}

type Known = Layout<TreatedColumn>;
type Present = Layout<Pick<TreatedColumn, "attnum" | "name">>;

/** For each streamed column the known one that it is, if any. Null where that is in doubt. */
function place({ columns }: Relation, known: Known, present: Present): (TreatedColumn | undefined)[] | null {
  const now = new Map(present.columns.map(({ attnum, name }) => [attnum, name]));
  const isCalled = (column: TreatedColumn, name: string): boolean =>
    column.name === name || now.get(column.attnum) === name;
  // Generated columns are sent or not by version and publication.
  const optional = columns.map(({ name }) => known.columns.find((one) => !one.isStreamed && isCalled(one, name)));
  const count = optional.filter((one) => !one).length;

  const all = known.columns.filter(({ isStreamed }) => isStreamed);
  const lasting = all.filter(({ attnum }) => now.has(attnum));
  const hasGrown = present.columnSlots > known.columnSlots;
  const hasShrunk = lasting.length < all.length;
  const isOneOfThem = hasShrunk ? !hasGrown && [all.length, lasting.length].includes(count) : count >= all.length;
  if (!isOneOfThem) return null;
  const inOrder = (count < all.length ? lasting : all).values();
  const placed = optional.map((one) => one ?? inOrder.next().value);
  return columns.every(({ name }, at) => !placed[at] || isCalled(placed[at], name)) ? placed : null;
}

/** Null where the row cannot be masked for sure, and so must not arrive. */
export function planRewrites(
  relation: Relation,
  known: Known,
  present: Present,
  maskKey: string,
): ColumnRewrite[] | null {
  const placed = place(relation, known, present);
  if (!placed) return null;
  const rewrites: ColumnRewrite[] = [];
  for (const [at, { typeOid }] of relation.columns.entries()) {
    const column = placed[at];
    const treatment = column?.treatment;
    if (treatment && isHash(treatment)) {
      if (typeOid !== column.typeOid && ![typeOid, column.typeOid].every((oid) => TEXT_TYPE_OIDS.includes(oid)))
        return null;
      rewrites.push({
        map: hasherFor(treatment, maskKey),
        charsMax: HASH_CHARS[treatment.kind] + PUNCTUATION_CHARS_MAX,
      });
    } else if (treatment?.kind === "value") rewrites.push({ constant: encodeColumn(treatment.text) });
    else rewrites.push(treatment?.kind === "copy" ? null : BLANK);
  }
  return rewrites;
}
