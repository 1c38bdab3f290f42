import type { Problem } from "./problem";
import type { RowDifference } from "./report";

export type JobStatus = "running" | "succeeded" | "failed";

/** Names exports by their canonical names: a partitioned table has been replaced by its leaves. */
export interface RefreshRequest {
  tables: string[];
  preview: boolean;
}

export type RefreshPhase = "queued" | "snapshot" | "copy" | "catch_up" | "merge";

export interface RefreshResult extends RowDifference {
  preview: boolean;
  tables: (RowDifference & { table: string })[];
}

/** A job that is still running, as its worker sees it. */
export interface OpenJob {
  id: string;
  kind: "refresh";
  request: RefreshRequest;
  cancelRequested: boolean;
}

/** A cancelled job fails with the code `cancelled`. */
export type JobUpdate =
  | { status: "running"; phase: RefreshPhase }
  | { status: "succeeded"; result: RefreshResult }
  | { status: "failed"; error: Problem };
