/** What can happen to a replicated table. `lifecycle.ts` says what comes of each. */
import type { Lsn } from "../domain/lsn";
import type { Problem } from "../domain/problem";
import type { QualifiedName } from "../postgres/quote";
import type { DestinationDefinition } from "../schema/read/definition-types";
import type { Baseline, ExportFacts, StoredCopy } from "./record";
import type { Gap, Plan } from "./states";

/** The work whose failure is shown as a table's error. `apply` is the stream's, or a replay's. */
export type FailedWork = "copy" | "apply" | "schema_change" | "refresh";

/** Parked changes below `offset` were applied, and `drift` of them found no row, or a row in their way. */
interface Replayed {
  offset: Lsn;
  drift: number;
}

export type ExportEvent =
  // From a first copy.
  | { type: "found_rows" }
  | { type: "copied"; baseline: Baseline; offset: Lsn; rows: number; isArchive: boolean; isStandIn?: boolean }
  | { type: "rows_kept"; baseline: Baseline }
  // From a first copy or a refresh, as it goes on. Whoever finds its work of no use drops it, and may say why.
  | { type: "copy_moved"; from: StoredCopy | null; to: StoredCopy }
  | { type: "copy_dropped"; cause: string | null }
  // From the stream, and from replays.
  | { type: "drifted"; drift: number }
  | { type: "left_stream"; group: string | null }
  | ({ type: "replayed" } & Replayed)
  | { type: "joined"; drift: number }
  | { type: "lost_changes"; gap: Gap }
  // From a look at the catalog. `from` is the baseline that the finding was made against.
  | { type: "altered"; notice: string }
  | { type: "altered_harmlessly"; from: Baseline; baseline: Baseline }
  | { type: "gone"; goneAt: Lsn }
  | { type: "approved"; approvalId: string }
  // From a change of schema.
  | { type: "proposed"; plan: Plan; approvalId: string }
  | { type: "plan_changed"; plan: Plan | null }
  | ({ type: "changed_in_place"; from: Baseline; baseline: Baseline; group: string | null } & Replayed)
  | { type: "refresh_ordered"; gap: Gap; plan: Plan | null }
  | { type: "vacated_names"; from: Baseline; destination: DestinationDefinition }
  | ({ type: "retired"; keepsPlaceFor?: QualifiedName } & Replayed)
  | { type: "left_place" }
  // From a refresh. `keptRows` is what it left that the upstream lacks, and null if it was to leave none.
  | ({ type: "refreshed"; baseline: Baseline; offset: Lsn; group: string | null } & {
      rows: number;
      keptRows: number | null;
      isArchive: boolean;
      report: ExportFacts["lastRefresh"];
    })
  // From any of them.
  | { type: "failed"; work: FailedWork; problem: Problem }
  // From a recovery, which found the table under `relationOid` or not at all.
  | { type: "recovered"; position: Lsn; relationOid: number | null; savesRows: boolean }
  // From a cutover with no upstream, which replays whatever it can.
  | ({ type: "drained" } & Replayed);

export type EventOf<Type extends ExportEvent["type"]> = Extract<ExportEvent, { type: Type }>;
