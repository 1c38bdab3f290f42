import * as z from "zod";
import { problemSchema } from "../problem-schema";
import { lsnTextSchema } from "../value-schemas";

export const verifyRequestSchema = z.object({
  tables: z.array(z.string()).nullable().describe("Canonical names of exports. Null for all of them."),
  scheduled: z.boolean(),
});
export type VerifyRequest = z.infer<typeof verifyRequestSchema>;

export const verifyPhaseSchema = z.enum(["queued", "snapshot", "compare"]);
export type VerifyPhase = z.infer<typeof verifyPhaseSchema>;

const differingKeySchema = z.object({
  key: z
    .record(z.string(), z.string().nullable())
    .describe(
      "By column, as text. A value that was cut short ends in `…`. For a table with no key, the row's first columns.",
    ),
  more_columns: z.number().optional().describe("How many further columns the key has."),
  difference: z.enum(["missing", "extra", "changed"]).describe("Said of the destination."),
});
export type DifferingKey = z.infer<typeof differingKeySchema>;

export const tableVerificationSchema = z.object({
  table: z.string(),
  equal: z
    .boolean()
    .nullable()
    .describe("Null, like the counts and the offset, where `error` kept the table from being compared."),
  upstream_rows: z.number().nullable(),
  destination_rows: z.number().nullable(),
  offset: lsnTextSchema.nullable().describe("The position at which both sides were read."),
  append_only: z.boolean().describe("Its updates and deletes are not replicated, so that a difference is no fault."),
  differing_keys: z.array(differingKeySchema),
  error: problemSchema.nullable(),
});
export type TableVerification = z.infer<typeof tableVerificationSchema>;

const schemaDifferenceSchema = z.object({
  message: z.string(),
  serious: z.boolean().describe("It changes who may read or write, or what a query or a write does."),
});
export type SchemaDifference = z.infer<typeof schemaDifferenceSchema>;

export const SCHEMA_DIFFERENCES_MAX = 200;

export const schemaVerificationSchema = z.object({
  equal: z.boolean().nullable().describe("No difference is serious. Null where `error` kept them from being compared."),
  differences: z
    .array(schemaDifferenceSchema)
    .describe(`The first ${SCHEMA_DIFFERENCES_MAX}, serious ones first. What a cutover has yet to install is none.`),
  more_differences: z.number().optional().describe("How many are not listed."),
  error: problemSchema.nullable(),
});
export type SchemaVerification = z.infer<typeof schemaVerificationSchema>;

export const verifyResultSchema = z.object({
  equal: z.boolean().describe("Every table was compared, and neither a table nor the schema differs."),
  tables: z.array(tableVerificationSchema),
  schema: schemaVerificationSchema.optional().describe("Only of a verification of all tables."),
});
export type VerifyResult = z.infer<typeof verifyResultSchema>;
