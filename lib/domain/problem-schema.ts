/** Apart from problem.ts, which the browser loads and which therefore must not bring Zod along. */
import * as z from "zod";
import type { Problem } from "./problem";

export const problemSchema = z
  .object({
    code: z.string().describe("Stable: for programs."),
    message: z.string().describe("The cause."),
    hint: z.string().describe("The remedy."),
  })
  .meta({ id: "Problem" }) satisfies z.ZodType<Problem>;
