/** Apart from problem.ts, which the browser loads and which therefore must not bring Zod along. */
import * as z from "zod";
import type { Problem } from "./problem";
import type { ProblemCode } from "./problem-codes";

/** Takes any text, since what is read back may hold a code of another release. */
export const problemCodeSchema = z.string() as z.ZodType<ProblemCode, string>;

export const problemSchema = z
  .object({
    code: problemCodeSchema.describe("Stable: for programs."),
    message: z.string().describe("The cause."),
    hint: z.string().describe("The remedy."),
    fields: z
      .array(
        z.object({
          field: z.string(),
          message: z.string(),
          minimum: z.number().optional(),
          maximum: z.number().optional(),
        }),
      )
      .optional()
      .describe(
        "Of an `invalid_request`: the first few faults, each with its field's path and any bound that it has passed.",
      ),
  })
  .meta({ id: "Problem" }) satisfies z.ZodType<Problem>;
