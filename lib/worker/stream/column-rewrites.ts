/**
 * Says what becomes of each column of a streamed row. No I/O.
 *
 * A restriction goes by attnums, and the stream gives only names, as they were at some time between the making of the
 * restriction and now. So a name counts only where both ends agree on it, and the names' order agrees with the attnums'.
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

type Named = Pick<TreatedColumn, "attnum" | "name">;

/** For each streamed column its attnum, or Infinity for one that has come and gone. Null where that is in doubt. */
function attnumsOf({ columns }: Relation, known: readonly TreatedColumn[], present: readonly Named[]): number[] | null {
  const candidates = columns.map(({ name }) =>
    [...known, ...present].flatMap((one) => (one.name === name ? one.attnum : [])),
  );
  const attnums = candidates.map(([attnum = Infinity]) => attnum);
  const isLasting = ({ attnum, isStreamed }: TreatedColumn): boolean =>
    isStreamed && present.some((one) => one.attnum === attnum);
  const isSound =
    candidates.every((some) => new Set(some).size <= 1) &&
    attnums.every((attnum, at) => attnum === Infinity || attnum > (attnums[at - 1] ?? 0)) &&
    known.filter(isLasting).every(({ attnum }) => attnums.includes(attnum));
  return isSound ? attnums : null;
}

/** Null where the row cannot be masked for sure, and so must not arrive. */
export function planRewrites(
  relation: Relation,
  known: readonly TreatedColumn[],
  present: readonly Named[],
  maskKey: string,
): ColumnRewrite[] | null {
  const attnums = attnumsOf(relation, known, present);
  if (!attnums) return null;
  const rewrites: ColumnRewrite[] = [];
  for (const [at, { typeOid }] of relation.columns.entries()) {
    const column = known.find(({ attnum }) => attnum === attnums[at]);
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
