import type { Lsn } from "../domain/lsn";
import type { Problem } from "../domain/problem";
import type { ExistingRows } from "../domain/source/definition";
import type { ExportStatus, RowDifference } from "../domain/source/report";
import type { SelectableTable } from "../domain/source/selection";
import type { TableChangeView } from "../domain/views/schema-change-view";
import type { QualifiedName } from "../postgres/quote";
import type { TableDefinition } from "../schema/read/definition";
import type { TableShape } from "../schema/read/types";

/** The upstream table as it was when its rows were copied, or last changed in place. What differs from it later is a change of schema. */
export interface Baseline {
  shape: TableShape;
  definition: TableDefinition;
  /** How it was published. */
  membership: string;
  appendOnly: boolean;
}

/** An export as the destination keeps it. It changes only in a transaction with the rows that it describes. */
export interface ExportRecord {
  id: string;
  relationOid: number;
  /** Its name in the destination. */
  table: QualifiedName;
  /** The names under which it was chosen, so that a rename upstream does not take it out of the selection. */
  chosenAs: SelectableTable;
  choiceRevision: number;
  existingRows: ExistingRows;
  /** A copy under way survives no restart, so `snapshotting` is never stored. */
  status: Exclude<ExportStatus, "snapshotting">;
  error: Problem | null;
  /** Its rows reflect every commit below this. While it streams, the stream position stands in. Null until loaded. */
  offset: Lsn | null;
  /** The slot's confirmed position when the table was added, reported until it has an offset of its own. */
  addedAt: Lsn;
  /** Null until its first copy has committed. */
  baseline: Baseline | null;
  /** Its parked changes cannot bring it up to date: only a refresh can. */
  needsRefresh: boolean;
  /** The schema change that it was held for, under `schema_changes: "hold"`. `key` tells whether that is still all. */
  proposal?: { id: string; key: string; change: TableChangeView } | null;
  /** It streams on top of rows that were there before, and waits for the user where another would be refreshed. */
  kept: boolean;
  /** It may hold rows that the upstream lacks and that it was told to keep. Only a refresh that the user asks for deletes them. */
  keepsRows: boolean;
  /** The upstream may have lost commits that it holds, so its next refresh first saves what it deletes or overwrites. */
  savesRows: boolean;
  snapshotRecords: number;
  drift: number;
  /** Lets a job's report outlive a crash right after its merge. */
  lastRefresh: (RowDifference & { jobId: string }) | null;
}
