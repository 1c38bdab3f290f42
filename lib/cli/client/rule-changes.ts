/** How two sets of rules differ, and which of that cannot be taken back. No I/O. */
import { isDeepStrictEqual } from "node:util";
import type { Definition } from "../../domain/source/definition";
import type { ColumnRule, TableRule } from "../../domain/source/rules";
import { namePartsOf, showName } from "../../domain/sql-text";
import { toned, type Line } from "./text";

export type Rules = Pick<Definition, "exclude" | "destination_schemas" | "table_rules">;

export interface RuleChange {
  message: string;
  /** It lets through what was kept out, or deletes an archive's rows. */
  weakens: boolean;
}

export const NO_RULES: Rules = { exclude: [], destination_schemas: {}, table_rules: [] };

/** One spelling for `Orders`, `public.orders` and `"public"."orders"`. */
export function fullName(table: string): string {
  const [name = table, schema = "public"] = namePartsOf(table)?.reverse() ?? [];
  return showName({ schema, name });
}

export function describeChoice(given: ColumnRule): string {
  return typeof given === "string" ? given : `value ${JSON.stringify(given.value)}`;
}

/** A field that `after` lacks stays as it is. */
export function compareRules(before: Rules, after: Partial<Rules>): RuleChange[] {
  const { exclude = before.exclude, destination_schemas = before.destination_schemas } = after;
  const byTable = (rules: TableRule[]): Map<string, TableRule> =>
    new Map(rules.map((rule) => [fullName(rule.table), rule]));
  const [was, is] = [byTable(before.table_rules), byTable(after.table_rules ?? before.table_rules)];
  const mapped = (schemas: Record<string, string>): Map<string, string> => new Map(Object.entries(schemas));
  const [from, to] = [mapped(before.destination_schemas), mapped(destination_schemas)];
  return [
    ...exclude.flatMap((pattern) =>
      before.exclude.includes(pattern)
        ? []
        : change(`${pattern} is excluded; what was copied stays in the destination`),
    ),
    ...before.exclude.flatMap((pattern) =>
      exclude.includes(pattern) ? [] : change(`${pattern} is no longer excluded`, true),
    ),
    ...keysOf(from, to).flatMap((schema) => {
      const [old, next] = [from.get(schema) ?? schema, to.get(schema) ?? schema];
      return old === next ? [] : change(`schema ${schema} arrives as ${next}; its tables move with no copy`);
    }),
    ...keysOf(was, is).flatMap((table) =>
      compareRule(was.get(table) ?? { table }, is.get(table) ?? { table }).map(({ message, weakens }) =>
        change(`${table}: ${message}`, weakens),
      ),
    ),
  ];
}

function compareRule(before: TableRule, after: TableRule): RuleChange[] {
  const [was, is] = [new Map(Object.entries(before.columns ?? {})), new Map(Object.entries(after.columns ?? {}))];
  const restricting = keysOf(was, is).flatMap((key) => {
    const [old, next] = [was.get(key), is.get(key)];
    if (isDeepStrictEqual(old, next)) return [];
    const formerly = old === undefined ? "" : `${describeChoice(old)} → `;
    return change(
      `column ${key}: ${formerly}${describeChoice(next ?? "copy")}`,
      disclosureOf(next) > disclosureOf(old),
    );
  });
  if (was.size > 0 && is.size === 0) restricting.push(change("new columns arrive as they are", true));
  // Nobody can tell whether another filter is a narrower one.
  if (before.where !== after.where)
    restricting.push(
      change(
        after.where === undefined ? "every row arrives" : `only rows where ${after.where}`,
        before.where !== undefined,
      ),
    );
  const [wasArchive, isArchive] = [before.deletes === "keep", after.deletes === "keep"];
  if (wasArchive !== isArchive)
    restricting.push(
      change(isArchive ? "deleted rows are kept" : "the archive's deleted rows are removed", wasArchive),
    );
  if (before.as === after.as) return restricting;
  return [...restricting, change(`arrives ${after.as ? `as ${after.as}` : "under its own name"}, with no copy`)];
}

/** How much of a value gets through. */
function disclosureOf(given: ColumnRule = "copy"): number {
  if (given === "copy") return 2;
  return given === "hash" || given === "email" ? 1 : 0;
}

function keysOf(...maps: ReadonlyMap<string, unknown>[]): string[] {
  return [...new Set(maps.flatMap((map) => [...map.keys()]))];
}

function change(message: string, weakens = false): RuleChange {
  return { message, weakens };
}

export function ruleChangeLines(changes: readonly RuleChange[]): Line[] {
  return changes.map(({ message, weakens }) => [weakens ? toned("red", `  ! ${message}`) : `  ~ ${message}`]);
}

/** What to ask before making the changes. Null if there is no need to. */
export function weakeningCaution(source: string, changes: readonly RuleChange[]): string | null {
  const weakening = changes.flatMap(({ message, weakens }) => (weakens ? message : []));
  return weakening.length > 0 ? `This weakens the rules of ${source} (${weakening.join("; ")}).` : null;
}
