/** The file that `apply` reads and `export` writes. No I/O. */
import { isDeepStrictEqual } from "node:util";
import { Document, Scalar, visit } from "yaml";
import * as z from "zod";
import { SOURCES_MAX } from "../../domain/limits";
import { definitionSchema } from "../../domain/source/definition";
import type { TableRule } from "../../domain/source/rules";
import type { StandingDefinition } from "../../domain/views/source-changes";
import { fullName } from "./rule-changes";
import { explainRuleIssue, withTypedConstants } from "./rule-yaml";
import { describeEndpoint } from "./source-lines";
import { isPrintable, printable } from "./text";
import { escapeVariables, fillVariables, type Environment } from "./variables";
import { faultsFailure, isMapping, parseYaml, type Fault, type Path, type YamlFile } from "./yaml-file";

const SIDES = ["upstream", "destination", "primary"] as const;
const URL_FIELDS: string[] = SIDES.map((side) => `${side}_url`);
const FIELDS: Record<string, z.ZodType | undefined> = definitionSchema.shape;
const ALLOW_UNSET = "allow_unset_urls";
const EXAMPLES: Record<string, string | undefined> = {
  exclude: '["audit.*", "public.tmp_*"]',
  destination_schemas: "{public: eu}",
  table_rules: "[{table: customers, columns: {email: email}}]",
};
const LAYOUT =
  'Start with "sources:", and under it each source with "- name: NAME". tidemark export writes an example.';

export interface WantedSource {
  name: string;
  line: number;
  /** As the API takes it. */
  definition: Record<string, unknown>;
  /** Connection strings that the definition lacks, so that they stay as they are stored, and their variables. */
  kept: { field: string; variable: string; line: number }[];
  /** By the full name of a rule's table, the line of the rule. */
  ruleLines: Map<string, number>;
}

export function readSourcesFile(file: string, bytes: Uint8Array, environment: Environment): WantedSource[] {
  const reader = new SourcesReader(parseYaml(file, bytes), environment);
  const sources = reader.readAll();
  if (reader.faults.length > 0) throw faultsFailure(file, reader.faults);
  return sources;
}

class SourcesReader {
  readonly faults: Fault[] = [];
  private allowsUnset = false;

  constructor(
    private readonly yaml: YamlFile,
    private readonly environment: Environment,
  ) {}

  readAll(): WantedSource[] {
    const root = this.yaml.value;
    if (!isMapping(root)) return this.fault([], 'The file has no "sources".', LAYOUT);
    // Fields that start with x- are a place for anchors.
    for (const key of Object.keys(root))
      if (key !== "sources" && key !== ALLOW_UNSET && !key.startsWith("x-"))
        this.fault([key], unknownField(key), LAYOUT);
    const allowsUnset = z.stringbool().safeParse(root[ALLOW_UNSET] ?? "false");
    if (!allowsUnset.success)
      this.fault([ALLOW_UNSET], `${ALLOW_UNSET} is neither true nor false.`, "Write one of those.");
    this.allowsUnset = allowsUnset.data ?? false;
    if (!Array.isArray(root.sources)) return this.fault(["sources"], '"sources" is missing or is not a list.', LAYOUT);
    if (root.sources.length > SOURCES_MAX)
      return this.fault(
        ["sources"],
        `There are more than ${SOURCES_MAX} sources.`,
        "Run a second Tidemark for the rest.",
      );

    const sources = root.sources.flatMap((entry, at) => this.readSource(entry, ["sources", at]));
    const lines = new Map<string, number>();
    for (const { name, line } of sources) {
      const earlier = lines.get(name);
      if (earlier)
        this.faults.push({
          line,
          cause: `The source ${name} is on line ${earlier} too.`,
          remedy: "Give each source its own name.",
        });
      else lines.set(name, line);
    }
    return sources;
  }

  private readSource(entry: unknown, path: Path): WantedSource[] {
    if (!isMapping(entry)) return this.fault(path, "This source has no fields.", LAYOUT);
    const faultsBefore = this.faults.length;
    const definition: WantedSource["definition"] = { primary_url: null };
    const kept: WantedSource["kept"] = [];
    for (const [field, given] of Object.entries(entry)) {
      const at = [...path, field];
      const schema = Object.hasOwn(FIELDS, field) ? FIELDS[field] : undefined;
      if (!schema)
        this.fault(at, unknownField(field), `The fields of a source are: ${Object.keys(FIELDS).join(", ")}.`);
      // An empty `tables` is more likely a list that was commented out than a wish for every table.
      else if (field === "tables" || (given === null ? schema.safeParse(null).success : given !== undefined)) {
        const unset: { variable: string; at: Path }[] = [];
        const written =
          field === "table_rules" && Array.isArray(given)
            ? given.map((rule, index) => withTypedConstants(this.yaml, [...at, index], rule))
            : given;
        definition[field] = typed(schema, this.fill(written ?? null, at, unset));
        if (unset[0] && this.allowsUnset && URL_FIELDS.includes(field)) {
          kept.push({ field, variable: unset[0].variable, line: this.yaml.lineOf(at) });
          definition[field] = undefined;
        } else
          for (const { variable, at } of unset)
            this.fault(
              at,
              `The variable ${variable} is not set, or is empty.`,
              "Export each variable before you apply the file.",
            );
      }
    }
    if (this.faults.length > faultsBefore) return [];

    const { error } = definitionSchema.safeParse(definition);
    for (const issue of error?.issues ?? []) {
      const field = String(issue.path[0]);
      if (kept.some((each) => each.field === field)) continue;
      const [, index, ...within] = issue.path;
      if (field === "table_rules" && typeof index === "number") {
        const fault = explainRuleIssue((definition[field] as unknown[])[index], within, issue);
        this.fault([...path, field, index, ...fault.path], fault.cause, fault.remedy);
      } else this.fault([...path, ...issue.path], ...explain(field, definition[field], issue));
    }
    if (this.faults.length > faultsBefore) return [];
    const ruleLines = new Map(
      ((definition.table_rules ?? []) as TableRule[]).map(({ table }, index) => [
        fullName(table),
        this.yaml.lineOf([...path, "table_rules", index]),
      ]),
    );
    return [{ name: String(definition.name), line: this.yaml.lineOf(path), definition, kept, ruleLines }];
  }

