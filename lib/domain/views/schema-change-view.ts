import * as z from "zod";

const tableChangeViewSchema = z.object({
  table: z.string().describe("Its present name upstream."),
  changes: z.array(z.string()),
  ddl: z.array(z.string()),
  method: z
    .enum(["in_place", "refresh"])
    .describe("A change that is expected to be made in place falls back to a refresh if its parked rows call for one."),
});
export type TableChangeView = z.infer<typeof tableChangeViewSchema>;

/** A change that waits for approval. Tables that can only change together, such as partitions, share one. */
const schemaChangeViewSchema = z.object({
  id: z
    .string()
    .describe("Differs once one of the tables is altered again, so that an approval is for the DDL that was shown."),
  tables: z.array(tableChangeViewSchema),
});
export type SchemaChangeView = z.infer<typeof schemaChangeViewSchema>;

export const schemaChangesViewSchema = z
  .object({ schema_changes: z.array(schemaChangeViewSchema) })
  .meta({ id: "SchemaChanges" });
export type SchemaChangesView = z.infer<typeof schemaChangesViewSchema>;
