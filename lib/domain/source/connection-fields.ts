/** A connection as a request gives it: one string, or separate fields, which become one string of `name='value'`. */
import * as z from "zod";
import { CONNECTION_STRING_CHARS_MAX } from "../limits";

const LIBPQ_NAMES = new Map([
  ["database", "dbname"],
  ["username", "user"],
]);

/** Spaces around any other value come from pasting it. */
const VERBATIM = ["password", "sslpassword"];

const text = z.string().nullish();
const anyValue = z.union([z.string(), z.number(), z.boolean()]).nullish();

const fieldsSchema = z
  .object({
    url: text.describe("A connection string, which the other fields add to and override"),
    host: text,
    port: anyValue,
    database: text,
    user: text,
    password: text,
    password_file: text.describe(
      "In place of `password`: a file in the server's `--password-dir`, read at each connect",
    ),
    sslmode: text,
    sslrootcert: text.describe("The authority's certificate as PEM text, or `system`"),
    sslcert: text.describe("The client's certificate as PEM text"),
    sslkey: text.describe("The client's key as PEM text"),
    sslpassword: text,
  })
  .catchall(anyValue);

export type ConnectionFields = z.input<typeof fieldsSchema>;

function asKeywords(fields: ConnectionFields, context: z.RefinementCtx): string {
  const values = new Map<string, string>();
  for (const [field, given] of Object.entries(fields)) {
    const name = LIBPQ_NAMES.get(field) ?? field;
    const value = VERBATIM.includes(name) ? String(given ?? "") : String(given ?? "").trim();
    if (!value) continue;
    if (!/^[a-z]\w*$/.test(name)) context.addIssue("Name each field as libpq does, in lower case: host, port, user");
    if ((values.get(name) ?? value) !== value) context.addIssue(`Two fields give different values for ${name}`);
    values.set(name, value);
  }
  // In one order, so that the same fields are always the same string.
  return [...values]
    .map(([name, value]) => `${name}='${value.replace(/['\\]/g, "\\$&")}'`)
    .sort()
    .join(" ");
}

export const connectionSchema = z
  .union([z.string(), fieldsSchema], {
    error: ({ input }) =>
      input === undefined ? "Required" : "Expected a connection string, or an object of fields that hold text",
  })
  .transform((given, context) => (typeof given === "string" ? given.trim() : asKeywords(given, context)))
  .pipe(z.string().min(1, "Give a connection string, or at least a host").max(CONNECTION_STRING_CHARS_MAX));

export type ConnectionInput = z.input<typeof connectionSchema>;
