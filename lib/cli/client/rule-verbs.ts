import { Option, type Command } from "commander";
import type { TableRule } from "../../domain/source/rules";
import type { RulePreview } from "../../domain/views/rule-view";
import type { SourceView, TableListView } from "../../domain/views/view";
import { sourceRoute, type Api } from "./api";
import { changeRules } from "./change-rules";
import { EXIT, Failure, usageFailure, type ExitCode } from "./failure";
import { fullName } from "./rule-changes";
import { choiceLines, previewLines, rulesLines } from "./rule-lines";
import { editRule, hasTableRuleFlags, tableRuleOptions, withRule, type TableRuleFlags } from "./rule-options";
import { action, addVerb, parseCount, type Client } from "./verb";

export function addRuleVerbs(program: Command): void {
  addVerb(program, "rules <source>", "show what a source excludes, renames, filters and masks", [
    "tidemark rules shop",
  ]).action(action(listRules));

  const rule = addVerb(program, "rule <source> <upstream-table>", "change a table's rule, and refresh the table", [
    "tidemark rule shop customers --column email=email --column password=omit --value note=hidden",
    `tidemark rule shop orders --where "region = 'eu'" --as sales --deletes keep`,
    "tidemark rule shop orders --remove",
  ]);
  const preview = addVerb(program, "preview <source> <upstream-table>", "show rows as a rule would let them arrive", [
    "tidemark preview shop customers                        # under the rule that it has",
    "tidemark preview shop customers --column phone=null    # with the flags of rule, and changes nothing",
  ]);
  for (const command of [rule, preview]) for (const option of tableRuleOptions()) command.addOption(option);
  rule
    .addOption(new Option("--remove", "remove the whole rule").conflicts(["as", "where", "deletes", "column", "value"]))
    .option("-y, --yes", "do not ask before weakening the rule")
    .action(action(changeRule));
  preview.option("--rows <count>", "how many, up to 20", parseCount, 5).action(action(previewRule));
}

async function listRules({ api, terminal }: Client, name: string): Promise<void> {
  const { exclude, destination_schemas, table_rules } = (await api.get<SourceView>(sourceRoute(name))).definition;
  const rules = { exclude, destination_schemas, table_rules };
  terminal.result(rules, rulesLines(rules));
}

async function changeRule(
  client: Client,
  name: string,
  table: string,
  options: TableRuleFlags & { remove?: boolean; yes?: boolean },
): Promise<void> {
  const { api } = client;
  if (!options.remove && !hasTableRuleFlags(options))
    throw usageFailure("No change was given.", `See tidemark rule --help. tidemark rules ${name} shows the rules.`);
  const source = await api.get<SourceView>(sourceRoute(name));
  const stored = await findRule(api, source, table);
  if (options.remove && !stored)
    throw usageFailure(
      `${name} has no rule for ${fullName(table)}.`,
      `tidemark rules ${name} shows those that it has.`,
    );
  const rule = options.remove ? null : await edited(api, name, stored ?? { table }, options);
  // One with nothing but its table would only stand in the way of a cutover.
  const kept = rule && Object.keys(rule).length > 1 ? rule : null;
  const table_rules = withRule(source.definition.table_rules, stored?.table ?? table, kept);
  await changeRules(client, source, { table_rules }, options.yes);
}

async function previewRule(
  { api, terminal }: Client,
  name: string,
  table: string,
  options: TableRuleFlags & { rows: number },
): Promise<ExitCode> {
  const stored = await findRule(api, await api.get<SourceView>(sourceRoute(name)), table);
  const answer = await ask(api, name, await edited(api, name, stored ?? { table }, options), options.rows);
  terminal.result(answer, [...choiceLines(answer), "", ...previewLines(answer)]);
  return answer.error ? EXIT.negative : EXIT.ok;
}

function ask(api: Api, name: string, rule: TableRule, rows: number): Promise<RulePreview> {
  return api.send("POST", sourceRoute(name, "/preview-rule"), { rule, rows });
}

async function edited(api: Api, name: string, rule: TableRule, flags: TableRuleFlags): Promise<TableRule> {
  const namesColumns = rule.columns && (flags.column ?? flags.value);
  return editRule(rule, flags, namesColumns ? (await ask(api, name, rule, 0)).columns : []);
}

/** A rule follows its table through a rename, and so may stand under a name that the upstream no longer has. */
async function findRule(api: Api, { name, definition }: SourceView, table: string): Promise<TableRule | undefined> {
  const named = definition.table_rules.find((rule) => fullName(rule.table) === fullName(table));
  if (named || definition.table_rules.length === 0) return named;
  const { tables } = await api.get<TableListView>(sourceRoute(name, "/tables"));
  const present = new Set(tables.map((one) => fullName(one.table)));
  for (const rule of definition.table_rules.filter((one) => !present.has(fullName(one.table)))) {
    const answer = await ask(api, name, { table: rule.table }, 0).catch((error: unknown) => {
      if (error instanceof Failure && error.problem.code === "unknown_table") return null;
      throw error;
    });
    if (answer && fullName(answer.table) === fullName(table)) return rule;
  }
  return undefined;
}
