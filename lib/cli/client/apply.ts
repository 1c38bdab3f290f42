/** Every step is tried dry before the first is taken, so a fault anywhere in the file changes nothing. */
import { countOf } from "../../domain/format";
import type { Problem } from "../../domain/problem";
import type { SourceChanges } from "../../domain/views/source-changes";
import type { DeletionView, PreflightCheck, PreflightView, SourceView } from "../../domain/views/view";
import { sourceRoute, type Api } from "./api";
import { EXIT, Failure, type ExitCode } from "./failure";
import { readOnlyLines } from "./move-lines";
import { readMigration } from "./read-move";
import { compareRules, NO_RULES, ruleChangeLines, weakeningCaution, type RuleChange } from "./rule-changes";
import { checkLines, remedyOf } from "./source-lines";
import { readSourcesFile, type WantedSource } from "./sources-file";
import { toned, type Line } from "./text";
import type { Environment } from "./variables";
import type { Client } from "./verb";
import { faultsFailure, readBounded } from "./yaml-file";

export interface ApplyOptions {
  dryRun?: boolean;
  check?: boolean;
  prune?: boolean;
  yes?: boolean;
}

type Action = "create" | "update" | "delete" | "none" | "leave";

interface Step extends SourceChanges {
  name: string;
  action: Action;
  rule_changes: RuleChange[];
  warnings: PreflightCheck[];
}

const WORDS: Record<Action, [planned: string, done: string]> = {
  create: ["would be created", "created"],
  update: ["would be changed", "changed"],
  delete: ["would be deleted", "deleted"],
  none: ["unchanged", "unchanged"],
  leave: ["not in the file; --prune would delete it", "not in the file, and left alone; --prune deletes it"],
};

export async function applyFile(
  client: Client,
  file: string,
  options: ApplyOptions,
  environment: Environment,
): Promise<ExitCode> {
  const { api, terminal } = client;
  const { dryRun = false, prune = false } = options;
  const shownName = file === "-" ? "standard input" : file;
  const wanted = readSourcesFile(shownName, await readBounded(file), environment);
  const sources = await api.get<SourceView[]>("/sources");
  const existing = new Map(sources.map((source) => [source.name, source]));
  refuseUnsetUrls(
    shownName,
    wanted.filter(({ name }) => !existing.has(name)),
  );
  const unset = wanted.flatMap(({ kept }) => kept.map(({ variable }) => variable));
  if (unset.length > 0) terminal.note([`Not set, so the stored connection strings stay: ${unset.join(", ")}`]);

  const byName = new Map(wanted.map((source) => [source.name, source]));
  const steps: Step[] = [];
  for (const source of wanted)
    steps.push(
      await naming(
        (problem) => `${shownName}, line ${lineOfRefusal(source, problem)}, source ${source.name}`,
        "Nothing was changed.",
        () => planSource(api, source, existing.get(source.name)),
      ),
    );
  // Deletions come last: they cannot be undone, and a step before them may yet fail.
  // No file can make a way back, so none takes one away.
  for (const { name, is_reverse } of sources)
    if (!byName.has(name) && !is_reverse) steps.push(stepOf(name, prune ? "delete" : "leave"));

  const changed = steps.some(({ action }) => action !== "none" && action !== "leave");
  const result = { dry_run: dryRun, changed, sources: steps };
  if (dryRun) {
    terminal.result(result, [
      ...steps.flatMap((step) => stepLines(step, 0)),
      changed ? "This was a dry run: nothing was changed." : "Nothing to change.",
    ]);
    return options.check && changed ? EXIT.negative : EXIT.ok;
  }
  const doomed = steps.filter(({ action }) => action === "delete").map(({ name }) => name);
  // A file from before the rules were made would otherwise take every mask off.
  const cautions = steps.flatMap(({ name, rule_changes }) => weakeningCaution(name, rule_changes) ?? []);
  if (doomed.length > 0)
    cautions.push(
      `This deletes ${countOf(doomed.length, "source")} for good: ${doomed.join(", ")}. The copied tables stay.`,
    );
  if (cautions.length > 0) await terminal.confirm(cautions.join(" "), options.yes);
  for (const step of steps) {
    const notes = await naming(
      () => `Source ${step.name}`,
      "The sources before it were applied. Apply the file again for the rest.",
      () => take(api, step, byName.get(step.name)),
    );
    terminal.print([...stepLines(step, 1), ...notes]);
  }
  terminal.result(result, changed ? [] : ["Nothing to change."]);
  return EXIT.ok;
}

