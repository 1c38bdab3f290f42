import * as z from "zod";
import { definitionSchema } from "../source/definition";

/** A followed sequence, as the destination has it. Numbers are text, since they have 64 bits. */
const sequenceViewSchema = z.object({
  sequence: z.string().describe("Its upstream name, in SQL spelling."),
  last_value: z
    .string()
    .describe("Its position in the destination. While it is locked, the position that a release gives it."),
  is_called: z.boolean().describe("Otherwise `last_value` is the next to be given."),
  upstream_last_value: z.string().describe("As it was last read."),
  increment: z.string(),
  min_value: z.string(),
  max_value: z.string(),
  cycle: z.boolean(),
  locked: z.boolean(),
  changed_at: z.iso.datetime({ offset: true }).describe("When Tidemark last set it."),
});
export type SequenceView = z.infer<typeof sequenceViewSchema>;

export const sequencesViewSchema = z
  .object({
    mode: definitionSchema.shape.sequences.unwrap(),
    released: z.boolean().describe("By cutover or by hand."),
    total: z.number().describe("How many match the search."),
    sequences: z.array(sequenceViewSchema),
  })
  .meta({ id: "Sequences" });
export type SequencesView = z.infer<typeof sequencesViewSchema>;
