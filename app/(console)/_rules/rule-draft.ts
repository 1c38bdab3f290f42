/** One rule while it is edited. Each change leaves the rest of the rule as it was written. No I/O. */
import { type ColumnRule, type TableRule, tableRuleSchema } from "@/lib/domain/source/rules";
import type { RulePreview } from "@/lib/domain/views/rule-view";

export type PreviewedColumn = RulePreview["columns"][number];
export type ColumnChoice = PreviewedColumn["choices"][number];

export function withField<Field extends Exclude<keyof TableRule, "table">>(
  rule: TableRule,
  field: Field,
  value: TableRule[Field],
): TableRule {
  const entries = Object.entries<unknown>({ ...rule, [field]: value }).filter(([, one]) => one !== undefined);
  return Object.fromEntries(entries) as TableRule;
}

/** An undefined `choice` takes the column out of the rule. */
export function withColumn(rule: TableRule, key: string, choice: ColumnRule | undefined): TableRule {
  const columns = new Map(Object.entries(rule.columns ?? {}));
  if (choice === undefined) columns.delete(key);
  else columns.set(key, choice);
  return withField(rule, "columns", columns.size > 0 ? Object.fromEntries(columns) : undefined);
}

export function columnRuleOf(rule: TableRule | undefined, key: string): ColumnRule | undefined {
  return rule?.columns && Object.hasOwn(rule.columns, key) ? rule.columns[key] : undefined;
}

/** How a rule names the column. Its own name may be taken by a column that had it before, and then it is quoted. */
export function keyOf({ name, rule_key }: PreviewedColumn, all: readonly PreviewedColumn[]): string {
  return rule_key ?? (all.some((other) => other.rule_key === name) ? `"${name.replaceAll('"', '""')}"` : name);
}

/**
 * What a rule says of a column that is to be copied. As a rule nothing, but a new column must be named, and a rule that
 * named no column any more would let the new ones in.
 */
export function copyRuleOf(
  column: PreviewedColumn,
  stored: TableRule | undefined,
  newColumns: ReadonlySet<string>,
): "copy" | undefined {
  if (column.rule_key === null) return newColumns.has(column.name) ? "copy" : undefined;
  return newColumns.size > 0 || columnRuleOf(stored, column.rule_key) === "copy" ? "copy" : undefined;
}

export function choiceOf(given: ColumnRule): ColumnChoice {
  if (typeof given === "string") return given;
  return given.value === null ? "null" : "value";
}

export function constantText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function saysNothing({ as, where, columns = {}, deletes }: TableRule): boolean {
  return as === undefined && where === undefined && deletes !== "keep" && Object.keys(columns).length === 0;
}

/** What can be told with no server, by field. */
export function faultsOf(rule: TableRule): Partial<Record<keyof TableRule, string>> {
  const issues = tableRuleSchema.safeParse(rule).error?.issues ?? [];
  return Object.fromEntries(issues.toReversed().map(({ path, message }) => [String(path[0]), `${message}.`]));
}
