import type { LastVerified, Verdict } from "../../domain/views/dashboard-view";
import { readComparisons, readEventsWithCodes, type Comparison } from "../sources/dashboard";
import type { Database } from "../store";

/** By table. A difference that a refresh has since written over is no longer one to act on. */
export async function readVerdicts(
  db: Database,
  sourceId: string,
  only?: readonly string[] | "differing",
): Promise<Map<string, LastVerified>> {
  const comparisons = await readComparisons(db, sourceId, only);
  const refreshes = comparisons.every(({ isEqual }) => isEqual)
    ? []
    : await readEventsWithCodes(db, sourceId, ["table_refreshed"]);
  const refreshedAt = new Map(refreshes.map(({ at, event }) => [event.table, at]));
  return new Map(
    comparisons.map((comparison) => [
      comparison.table,
      { at: comparison.at.toISOString(), verdict: verdictOf(comparison, refreshedAt.get(comparison.table)) },
    ]),
  );
}

function verdictOf({ at, isEqual, isCompared, isAppendOnly }: Comparison, refreshedAt: Date | undefined): Verdict {
  if (isEqual) return "equal";
  if (!isCompared) return "not_compared";
  if (refreshedAt && refreshedAt > at) return "refreshed_since";
  return isAppendOnly ? "differs_append_only" : "differs";
}
