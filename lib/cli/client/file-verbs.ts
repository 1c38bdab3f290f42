/** Zod and YAML are loaded by these verbs alone, so that the others start quickly. */
import { Option, type Command } from "commander";
import type { StandingDefinition } from "../../domain/views/source-changes";
import type { SourceView } from "../../domain/views/view";
import { sourceRoute } from "./api";
import type { ApplyOptions } from "./apply";
import type { Environment } from "./variables";
import { action, addVerb, type Client } from "./verb";

const FILE_HELP = `
The file:
  sources:
    - name: shop
      upstream_url: postgres://app:\${SHOP_PASSWORD}@db1/shop
      destination_url: \${COPY_URL}
      tables: [orders, sales.lines]
      table_rules:
        - table: orders
          columns: { card: omit }`;

export function addFileVerbs(program: Command, environment: Environment): void {
  addVerb(program, "apply <file>", "make the sources match a YAML file, or - for standard input", [
    "tidemark apply sources.yaml --dry-run",
    "tidemark apply sources.yaml --prune --yes",
  ])
    .option("--dry-run", "check everything and show what would change")
    .addOption(new Option("--check", "a dry run that exits with 7 if anything would change").implies({ dryRun: true }))
    .option("--prune", "also delete the sources that the file lacks")
    .option("-y, --yes", "do not ask before deleting a source or weakening a rule")
    .addHelpText("after", FILE_HELP)
    .action(
      action(async (client, file: string, options: ApplyOptions) =>
        (await import("./apply")).applyFile(client, file, options, environment),
      ),
    );

  addVerb(program, "export [sources...]", "print the file for apply, with variables in place of connection strings", [
    "tidemark export > sources.yaml",
  ]).action(action(exportSources));
}

async function exportSources({ api, terminal }: Client, named: string[]): Promise<void> {
  const names =
    named.length > 0
      ? new Set(named)
      : (await api.get<SourceView[]>("/sources")).flatMap(({ name, is_reverse }) => (is_reverse ? [] : name));
  const definitions: StandingDefinition[] = [];
  for (const name of names) definitions.push(await api.get(sourceRoute(name, "/definition")));
  const [{ writeSourcesFile }, { parse }] = await Promise.all([import("./sources-file"), import("yaml")]);
  const text = writeSourcesFile(definitions);
  if (terminal.json) terminal.result(parse(text), []);
  else terminal.document(text);
}
