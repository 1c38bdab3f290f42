/** The answers that `tidemark export` and `tidemark apply` rest on. */
import * as z from "zod";
import { definitionViewSchema } from "./view";

export const standingDefinitionSchema = z
  .object({
    definition: definitionViewSchema,
    chosen_by_hand: z
      .boolean()
      .describe("Additions or removals have overruled the source's `tables`, which is therefore given as a list."),
  })
  .meta({ id: "StandingDefinition" });
export type StandingDefinition = z.infer<typeof standingDefinitionSchema>;

export const sourceChangesSchema = z
  .object({
    fields: z.array(z.string()).describe("The fields that differ. Empty when the source matches the definition."),
    tables_added: z.array(z.string()),
    tables_removed: z.array(z.string()),
  })
  .meta({ id: "SourceChanges" });
export type SourceChanges = z.infer<typeof sourceChangesSchema>;