function refuseUnsetUrls(file: string, newSources: WantedSource[]): void {
  const faults = newSources.flatMap(({ name, kept }) =>
    kept.map(({ variable, line }) => ({
      line,
      cause: `The variable ${variable} is not set, and the source ${name} does not exist yet.`,
      remedy: "Set each variable to a connection string.",
    })),
  );
  if (faults.length > 0) throw faultsFailure(file, faults);
}

function stepOf(name: string, action: Action): Step {
  return { name, action, fields: [], tables_added: [], tables_removed: [], rule_changes: [], warnings: [] };
}

async function planSource(api: Api, { name, definition }: WantedSource, stored: SourceView | undefined): Promise<Step> {
  if (stored) {
    const changes = await api.send<SourceChanges>("PUT", sourceRoute(name, "?dry_run=true"), definition);
    // What is compared is what is sent: JSON drops the fields that were left blank.
    const sent = JSON.parse(JSON.stringify(definition)) as object;
    const rule_changes = compareRules(stored.definition, { ...NO_RULES, ...sent });
    return { ...stepOf(name, changes.fields.length > 0 ? "update" : "none"), ...changes, rule_changes };
  }
  const { checks } = await api.send<PreflightView>("POST", "/preflight", definition);
  const errors = checks.filter(({ level }) => level === "error");
  if (!errors[0])
    return {
      ...stepOf(name, "create"),
      warnings: checks.filter(({ level, code }) => level === "warning" || code === "row_filter"),
    };
  throw new Failure(EXIT.refused, {
    code: errors[0].code,
    message: errors.map(({ message }) => message).join("\n"),
    hint: errors.map(remedyOf).join("\n"),
  });
}

/** Gives what there is to tell beside the step itself. */
async function take(api: Api, { name, action }: Step, source: WantedSource | undefined): Promise<Line[]> {
  if (action === "create") await api.send("POST", "/sources", source?.definition);
  else if (action === "update") await api.send("PUT", sourceRoute(name), source?.definition);
  if (action !== "delete") return [];
  const { move } = await readMigration(api, name);
  return readOnlyLines(await api.send<DeletionView>("DELETE", sourceRoute(name)), move);
}

/** The line of the rule that a refusal is about, or else that of the source. */
function lineOfRefusal({ line, ruleLines }: WantedSource, { code, message }: Problem): number {
  if (!["invalid_rule", "row_filter", "unknown_table"].includes(code)) return line;
  const names = (table: string): boolean =>
    message
      .split(table)
      .slice(1)
      .some((rest) => !/^[\w$]/.test(rest));
  return [...ruleLines].find(([table]) => names(table))?.[1] ?? line;
}

/** Adds to a refusal which source it is about, and how things stand. */
async function naming<Result>(
  placeOf: (problem: Problem) => string,
  outcome: string,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const { code, message, hint } = error.problem;
    throw new Failure(error.exitCode, {
      code,
      message: `${placeOf(error.problem)}: ${message}`,
      hint: `${hint}\n${outcome}`,
    });
  }
}

function stepLines(step: Step, tense: 0 | 1): Line[] {
  const { name, action, fields, tables_added, tables_removed, rule_changes, warnings } = step;
  return [
    [toned("bold", `${name}:`), ` ${WORDS[action][tense]}`, fields.length > 0 ? ` (${fields.join(", ")})` : ""],
    ...tables_added.map((table): Line => [toned("green", `  + ${table}`)]),
    ...tables_removed.map((table): Line => [toned("red", `  - ${table}`)]),
    ...ruleChangeLines(rule_changes),
    ...checkLines(warnings),
  ];
}
