import * as z from "zod";
import type { Problem } from "../problem";
import { rowDifferenceSchema } from "../source/report";
import type { CutoverRequest, CutoverResult, CutoverStepName } from "./cutover";
import type { VerifyPhase, VerifyRequest, VerifyResult } from "./verify";

export const jobStatusSchema = z.enum(["running", "succeeded", "failed"]);
export type JobStatus = z.infer<typeof jobStatusSchema>;

export const refreshRequestSchema = z.object({
  tables: z
    .array(z.string())
    .describe("Canonical names of exports: a partitioned table has been replaced by its leaves."),
  preview: z.boolean(),
  keep_rows: z.literal(true).optional().describe("Rows that a table was told to keep stay."),
  automatic: z.literal(true).optional().describe("Tidemark started it by itself."),
});
export type RefreshRequest = z.infer<typeof refreshRequestSchema>;

export const refreshPhaseSchema = z.enum(["queued", "snapshot", "copy", "catch_up", "merge"]);
export type RefreshPhase = z.infer<typeof refreshPhaseSchema>;

const tableRefreshSchema = rowDifferenceSchema.extend({
  changes: z.array(z.string()).optional().describe("How the table's definition changes, in sentences."),
  ddl: z.array(z.string()).optional().describe("The statements that changed it, or in a preview would."),
});
export type TableRefresh = z.infer<typeof tableRefreshSchema>;

export const refreshResultSchema = rowDifferenceSchema.extend({
  preview: z.boolean(),
  tables: z.array(tableRefreshSchema.extend({ table: z.string() })),
});
export type RefreshResult = z.infer<typeof refreshResultSchema>;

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