  private fill(value: unknown, at: Path, unset: { variable: string; at: Path }[]): unknown {
    if (typeof value === "string") {
      const filled = fillVariables(value, this.environment);
      if (filled.isMalformed)
        this.fault(
          at,
          "A ${ starts no variable.",
          "Write ${NAME} or ${NAME:-default}, or $${ for the characters themselves.",
        );
      unset.push(...filled.unset.map((variable) => ({ variable, at })));
      return filled.text;
    }
    const fillPart = (part: unknown, step: PropertyKey): unknown => this.fill(part, [...at, step], unset);
    if (Array.isArray(value)) return value.map(fillPart);
    if (isMapping(value))
      return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, fillPart(part, key)]));
    return value;
  }

  private fault(path: Path, cause: string, remedy: string): [] {
    this.faults.push({ line: this.yaml.lineOf(path), cause, remedy });
    return [];
  }
}

/** Text becomes a number only in a field that takes no text. */
function typed(schema: z.ZodType, value: unknown): unknown {
  if (typeof value !== "string" || schema.safeParse(value).success) return value;
  return /^\s*\d+(_\d{3})*\s*$/.test(value) ? Number(value.replaceAll("_", "")) : value;
}

/** What does not look like a name may be part of a password. */
function unknownField(key: string): string {
  return /^[\w -]{1,40}$/.test(key) ? `There is no field "${key}" here.` : "This is not a field's name.";
}

function explain(field: string, value: unknown, issue: z.core.$ZodIssue): [cause: string, remedy: string] {
  if (value === undefined)
    return [`The source has no ${field}.`, "Give each source a name, an upstream_url and a destination_url."];
  if (field === "tables" && issue.code === "invalid_union")
    return [
      "tables is not a choice of tables.",
      "Write all, a list such as [orders, sales.lines], or {schemas: [sales]}.",
    ];
  if (field === "wal_bytes_max" && issue.code === "invalid_union")
    return ["wal_bytes_max is not a limit.", "Write bytes as digits alone, auto, or null for no limit."];
  const example = EXAMPLES[field];
  if (example && issue.code === "invalid_type")
    return [`${field} does not have the right form.`, `Write ${field}: ${example}.`];
  if (issue.code === "invalid_value")
    return [`${field} has a value that it does not take.`, `For ${field}, write one of: ${issue.values.join(", ")}.`];
  if (issue.code === "invalid_type" && issue.expected === "number")
    return [`${field} is not a whole number.`, "Write digits alone, with no unit."];
  return [`${field} is not valid.`, `For ${field}: ${issue.message}.`];
}

/** Leaves out what has its default, and puts a variable in the place of each connection string. */
export function writeSourcesFile(definitions: StandingDefinition[]): string {
  const variables = new Set<string>();
  const entries = definitions.map(({ definition, chosen_by_hand }) => {
    const { name, upstream: _upstream, destination: _destination, primary, tables, ...settings } = definition;
    const entry: Record<string, unknown> = { name };
    for (const side of SIDES) {
      const endpoint = definition[side];
      if (!endpoint) continue;
      const reference = new Scalar(`\${${newVariable(`${name}_${side}_url`, variables)}}`);
      entry[`${side}_url`] = Object.assign(reference, { comment: ` ${printable(describeEndpoint(endpoint))}` });
    }
    entry.tables = escaped(tables);
    for (const [field, value] of Object.entries(settings)) {
      const byDefault = field === "horizon_guard" && !primary ? "off" : FIELDS[field]?.parse(undefined);
      if (!isDeepStrictEqual(value, byDefault)) entry[field] = escaped(value);
    }
    const node = new Document().createNode(entry);
    if (chosen_by_hand)
      node.commentBefore =
        " Tables were added or removed by hand, so they are listed. New tables do not join a list by themselves.";
    return node;
  });

  const document = new Document({ [ALLOW_UNSET]: true, sources: entries }, { compat: "yaml-1.1" });
  document.commentBefore = ` For tidemark apply. With ${ALLOW_UNSET}, a source that exists keeps a connection string whose variable is not set.`;
  visit(document, {
    Scalar(_, node) {
      // Plain, these two would be read as a stray no-break space and as a merge.
      const text = String(node.value);
      if (!isPrintable(text) || /[^\S ]|^<<$/.test(text)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}

/** Variables are filled in in values, and not in keys. */
function escaped(value: unknown): unknown {
  if (typeof value === "string") return escapeVariables(value);
  if (Array.isArray(value)) return value.map(escaped);
  if (!isMapping(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, escaped(part)]));
}

/** The sources `a-b` and `a_b` must not share one, and none may start with a digit. */
function newVariable(wanted: string, taken: Set<string>): string {
  let variable = wanted.toUpperCase().replaceAll("-", "_").replace(/^\d/, "_$&");
  while (taken.has(variable)) variable += "_";
  taken.add(variable);
  return variable;
}
