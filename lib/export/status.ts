/** What follows from a table's state: for the stream, for the scheduler, and for those who look at it. */
import type { Problem } from "../domain/problem";
import type { ExportStatus } from "../domain/source/report";
import type { ExportRecord } from "./record";
import { gapOf } from "./states";

export function statusOf({ state, baseline }: ExportRecord): Exclude<ExportStatus, "snapshotting"> {
  switch (state.name) {
    case "changing_schema":
      return state.failure ? "held" : "catching_up";
    case "awaiting_approval":
      return "held";
    case "needs_refresh":
      return baseline ? "held" : "failed";
    case "dropping":
      return "catching_up";
    default:
      return state.name;
  }
}

function schemaChanged(message: string, hint = "Tidemark is following the change."): Problem {
  return { code: "schema_changed", message, hint };
}

export function problemOf({ state }: ExportRecord): Problem | null {
  switch (state.name) {
    case "failed":
    case "held":
      return state.problem;
    case "changing_schema":
      return state.failure ?? schemaChanged(state.notice);
    case "awaiting_approval":
      return schemaChanged(
        state.plan.changes.join(" ") || "The table changes together with a relative.",
        `Review the DDL and approve it. ${state.gap ? "The table is then refreshed." : "The table's changes are parked until then."}`,
      );
    case "needs_refresh":
      return state.failure ?? state.gap.problem;
    case "dropping":
      return schemaChanged("The table was dropped upstream.");
    default:
      return null;
  }
}

/** It is behind the stream, and its parked changes will bring it up. */
export function isBehind({ state, baseline }: ExportRecord): boolean {
  return baseline !== null && state.name !== "streaming" && state.name !== "dropped" && gapOf(state) === null;
}

/** Its change of schema is still to be made in place, or found to need a refresh. */
export function isChangingSchema({ state }: ExportRecord): boolean {
  return state.name === "changing_schema" || state.name === "awaiting_approval";
}

/** It gets no deletes, so its parked changes may be the last copy of rows that the upstream has deleted. */
export function isArchive({ keepsRows, baseline }: ExportRecord): boolean {
  return keepsRows && baseline !== null && (baseline.appendOnly || baseline.mapping.keepsDeleted);
}

/** For its own rows. A copy under way parks them in any state. */
export function parksChanges(record: ExportRecord): boolean {
  const gap = gapOf(record.state);
  if (gap) return isArchive(record) && gap.cause !== "overflow" && gap.cause !== "loop";
  // A table that may be kept gets no copy, so it needs every change since it was added.
  return record.baseline ? isBehind(record) : record.existingRows === "keep";
}

/** Whether Tidemark is to refresh it unasked. A kept table gets that only where Tidemark's own step caused the need. */
export function isDueForRefresh({ state, baseline, kept }: ExportRecord): boolean {
  if (state.name === "pending" || state.name === "failed") return state.needs === "merge";
  if (state.name !== "needs_refresh" || !baseline) return false;
  return state.gap.cause === "own_step" || (state.gap.cause !== "loop" && !kept);
}
