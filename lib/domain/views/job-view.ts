/** The shape of each kind of job in the API's answers. */
import * as z from "zod";
import { CUTOVER_STEPS, cutoverRequestSchema, cutoverResultSchema } from "../jobs/cutover";
import { jobStatusSchema, refreshPhaseSchema, refreshRequestSchema, refreshResultSchema } from "../jobs/job";
import { verifyPhaseSchema, verifyRequestSchema, verifyResultSchema } from "../jobs/verify";
import { problemSchema } from "../problem-schema";
import { timeSchema } from "../value-schemas";

const anyJobSchema = z.object({
  id: z.string(),
  source: z.string(),
  status: jobStatusSchema,
  cancel_requested: z.boolean(),
  error: problemSchema.nullable(),
  created_at: timeSchema,
  ended_at: timeSchema.nullable(),
});

export const refreshJobSchema = anyJobSchema
  .extend({
    kind: z.literal("refresh"),
    phase: refreshPhaseSchema.nullable(),
    request: refreshRequestSchema,
    result: refreshResultSchema.nullable(),
  })
  .meta({ id: "RefreshJob" });

export const verifyJobSchema = anyJobSchema
  .extend({
    kind: z.literal("verify"),
    phase: verifyPhaseSchema.nullable(),
    request: verifyRequestSchema,
    result: verifyResultSchema.nullable(),
  })
  .meta({ id: "VerifyJob" });

export const cutoverJobSchema = anyJobSchema
  .extend({
    kind: z.literal("cutover"),
    phase: z.enum(["queued", ...CUTOVER_STEPS]).nullable(),
    request: cutoverRequestSchema,
    result: cutoverResultSchema.nullable(),
  })
  .meta({ id: "CutoverJob" });

export const jobSchema = z
  .discriminatedUnion("kind", [refreshJobSchema, verifyJobSchema, cutoverJobSchema])
  .meta({ id: "Job" });
/** A job whose `kind` tells the type of its result. */
export type Job = z.infer<typeof jobSchema>;
