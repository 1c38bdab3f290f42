/** Rules, and what comes of them, as a terminal shows them. No I/O. */
import { countOf } from "../../domain/format";
import type { Arrival } from "../../domain/source/report";
import type { TableRule } from "../../domain/source/rules";
import type { RulePreview } from "../../domain/views/rule-view";
import { describeChoice, fullName, type Rules } from "./rule-changes";
import { columns, indented, problemLines, toned, type Line } from "./text";

/** Room for the 48 characters of an `email`. */
const CELL_CHARS_MAX = 50;

export function rulesLines({ exclude, destination_schemas, table_rules }: Rules): Line[] {
  const lines = [
    ...exclude.map((pattern) => `Excluded: ${pattern}`),
    ...Object.entries(destination_schemas).map(([from, to]) => `Schema ${from} arrives as ${to}`),
    ...table_rules.flatMap(ruleLines),
  ];
  return lines.length > 0 ? lines : ["There are no rules: tables arrive as the upstream has them."];
}

function ruleLines({ table, as, where, columns: named = {}, deletes }: TableRule): Line[] {
  const parts = [
    as !== undefined && `as ${as}`,
    where !== undefined && `where ${where}`,
    ...Object.entries(named).map(([name, given]) => `column ${name}: ${describeChoice(given)}`),
    deletes === "keep" && "deleted rows are kept",
  ];
  return [[toned("bold", table)], ...parts.flatMap((part) => (part ? indented(part) : []))];
}

export function arrivalNotes(table: string, arrival: Arrival): string[] {
  const counted = (names: string[], noun: string, fate: string): string | false =>
    names.length > 0 && `${countOf(names.length, noun)} ${fate}`;
  return [
    arrival.destination_table !== fullName(table) && `as ${arrival.destination_table}`,
    arrival.filtered && "filtered",
    counted(arrival.masked_columns, "column", "masked"),
    counted(arrival.omitted_columns, "column", "omitted"),
    counted(arrival.new_columns, "new column", "left out"),
    arrival.keeps_deleted && "archive",
  ].filter((note) => note !== false);
}

export function choiceLines({ columns: all }: RulePreview): Line[] {
  return columns(
    ["COLUMN", "TYPE", "KEY", "IN THE RULE AS", "CHOICES"],
    all.map(({ name, type, is_key, rule_key, choices }) => [
      name,
      type,
      is_key ? "key" : "",
      rule_key === name ? "" : (rule_key ?? ""),
      choices.join(", "),
    ]),
  );
}

export function previewLines({ table, error, arrival, sample }: RulePreview): Line[] {
  if (error) return problemLines(toned("red", "Error:"), error);
  const notes = arrival ? arrivalNotes(table, arrival) : [];
  const lists = {
    Omitted: arrival?.omitted_columns,
    "New, and left out": arrival?.new_columns,
    "No longer fit, and left out": arrival?.left_out,
  };
  return [
    [toned("bold", `${table}:`), ` ${notes.join(", ") || "arrives as it is"}`],
    ...(sample ? sampleLines(sample) : []),
    ...Object.entries(lists).flatMap(([title, names = []]) =>
      names.length > 0 ? `${title}: ${names.join(", ")}` : [],
    ),
  ];
}

function sampleLines({ columns: names, rows }: NonNullable<RulePreview["sample"]>): Line[] {
  if (rows.length === 0) return ["No row was found that would arrive."];
  const cut = (text: string): string => (text.length > CELL_CHARS_MAX ? `${text.slice(0, CELL_CHARS_MAX - 1)}…` : text);
  // A column of empty cells would be left out, and seem to be omitted.
  return columns(
    names,
    rows.map((row) => row.map((value) => (value ? cut(value) : toned("dim", value === null ? "NULL" : "''")))),
  );
}
