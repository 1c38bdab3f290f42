/** What the pages read beside the API, under /api/dashboard. Only they do, so it may change with any version. */
import type { TableTally } from "./tally";
import type { DefinitionView, ExportView, SourceView } from "./view";

type SnapshotField = "snapshot_records_known" | "snapshot_records_staged" | "snapshot_committed";
type PositionField = "offset_committed" | "lag_bytes" | "lag_seconds";

/** The part of a source that is small whatever the number of its tables. */
export type SourceHead = Omit<SourceView, "exports" | "jobs" | "definition" | "saved_rows" | SnapshotField>;

export interface SourceSummary extends SourceHead {
  definition: Pick<DefinitionView, "upstream" | "destination">;
  tables: TableTally;
  /** The tables that verify found to differ, and that have not been refreshed since. */
  differing: string[];
}

/** A null marks a step with no report. */
export interface Trend {
  /** Of the table that was furthest behind. Also null where that was not known. */
  lag_seconds: (number | null)[];
  changes_per_second: (number | null)[];
}

/** By the source's name. */
export type TrendsView = Record<string, Trend>;

export type Verdict = "equal" | "differs" | "differs_append_only" | "refreshed_since" | "not_compared";

export interface LastVerified {
  at: string;
  verdict: Verdict;
}

export interface TableRow extends Omit<ExportView, PositionField> {
  /** Null where it is the source's own, so that a table with no traffic never changes. */
  position: Pick<ExportView, PositionField> | null;
  verified: LastVerified | null;
}

/** What has changed since the answer whose `cursor` came with the request. */
export interface SourceChangesView {
  cursor: string;
  head: SourceHead;
  /** Null where they are as they were. */
  details: Pick<SourceView, "definition" | "jobs" | "saved_rows"> | null;
  /** Whether `tables` is all of them, or only those to replace, by id. */
  is_complete: boolean;
  tables: TableRow[];
}

export interface LeftBehind {
  /** `cutover`: a cutover installs it. `never`: it is the user's to move. */
  until: "cutover" | "never";
  message: string;
}

/** What creating a source would do. */
export interface PlanView {
  table_count: number;
  /** Those that the destination lacks. */
  new_table_count: number;
  estimated_rows: number;
  estimated_bytes: number;
  largest: { table: string; estimated_rows: number; estimated_bytes: number }[];
  /** To be run in the destination. */
  ddl: string[];
  /** How many of the new tables `ddl` covers: reading a definition takes time. */
  ddl_table_count: number;
  left_behind: LeftBehind[];
}
