import * as z from "zod";

const tableChangeViewSchema = z.object({
  table: z.string().describe("Its present name upstream."),
  changes: z.array(z.string()),
  ddl: z.array(z.string()).describe("The statements that the destination will run, in their order."),
  method: z
    .enum(["in_place", "refresh"])
    .describe("A change that turns out to need a refresh is shown again before it gets one."),
});
export type TableChangeView = z.infer<typeof tableChangeViewSchema>;

/** A change that waits for approval. Tables that can only change together, such as partitions, share one. */
const schemaChangeViewSchema = z.object({
  id: z
    .string()
    .describe("Differs once the tables, the statements or the method do, so that an approval is for what was shown."),
  tables: z.array(tableChangeViewSchema),
});
export type SchemaChangeView = z.infer<typeof schemaChangeViewSchema>;

export const schemaChangesViewSchema = z
  .object({ schema_changes: z.array(schemaChangeViewSchema) })
  .meta({ id: "SchemaChanges" });
export type SchemaChangesView = z.infer<typeof schemaChangesViewSchema>;
