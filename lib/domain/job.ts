import type { CutoverRequest, CutoverResult, CutoverStepName } from "./cutover";
import type { Problem } from "./problem";
import type { RowDifference } from "./report";
import type { VerifyPhase, VerifyRequest, VerifyResult } from "./verify";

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

export interface JobTypes {
  refresh: { request: RefreshRequest; phase: RefreshPhase; result: RefreshResult };
  verify: { request: VerifyRequest; phase: VerifyPhase; result: VerifyResult };
  cutover: { request: CutoverRequest; phase: "queued" | CutoverStepName; result: CutoverResult };
}

export type JobKind = keyof JobTypes;
export type AnyJob = JobTypes[JobKind];

/** A job that is still running, as its worker sees it. */
export type OpenJob<Kind extends JobKind = JobKind> = {
  [Each in Kind]: {
    id: string;
    kind: Each;
    request: JobTypes[Each]["request"];
    cancelRequested: boolean;
    /** What an earlier run stored of its progress. */
    result: JobTypes[Each]["result"] | null;
  };
}[Kind];

/** A cancelled job fails with the code `cancelled`. */
export type JobUpdate =
  | { status: "running"; phase: AnyJob["phase"]; result?: CutoverResult }
  | { status: "succeeded"; result: AnyJob["result"] }
  | { status: "failed"; error: Problem; result?: CutoverResult };

export const CANCELLED: Problem = {
  code: "cancelled",
  message: "The job was cancelled.",
  hint: "Start it again when you want it.",
};
