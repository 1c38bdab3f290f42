/** The flags for `exclude`, `destination_schemas` and `table_rules`. Each changes what it names, and leaves the rest. */
import { InvalidArgumentError, Option } from "commander";
import type { ColumnRule, TableRule } from "../../domain/source/rules";
import type { RulePreview } from "../../domain/views/rule-view";
import { usageFailure } from "./failure";
import { fullName, type Rules } from "./rule-changes";

type Pair = [name: string, value: string];

export interface SourceRuleFlags {
  exclude?: string[];
  unexclude?: string[];
  destinationSchema?: Pair[];
  rule?: string[];
}

export interface TableRuleFlags {
  /** False takes it off. */
  as?: string | false;
  where?: string | false;
  deletes?: "apply" | "keep";
  column?: Pair[];
  value?: Pair[];
}

/** The schema that also has them would bring Zod into every verb's start. */
const CHOICES: Exclude<ColumnRule, object>[] = ["copy", "omit", "null", "hash", "email"];

function repeated(flags: string, description: string, parse: (text: string) => unknown = String): Option {
  return new Option(flags, description).argParser((text, earlier: unknown[] | undefined) => [
    ...(earlier ?? []),
    parse(text),
  ]);
}

function parsePair(text: string, example: string): Pair {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError(`Write it as ${example}.`);
  return [name.trim(), value];
}

function parseColumn(text: string): Pair {
  const [name, value] = parsePair(text, "email=hash");
  const choice = value.trim().toLowerCase();
  if (choice === "" || CHOICES.some((one) => one === choice)) return [name, choice];
  throw new InvalidArgumentError(`After = write one of ${CHOICES.join(", ")}. For a fixed value, use --value.`);
}

export function sourceRuleOptions(): Option[] {
  return [
    repeated("--exclude <pattern>", "leave out these tables, such as 'audit.*'; repeat it for more"),
    repeated("--destination-schema <from=to>", "put a schema's tables in another; repeat it for more", (text) =>
      parsePair(text, "public=eu"),
    ),
    repeated("--rule <rule>", "a table's whole rule, as YAML or JSON; repeat it for more"),
  ];
}

export function unexcludeOption(): Option {
  return repeated("--unexclude <pattern>", "take a pattern out of exclude");
}

export function tableRuleOptions(): Option[] {
  return [
    repeated("--column <name=choice>", `${CHOICES.join(", ")}, or nothing to take it out of the rule`, parseColumn),
    repeated("--value <name=text>", "give a column this value in every row", (text) => parsePair(text, "note=hidden")),
    new Option("--where <expression>", "let only the rows arrive for which this SQL is true"),
    new Option("--no-where", "let every row arrive"),
    new Option("--as <name>", "its name in the destination"),
    new Option("--no-as", "give it its own name back"),
    new Option("--deletes <mode>", "keep makes it an archive").choices(["apply", "keep"]),
  ];
}

export function hasSourceRuleFlags({ exclude, unexclude, destinationSchema, rule }: SourceRuleFlags): boolean {
  return [exclude, unexclude, destinationSchema, rule].some(Boolean);
}

export function hasTableRuleFlags({ as, where, deletes, column, value }: TableRuleFlags): boolean {
  return [as, where, deletes, column, value].some((flag) => flag !== undefined);
}

/** The fields that the flags change. */
export async function rulesFrom(flags: SourceRuleFlags, stored: Rules): Promise<Partial<Rules>> {
  const { exclude = [], unexclude = [], destinationSchema, rule } = flags;
  const patch: Partial<Rules> = {};
  const unknown = unexclude.find((pattern) => !stored.exclude.includes(pattern));
  if (unknown !== undefined)
    throw usageFailure(
      `The source has no pattern ${unknown}.`,
      `Its patterns: ${stored.exclude.join(", ") || "none"}.`,
    );
  if (exclude.length + unexclude.length > 0)
    patch.exclude = [...new Set([...stored.exclude.filter((pattern) => !unexclude.includes(pattern)), ...exclude])];
  if (destinationSchema) {
    const schemas = new Map(Object.entries(stored.destination_schemas));
    for (const [from, to] of destinationSchema)
      if (["", from].includes(to.trim())) schemas.delete(from);
      else schemas.set(from, to.trim());
    patch.destination_schemas = Object.fromEntries(schemas);
  }
  if (rule) {
    const given = rule.map((await import("./rule-yaml")).readRuleFlag);
    const names = given.map(({ table }) => fullName(table));
    const repeat = names.find((name, at) => names.indexOf(name) < at);
    if (repeat) throw usageFailure(`--rule is given twice for ${repeat}.`, "Say all about a table in one rule.");
    patch.table_rules = given.reduce((rules, one) => withRule(rules, one.table, one), stored.table_rules);
  }
  return patch;
}

/** The others keep their places. Null removes the table's. */
export function withRule(rules: readonly TableRule[], table: string, rule: TableRule | null): TableRule[] {
  const at = rules.findIndex((one) => fullName(one.table) === fullName(table));
  return rules.toSpliced(at < 0 ? rules.length : at, 1, ...(rule ? [rule] : []));
}

/** `known` tells how the rule spells each column, which may be by a former name. */
export function editRule(rule: TableRule, flags: TableRuleFlags, known: RulePreview["columns"]): TableRule {
  const { as = rule.as, where = rule.where, deletes = rule.deletes, column = [], value = [] } = flags;
  const keyOf = (name: string): string => {
    const meant = known.find((one) => one.name === name);
    const isTaken = meant && known.some(({ rule_key }) => rule_key === name);
    return meant?.rule_key ?? (isTaken ? `"${name.replaceAll('"', '""')}"` : name);
  };
  const columns = new Map(Object.entries(rule.columns ?? {}));
  for (const [name, word] of column) {
    const choice = CHOICES.find((one) => one === word);
    if (choice) columns.set(keyOf(name), choice);
    else if (!columns.delete(keyOf(name)))
      throw usageFailure(`The rule does not name the column ${name}.`, `After = write one of ${CHOICES.join(", ")}.`);
  }
  for (const [name, text] of value) columns.set(keyOf(name), { value: text });
  return {
    table: rule.table,
    ...(typeof as === "string" && { as }),
    ...(typeof where === "string" && { where }),
    ...(columns.size > 0 && { columns: Object.fromEntries(columns) }),
    ...(deletes === "keep" && { deletes }),
  };
}
