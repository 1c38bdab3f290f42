import * as z from "zod";
import { shortened } from "../domain/format";
import { TABLES_PER_SOURCE_MAX } from "../domain/limits";
import { Refusal, type FieldFault } from "../domain/problem";
import { tableListSchema } from "../domain/source/definition";
import { listOf } from "./wording";

const ISSUES_SHOWN = 5;
/** Keys are the caller's text, and may be as long as the body. */
const KEY_CHARS_MAX = 80;
const MESSAGE_CHARS_MAX = 1000;

export const namedTablesSchema = tableListSchema.min(1, "Name at least one table");

/** Zod's messages name fields and types but never a value, so they cannot quote a password. */
export function parseBody<Schema extends z.ZodType>(schema: Schema, body: unknown): z.output<Schema> {
  const parsed = schema.safeParse(body ?? {}, { error: explain });
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.slice(0, ISSUES_SHOWN).map(faultOf);
  const more = parsed.error.issues.length - faults.length;
  const issues = faults.map(({ field, message }) => (field ? `${field}: ${message}` : message));
  const fields = schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
  throw new Refusal(400, {
    code: "invalid_request",
    message: `${issues.join("; ")}${more > 0 ? `; and ${more} more` : ""}.`,
    hint: `Send a JSON object. Its fields are: ${fields.join(", ")}.`,
    fields: faults,
  });
}

function faultOf(issue: z.core.$ZodIssue): FieldFault {
  const path = issue.path.map((key) => (typeof key === "string" ? shortened(key, KEY_CHARS_MAX) : key));
  const fault = { field: z.core.toDotPath(path), message: shortened(issue.message, MESSAGE_CHARS_MAX) };
  if (issue.code !== "too_small" && issue.code !== "too_big") return fault;
  if ((issue.origin !== "number" && issue.origin !== "int") || !issue.inclusive) return fault;
  return {
    ...fault,
    ...(issue.code === "too_small" ? { minimum: Number(issue.minimum) } : { maximum: Number(issue.maximum) }),
  };
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type" && issue.input === undefined) return "Required";
  if (issue.code === "unrecognized_keys")
    return `Unrecognized key${issue.keys.length > 1 ? "s" : ""}: ${listOf(issue.keys.map((key) => `"${shortened(key, KEY_CHARS_MAX)}"`))}`;
  const isAboutTables = issue.path?.at(-1) === "tables";
  if (isAboutTables && Array.isArray(issue.input) && issue.input.length > TABLES_PER_SOURCE_MAX)
    return `A source takes at most ${TABLES_PER_SOURCE_MAX} tables`;
  if (isAboutTables && issue.code === "invalid_union") return 'Expected "all", {"schemas": [...]} or a list of tables';
  return undefined;
}
