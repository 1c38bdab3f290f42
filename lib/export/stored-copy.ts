/**
 * A first copy or a refresh whose rows outlast its task. They lie in a scratch table: the hidden one, or staging.
 *
 * A row that nobody touches keeps its page until the table is rewritten. So ranges of pages may be read under any number
 * of snapshots, while the stream notes the key of each row that is touched. Once every page has been read, the copy is
 * right but for those keys. Each is then deleted from it and read again, under a snapshot that holds its change. The copy
 * is whole when that has been done for every change below one snapshot's position, from which on its changes are parked.
 * One that is read under a single snapshot is whole at once.
 */
import { keepsOutTheSame } from "../rules/restriction";
import { rowAffectingChanges } from "../schema/diff/compare";
import { mapKey } from "./mapping";
import type { Baseline, StoredCopy } from "./record";

/** A temporal key's index finds no single key, and has no order. */
export function hasTemporalKey({ definition }: Baseline): boolean {
  return definition.indexes.some(({ clause }) => clause.includes(" WITHOUT OVERLAPS)"));
}

/** Whether its copy may leave a snapshot before it is whole: each change must name its row. */
export function isResumable(baseline: Baseline, keepsRows: boolean): boolean {
  const { shape, mapping, appendOnly, definition } = baseline;
  const isGenerated = definition.columns.some(
    ({ name, generated }) => generated !== "no" && shape.keyColumns.includes(name),
  );
  const hasKey = mapKey(mapping, shape.keyColumns).length > 0 && !isGenerated && !hasTemporalKey(baseline);
  return hasKey && !appendOnly && !keepsRows && shape.leaves === null;
}

/** Why a copy's rows are of no use for the table as it is now, in sentences. Null if they are. */
export function whyNotKept(copy: StoredCopy, now: Baseline, layout: string): string | null {
  const then = copy.baseline;
  const changes = rowAffectingChanges(then.shape, now.shape);
  if (changes.length > 0) return changes.join(" ");
  if (then.shape.relfilenode !== now.shape.relfilenode) return "The table was truncated or rewritten.";
  if (!keepsOutTheSame(then.restriction, now.restriction)) return "The table's rule has changed.";
  if (then.membership !== now.membership) return "The table is published differently, so changes may be missing.";
  if (then.appendOnly) return "The table is append-only, so its rows may have changed unseen.";
  const isRedefined = copy.isWhole && JSON.stringify(then.destination) !== JSON.stringify(now.destination);
  return isRedefined || copy.layout !== layout ? "The table's definition has changed." : null;
}
