/** What a definition says about how tables arrive: `exclude`, `destination_schemas` and `table_rules`. */
import * as z from "zod";
import { KIB } from "../limits";
import { PROGRESS_SCHEMA, SAVED_ROWS_SCHEMA } from "../names";
import { isOneExpression, namePartsOf, type TableName } from "../sql-text";
import { faultOfPattern } from "./exclusion";

const RULES_MAX = 1000;
const COLUMNS_MAX = 1600;
const NAME_BYTES_MAX = 63;
const TEXT_CHARS_MAX = 8 * KIB;
const RESERVED_SCHEMAS = [PROGRESS_SCHEMA, SAVED_ROWS_SCHEMA, "information_schema"];

export function fitsName(name: string): boolean {
  return new TextEncoder().encode(name).length <= NAME_BYTES_MAX && !name.includes("\0");
}

function isFreeSchema(schema: string): boolean {
  return !RESERVED_SCHEMAS.includes(schema) && !schema.startsWith("pg_");
}

const SCHEMA_IS_RESERVED = "That schema is Tidemark's or the server's own";

const patternSchema = z
  .string()
  .max(KIB)
  .superRefine((text, context) => {
    const fault = faultOfPattern(text);
    if (fault) context.addIssue(fault);
  });

export const excludeSchema = z.array(patternSchema).max(RULES_MAX);

const plainNameSchema = z.string().min(1).refine(fitsName, `A name has at most ${NAME_BYTES_MAX} bytes`);

export const destinationSchemasSchema = z
  .record(
    plainNameSchema,
    plainNameSchema
      .refine(isFreeSchema, SCHEMA_IS_RESERVED)
      .refine(
        (name) => name === name.trim() && !name.startsWith('"'),
        "Give the plain name, with no quotes or spaces around it",
      ),
  )
  .refine((schemas) => Object.keys(schemas).length <= RULES_MAX, `At most ${RULES_MAX} schemas can be mapped`);

export const COLUMN_CHOICES = ["copy", "omit", "null", "hash", "email"] as const;

const constantSchema = z
  .unknown()
  .refine((value) => value !== undefined && JSON.stringify(value).length <= TEXT_CHARS_MAX)
  .describe("As PostgreSQL would read it from text. A list or an object stands for its JSON.");

export const columnRuleSchema = z.union([z.enum(COLUMN_CHOICES), z.strictObject({ value: constantSchema })], {
  error: `Expected "copy", "omit", "null" in quotes, "hash", "email", or {"value": ...} of up to ${TEXT_CHARS_MAX} characters`,
});
export type ColumnRule = z.output<typeof columnRuleSchema>;

/** It has no defaults, so that it is stored, and exported, as it was written. */
export const tableRuleSchema = z
  .strictObject({
    table: z.string().min(1).max(KIB),
    as: z
      .string()
      .max(KIB)
      .refine((text) => namePartsOf(text)?.every(fitsName), "Write a name as in SQL, such as sales or eu.sales")
      .refine((text) => namePartsOf(text)?.slice(0, -1).every(isFreeSchema) ?? true, SCHEMA_IS_RESERVED)
      .optional()
      .describe("Its name in the destination."),
    where: z
      .string()
      .max(TEXT_CHARS_MAX, { abort: true })
      .refine(isOneExpression, "Give one expression, with its quotes and parentheses closed and no semicolon")
      .refine((text) => !/^\s*where\s/i.test(text), "Leave out the word WHERE")
      .optional()
      .describe("Only the rows for which this is true arrive."),
    columns: z
      .record(z.string().min(1).max(KIB), columnRuleSchema)
      .refine((columns) => Object.keys(columns).length <= COLUMNS_MAX, `A table has at most ${COLUMNS_MAX} columns`)
      .optional()
      .describe("By name. Others are copied, except those that the table gains later."),
    deletes: z.enum(["apply", "keep"]).optional().describe("`keep` makes the table an archive."),
  })
  .meta({ id: "TableRule" });
export type TableRule = z.output<typeof tableRuleSchema>;

export const tableRulesSchema = z.array(tableRuleSchema).max(RULES_MAX);

/** A column that its table had when the rule was made, or that the rule has named since. */
export interface BoundColumn {
  /** 0 for one that only an inheriting table has. */
  attnum: number;
  name: string;
  /** How the rule spells it, and what it says. A constant is as the server prints it, so that it means the same everywhere. */
  rule?: { key: string; choice: (typeof COLUMN_CHOICES)[number] | { text: string } };
}

/** A rule, with what its names meant when it was made. That is how it follows a table or a column through a rename. */
export interface BoundRule extends TableName {
  rule: TableRule;
  sqlName: string;
  /** 0 once the upstream is another database. */
  oid: number;
  /** Empty unless the rule names columns. */
  columns: BoundColumn[];
  /** Those whose names its `where` has, under these names. */
  filterColumns: Pick<BoundColumn, "attnum" | "name">[];
}

export interface SourceRules {
  schemas: Record<string, string>;
  bound: readonly BoundRule[];
}

export function rulesOf(source: {
  definition: { destination_schemas: Record<string, string> };
  boundRules: readonly BoundRule[];
}): SourceRules {
  return { schemas: source.definition.destination_schemas, bound: source.boundRules };
}

/** Whether the destination is meant to differ from the upstream in more than the tables that it has. */
export function hasRules(definition: { destination_schemas: object; table_rules: readonly TableRule[] }): boolean {
  return definition.table_rules.length > 0 || Object.keys(definition.destination_schemas).length > 0;
}

export function destinationSchemaOf({ schemas }: Pick<SourceRules, "schemas">, schema: string): string {
  return Object.hasOwn(schemas, schema) ? (schemas[schema] ?? schema) : schema;
}

/** The name that a rule's `as` gives a table which is now in `schema`. */
export function aliasOf(rules: Pick<SourceRules, "schemas">, as: string, schema: string): TableName {
  const [name = "", given] = namePartsOf(as)?.reverse() ?? [];
  return { schema: given ?? destinationSchemaOf(rules, schema), name };
}

/** Goes by names alone, and so does not know of a table that was renamed since its rule was made. */
export function destinationNameOf(rules: SourceRules, { schema, name }: TableName): TableName {
  const as = rules.bound.find((one) => one.schema === schema && one.name === name)?.rule.as;
  return as === undefined ? { schema: destinationSchemaOf(rules, schema), name } : aliasOf(rules, as, schema);
}
