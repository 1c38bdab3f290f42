import * as z from "zod";
import { TABLES_PER_SOURCE_MAX } from "../domain/limits";
import { Refusal } from "../domain/problem";
import { tableListSchema } from "../domain/source/definition";

const ISSUES_SHOWN = 5;

export const namedTablesSchema = tableListSchema.min(1, "Name at least one table");

/** Zod's messages name fields and types but never a value, so they cannot quote a password. */
export function parseBody<Schema extends z.ZodType>(schema: Schema, body: unknown): z.output<Schema> {
  const parsed = schema.safeParse(body ?? {}, { error: explain });
  if (parsed.success) return parsed.data;
  const issues = parsed.error.issues
    .slice(0, ISSUES_SHOWN)
    .map(({ path, message }) => (path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message));
  const fields = schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
  throw new Refusal(400, {
    code: "invalid_request",
    message: `${issues.join("; ")}.`,
    hint: `Send a JSON object. Its fields are: ${fields.join(", ")}.`,
  });
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type" && issue.input === undefined) return "Required";
  const isAboutTables = issue.path?.at(-1) === "tables";
  if (isAboutTables && Array.isArray(issue.input) && issue.input.length > TABLES_PER_SOURCE_MAX)
    return `A source takes at most ${TABLES_PER_SOURCE_MAX} tables`;
  if (isAboutTables && issue.code === "invalid_union") return 'Expected "all", {"schemas": [...]} or a list of tables';
  return undefined;
}
