/** Rules as the sources file and `--rule` spell them. No I/O. */
import type * as z from "zod";
import { COLUMN_CHOICES, tableRuleSchema, type TableRule } from "../../domain/source/rules";
import { Failure, usageFailure } from "./failure";
import { isMapping, parseYaml, type Path, type YamlFile } from "./yaml-file";

const RULE_EXAMPLE = "{table: customers, columns: {email: email, password: omit}}";

/**
 * The rule at `path`, with its constants as the numbers and booleans that they spell. A constant that would then read
 * otherwise, as `1.10` would, stays text.
 */
export function withTypedConstants(yaml: YamlFile, path: Path, rule: unknown): unknown {
  if (!isMapping(rule) || !isMapping(rule.columns)) return rule;
  const columns = Object.entries(rule.columns).map(([name, given]): [string, unknown] => {
    if (!isMapping(given) || given.value === undefined) return [name, given];
    const typed = yaml.typedAt([...path, "columns", name, "value"]);
    const staysText =
      typeof given.value === "string" && (typeof typed === "string" || JSON.stringify(typed) !== given.value);
    return [name, staysText ? given : { ...given, value: typed }];
  });
  return { ...rule, columns: Object.fromEntries(columns) };
}

interface RuleFault {
  /** Within the rule. */
  path: Path;
  cause: string;
  remedy: string;
}

/** `path` is the issue's, from the rule down. */
export function explainRuleIssue(rule: unknown, path: Path, issue: z.core.$ZodIssue): RuleFault {
  const fault = (cause: string, remedy: string): RuleFault => ({ path, cause, remedy });
  const fields = Object.keys(tableRuleSchema.shape).join(", ");
  if (!isMapping(rule)) return fault("This rule has no fields.", `Write a rule as ${RULE_EXAMPLE}.`);
  const [field = "", column] = path.map(String);
  if (issue.code === "unrecognized_keys" && path.length === 0) {
    const [key = ""] = issue.keys;
    const remedy = `The fields of a rule are: ${fields}. Between { and }, put a where that has a comma in double quotes.`;
    return { path: [key], cause: `A rule has no field "${key}".`, remedy };
  }
  if (field === "table" && rule.table === undefined)
    return fault("The rule has no table.", `Write a rule as ${RULE_EXAMPLE}.`);
  if (field !== "columns") return fault(`The rule's ${field} is not valid.`, `For ${field}: ${issue.message}.`);
  if (column === undefined || !isMapping(rule.columns))
    return fault(
      "The rule's columns are not valid.",
      "Give each column its choice, as in {email: email, password: omit}.",
    );
  if (rule.columns[column] === null)
    return fault(
      `Column ${column} has a bare null, which in YAML means no value at all.`,
      'To have NULL arrive, write "null" in quotes. To leave the column out, write omit.',
    );
  const choices = COLUMN_CHOICES.map((choice) => (choice === "null" ? '"null"' : choice)).join(", ");
  return fault(`Column ${column} has no valid choice.`, `For a column, write ${choices} or {value: TEXT}.`);
}

/** The shell has filled in its variables, so a `${` here is only text. */
export function readRuleFlag(text: string): TableRule {
  const yaml = parseFlag(text);
  const given = withTypedConstants(yaml, [], yaml.value);
  const { data, error } = tableRuleSchema.safeParse(given);
  if (data) return JSON.parse(JSON.stringify(data)) as TableRule;
  const faults = error.issues.map((issue) => explainRuleIssue(given, issue.path, issue));
  const each = (part: "cause" | "remedy"): string => [...new Set(faults.map((fault) => fault[part]))].join("\n");
  throw usageFailure(`--rule: ${each("cause")}`, each("remedy"));
}

function parseFlag(text: string): YamlFile {
  try {
    return parseYaml("--rule", Buffer.from(text));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    throw usageFailure(error.problem.message, `Write a rule as '${RULE_EXAMPLE}', or as JSON.`);
  }
}
