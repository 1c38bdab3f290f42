/** Where a replicated table stands. `lifecycle.ts` says how it gets there. */
import type { Lsn } from "../domain/lsn";
import type { Problem } from "../domain/problem";
import type { QualifiedName } from "../postgres/quote";

/** Why a table's parked changes cannot bring it up to date, so that only a refresh can. */
export interface Gap {
  /**
   * `missed`: the stream did not carry all that happened. `overflow`: its parked changes passed their bound.
   * `own_step`: Tidemark made a new slot, or changed its replica identity. `loop`: its rows would come back.
   */
  cause: "missed" | "overflow" | "own_step" | "loop";
  problem: Problem;
}

/** One table's change of schema. The page shows it, an approval names it, and the task runs no other statement. */
export interface Plan {
  /** Its present name upstream. */
  table: string;
  /** In sentences. */
  changes: string[];
  ddl: string[];
  /** Completes "The table is refreshed because ...". Null for a change in place. */
  refreshReason: string | null;
  /** Of the upstream's table that it leads to, as a look at the catalog tells it. */
  shapeKey: string;
  /** Of all that it rests on: that shape, the objects that the table needs, and the destination's own columns. */
  key: string;
}

/** Its rows reflect every commit below `offset`. Before its first copy, that is where the slot stood when it was added. */
interface At {
  offset: Lsn;
}

/** `merge`: its copy found rows in the destination, and the user chose to merge. */
type FirstRows = "copy" | "merge";

interface NeedsRefresh extends At {
  name: "needs_refresh";
  gap: Gap;
  /** What a refresh may run unasked under `schema_changes: "hold"`. */
  plan: Plan | null;
  /** Why the last refresh did not finish. */
  failure: Problem | null;
}

/** A copy under way is a task and no state. What it has done is in the record, beside any state. */
export type UncopiedState =
  | (At & { name: "pending"; needs: FirstRows })
  | (At & { name: "failed"; needs: FirstRows; problem: Problem })
  | NeedsRefresh;

export type CopiedState =
  /** Tables of one `group` join the stream together. */
  | (At & { name: "catching_up"; group: string | null })
  | { name: "streaming" }
  | (At & { name: "held"; problem: Problem })
  /** `plan` is used again if it still fits, and runs only if it is approved. */
  | (At & { name: "changing_schema"; gap: Gap | null; notice: string; plan: Plan | null; failure: Problem | null })
  | (At & { name: "awaiting_approval"; gap: Gap | null; plan: Plan; approvalId: string })
  | NeedsRefresh
  /** The upstream dropped it below `goneAt`. */
  | (At & { name: "dropping"; gap: Gap | null; goneAt: Lsn })
  /** With `keepsPlaceFor`, its parent still shows its rows, until the table that has this name upstream is whole. */
  | (At & { name: "dropped"; keepsPlaceFor?: QualifiedName });

export type ExportState = UncopiedState | CopiedState;

export function gapOf(state: ExportState): Gap | null {
  return "gap" in state ? state.gap : null;
}

export function planOf(state: ExportState): Plan | null {
  return "plan" in state ? state.plan : null;
}

/**
 * An export's `offset_committed`, at a worker's start and ever after. It depends on nothing but what is stored for that
 * export and the stored stream position: not on other exports, which may be far behind, and not on the slot's present
 * position, which trails what was reported and moves back when the upstream crashes.
 */
export function offsetOf(state: ExportState, streamPosition: Lsn): Lsn {
  return state.name === "streaming" ? streamPosition : state.offset;
}
