import type { Command } from "commander";
import { formatCount } from "../../domain/format";
import { describeSavedRows, formatSavedSize, type SavedRows } from "../../domain/source/saved-rows";
import type { RecoveryView } from "../../domain/views/standby-view";
import type { SourceView } from "../../domain/views/view";
import { sourceRoute } from "./api";
import { CONNECTION_HELP, connectionOption, connectionsFrom, type Options } from "./definition-options";
import { leftLines } from "./move-lines";
import { columns, indented, shortTime, type Line } from "./text";
import { action, addVerb, type Client } from "./verb";

export function addRecoveryVerbs(program: Command): void {
  addVerb(program, "recover <source>", "go on after a failover or a lost slot", [
    "tidemark recover shop --dry-run",
    "tidemark recover shop --upstream env:NEW_PRIMARY_URL --primary none",
  ])
    .addOption(connectionOption("upstream"))
    .addOption(connectionOption("primary"))
    .option("--other-database", "replace the copy with another database of the same cluster")
    .option("--dry-run", "only say whether it would continue or copy again")
    .option("-y, --yes", "do not ask before copying every table again")
    .addHelpText("after", CONNECTION_HELP)
    .action(action(recoverSource));

  addVerb(program, "saved <source>", "list saved rows and copies of replaced tables, with their sizes", [
    "tidemark saved shop",
  ]).action(action(listSavedRows));

  addVerb(program, "discard <source> [names...]", "drop saved rows by name, or all of them", [
    "tidemark discard shop          # lists them, and asks",
    "tidemark discard shop tidemark_saved.orders_3fa85f64 --yes",
  ])
    .option("-y, --yes", "do not ask")
    .action(action(discardSavedRows));
}

function planLines({ other_upstream, saves_rows }: RecoveryView): Line[] {
  const rowsOf = (count: number | null): string => (count === null ? "no such table" : formatCount(count));
  const rows = other_upstream?.tables.map((one) => [
    one.table,
    rowsOf(one.upstream_rows),
    rowsOf(one.destination_rows),
  ]);
  return [
    ...(rows ? columns(["TABLE", "UPSTREAM ROWS", "DESTINATION ROWS"], rows) : []),
    ...(saves_rows ? ["Rows that this deletes or overwrites are saved in the destination first."] : []),
  ];
}

async function recoverSource(
  { api, terminal }: Client,
  name: string,
  options: Options & { yes?: boolean },
): Promise<void> {
  const request = { ...(await connectionsFrom(options, terminal)), other_database: options.otherDatabase };
  const recover = (how: object): Promise<RecoveryView> =>
    api.send("POST", sourceRoute(name, "/recover"), { ...request, ...how });
  const plan = await recover({ dry_run: true });
  const outcome = plan.method === "continue" ? "continue with no copy" : "copy every table again";
  if (options.dryRun) {
    terminal.result(plan, [`${name} would ${outcome}.`, ...indented(plan.reason), ...planLines(plan)]);
    return;
  }
  terminal.note(planLines(plan));
  if (plan.method === "resnapshot") await terminal.confirm(`${plan.reason} So ${name} must ${outcome}.`, options.yes);
  const done = await recover({ expected_method: plan.method });
  terminal.result(done, [`${name} will ${outcome}.`, ...indented(done.reason), ...leftLines(done.left)]);
}

function savedLines(saved: readonly SavedRows[]): Line[] {
  if (saved.length === 0) return ["No rows are saved."];
  return saved.flatMap((one) => [
    `${one.saved_at ? `${shortTime(one.saved_at)}  ` : ""}${describeSavedRows(one)} (${formatSavedSize([one])})`,
    ...indented(one.query, "cyan"),
  ]);
}

async function listSavedRows({ api, terminal }: Client, name: string): Promise<void> {
  const { saved_rows } = await api.get<SourceView>(sourceRoute(name));
  terminal.result({ saved_rows }, savedLines(saved_rows));
}

async function discardSavedRows(
  { api, terminal }: Client,
  name: string,
  named: string[],
  { yes }: { yes?: boolean },
): Promise<void> {
  const { saved_rows } = await api.get<SourceView>(sourceRoute(name));
  const names = named.length > 0 ? named : saved_rows.map((one) => one.name);
  const meant = saved_rows.filter((one) => names.includes(one.name));
  if (meant.length > 0) {
    terminal.note(savedLines(meant));
    await terminal.confirm("This drops what may be the last copy of these rows.", yes);
  }
  if (names.length > 0) await api.send("POST", sourceRoute(name, "/saved-rows/discard"), { names });
  terminal.result({ discarded: names }, names.length > 0 ? names.map((one) => `Discarded ${one}.`) : savedLines([]));
}
