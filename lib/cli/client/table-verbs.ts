import type { Command } from "commander";
import { countOf, formatBytes, formatCount } from "../../domain/format";
import type { SchemaChangesView, SchemaChangeView } from "../../domain/views/schema-change-view";
import type { SourceView, TableListView } from "../../domain/views/view";
import { sourceRoute } from "./api";
import { existingRowsOption } from "./definition-options";
import { reportCopy, type WaitOptions } from "./source-verbs";
import { columns, indented, toned, type Line } from "./text";
import { action, addVerb, timeoutOption, type Client } from "./verb";

export function addTableVerbs(program: Command): void {
  addVerb(program, "tables <source>", "list the upstream's tables, and which of them are replicated", [
    "tidemark tables shop",
  ]).action(action(listTables));

  addVerb(program, "add <source> <new-tables...>", "start replicating tables", [
    `tidemark add shop invoices '"Sales"."Order Lines"' --wait`,
    "tidemark add shop orders --existing-rows merge",
  ])
    .addOption(existingRowsOption())
    .option("--wait", "wait until they have caught up")
    .addOption(timeoutOption().implies({ wait: true }))
    .action(action(addTables));

  addVerb(program, "remove <source> <tables...>", "stop replicating tables; their rows stay in the destination", [
    "tidemark remove shop audit.log",
  ]).action(action(removeTables));

  addVerb(program, "changes <source>", "show the changes of schema that wait for approval", [
    "tidemark changes shop",
  ]).action(action(listChanges));

  addVerb(program, "approve <source> [changes...]", "approve changes of schema by id, or all that wait", [
    "tidemark approve shop          # shows the DDL, and asks",
    "tidemark approve shop ID       # as tidemark changes showed it",
  ])
    .option("-y, --yes", "approve all without asking")
    .action(action(approveChanges));
}

async function listTables({ api, terminal }: Client, name: string): Promise<void> {
  const answer = await api.get<TableListView>(sourceRoute(name, "/tables"));
  const rows = answer.tables.map(({ table, chosen, estimated_rows, estimated_bytes, identity }) => [
    table,
    chosen ? toned("green", "yes") : toned("dim", "no"),
    `~${formatCount(estimated_rows)}`,
    formatBytes(estimated_bytes),
    identity,
  ]);
  terminal.result(answer, columns(["TABLE", "REPLICATED", "ROWS", "SIZE", "IDENTITY"], rows));
}

async function addTables(
  client: Client,
  name: string,
  tables: string[],
  options: WaitOptions & { existingRows?: string },
): Promise<void> {
  const body = { tables, existing_rows: options.existingRows };
  const source = await client.api.send<SourceView>("POST", sourceRoute(name, "/tables/add"), body);
  client.terminal.print([`Added ${countOf(tables.length, "table")} to ${name}.`]);
  await reportCopy(client, source, tables, options);
}

async function removeTables({ api, terminal }: Client, name: string, tables: string[]): Promise<void> {
  terminal.result(await api.send("POST", sourceRoute(name, "/tables/remove"), { tables }), [
    `Removed ${countOf(tables.length, "table")} from ${name}. The rows stay in the destination.`,
  ]);
}

async function listChanges({ api, terminal }: Client, name: string): Promise<void> {
  const answer = await api.get<SchemaChangesView>(sourceRoute(name, "/schema-changes"));
  terminal.result(answer, changeLines(answer.schema_changes));
}

async function approveChanges(
  { api, terminal }: Client,
  name: string,
  named: string[],
  { yes }: { yes?: boolean },
): Promise<void> {
  let approved = named;
  if (named.length === 0) {
    const { schema_changes } = await api.get<SchemaChangesView>(sourceRoute(name, "/schema-changes"));
    terminal.note(changeLines(schema_changes));
    approved = schema_changes.map(({ id }) => id);
    if (approved.length > 0) await terminal.confirm("This runs the DDL above in the destination.", yes);
  }
  for (const id of approved) await api.send("POST", sourceRoute(name, "/schema-changes/approve"), { id });
  terminal.result(
    { approved },
    approved.map((id) => `Approved ${id}.`),
  );
}

function changeLines(waiting: SchemaChangeView[]): Line[] {
  if (waiting.length === 0) return ["No change of schema waits for approval."];
  return waiting.flatMap(({ id, tables }): Line[] => [
    [toned("bold", `Change ${id}`)],
    ...tables.flatMap(({ table, changes, ddl, method }) => [
      `${table}, ${method === "refresh" ? "with a refresh" : "in place"}: ${changes.join("; ")}`,
      ...ddl.flatMap((statement) => indented(statement, "cyan")),
    ]),
  ]);
}
