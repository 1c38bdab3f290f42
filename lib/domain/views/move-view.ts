/** A move as one story, whichever of its sources is asked. */
import * as z from "zod";
import { notCarriedSchema } from "../jobs/cutover";
import { savedRowsSchema } from "../source/saved-rows";
import { endpointSchema } from "./endpoint";

const moveSideSchema = z.enum(["old", "new"]);
export type MoveSide = z.infer<typeof moveSideSchema>;

export const moveViewSchema = z
  .object({
    old: endpointSchema.describe("The first source's upstream, or its primary."),
    new: endpointSchema,
    takes_writes: moveSideSchema.nullable().describe("Null from a cutover's pause until its destination is ready."),
    flow: z
      .object({ source: z.string(), from: moveSideSchema })
      .nullable()
      .describe("The source that has not been cut over. Null once there is none."),
    next_step: z
      .enum(["cut_over", "go_back", "finish"])
      .describe(
        "`cut_over` and `go_back` are the cutover of `next_source`. `go_back` is only for a move that went wrong.",
      ),
    next_source: z.string(),
    may_finish: z.boolean(),
    sources: z.array(z.string()).describe("Oldest first."),
  })
  .meta({ id: "Move" });
export type MoveView = z.infer<typeof moveViewSchema>;

/** `checkWayBack(store, name)`. */
export const wayBackViewSchema = z
  .object({ available: z.boolean(), obstacles: z.array(notCarriedSchema) })
  .meta({ id: "WayBack" });
export type WayBackView = z.infer<typeof wayBackViewSchema>;

/** `finishMove(store, name, { force? })`. */
export const finishViewSchema = z
  .object({
    deleted: z.array(z.string()),
    left: z.array(z.string()),
    read_only: z
      .object({ database: endpointSchema, sql: z.string().describe("Makes it writable again.") })
      .nullable()
      .describe("The database that was left behind, if it stays read-only."),
    saved_rows: z.array(savedRowsSchema).describe("They stay where they are."),
  })
  .meta({ id: "Finish" });
export type FinishView = z.infer<typeof finishViewSchema>;
