/** Edits are kept apart from what is stored, so that a rule which the user did not touch is sent back as it is. */
import type { Definition } from "@/lib/domain/source/definition";
import { faultOfPattern } from "@/lib/domain/source/exclusion";
import { destinationSchemasSchema, type TableRule } from "@/lib/domain/source/rules";

export type Rules = Pick<Definition, "exclude" | "destination_schemas" | "table_rules">;

export interface RuleEdits {
  /** As typed, with a pattern on each line. */
  exclude?: string;
  /** As typed, by the upstream's schema. */
  schemas: ReadonlyMap<string, string>;
  /** By the rule's `table`. Null removes the rule. */
  rules: ReadonlyMap<string, TableRule | null>;
}

export const NO_RULES: Rules = { exclude: [], destination_schemas: {}, table_rules: [] };
export const NO_EDITS: RuleEdits = { schemas: new Map(), rules: new Map() };

export function applyEdits(stored: Rules, { exclude, schemas, rules }: RuleEdits): Rules {
  const mapped = new Map(Object.entries(stored.destination_schemas));
  for (const [schema, typed] of schemas)
    if (typed.trim() === "" || typed.trim() === schema) mapped.delete(schema);
    else mapped.set(schema, typed.trim());
  const byTable = new Map([...stored.table_rules.map((rule) => [rule.table, rule] as const), ...rules]);
  return {
    exclude:
      exclude === undefined ? stored.exclude : [...new Set(exclude.split("\n").flatMap((line) => line.trim() || []))],
    destination_schemas: Object.fromEntries(mapped),
    table_rules: [...byTable.values()].filter((rule) => rule !== null),
  };
}

/** Equal as JSON, in whatever order the fields are. */
export function isSame(a: unknown, b: unknown): boolean {
  const sorted = (_: string, value: unknown): unknown =>
    typeof value === "object" && value !== null && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([x], [y]) => (x < y ? -1 : 1)))
      : value;
  return JSON.stringify(a, sorted) === JSON.stringify(b, sorted);
}

/** Only the fields that differ. */
export function patchOf(stored: Rules, edited: Rules): Partial<Rules> {
  return Object.fromEntries(
    Object.entries(edited).filter(([field, value]) => !isSame(value, stored[field as keyof Rules])),
  );
}

export function faultOfSchemaName(name: string): string | undefined {
  return destinationSchemasSchema.safeParse({ schema: name }).error?.issues[0]?.message;
}

export function hasFaults({ exclude, destination_schemas }: Rules): boolean {
  return exclude.some(faultOfPattern) || Object.values(destination_schemas).some(faultOfSchemaName);
}
