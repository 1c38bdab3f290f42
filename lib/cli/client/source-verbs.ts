import { Option, type Command } from "commander";
import { countOf, someNames } from "../../domain/format";
import type { RulePreview } from "../../domain/views/rule-view";
import { describeUndelivered } from "../../domain/views/undelivered";
import type {
  DeletionView,
  EventListView,
  MigrationView,
  PreflightView,
  SourceView,
  WaitView,
} from "../../domain/views/view";
import { sourceRoute } from "./api";
import { changeRules } from "./change-rules";
import { addDefinitionOptions, definitionFrom, type Options } from "./definition-options";
import { EXIT, usageFailure, type ExitCode } from "./failure";
import { awaitCatchUp, watch } from "./follow";
import { noteLeftovers } from "./leftover-verbs";
import { hasBegun, leftLines, otherSide, readOnlyLines } from "./move-lines";
import { printMove, readMigration } from "./read-move";
import { NO_RULES, type Rules } from "./rule-changes";
import { previewLines } from "./rule-lines";
import { hasSourceRuleFlags, rulesFrom, unexcludeOption, type SourceRuleFlags } from "./rule-options";
import { checkLines, isCopying, isHealthy, listLines, statusLines } from "./source-lines";
import { columns, shortTime, toned, type Line } from "./text";
import { action, addVerb, parseCount, timeoutOption, type Client } from "./verb";

export interface WaitOptions {
  wait?: boolean;
  timeout?: number;
}

export function addSourceVerbs(program: Command): void {
  const create = addVerb(program, "create <name>", "create a source, of all tables unless told otherwise", [
    "tidemark create shop --upstream env:SHOP_URL --destination env:COPY_URL --wait",
    "tidemark create shop --upstream - --destination - --tables orders sales.lines --dry-run",
    "tidemark create reports --exclude 'audit.*' --rule '{table: customers, columns: {email: email}}' --preview",
  ]);
  addDefinitionOptions(create)
    .option("--publication <publication>", "use this publication as it is")
    .option("--dry-run", "only run the checks")
    .addOption(new Option("--preview", "a dry run that also shows rows under each --rule").implies({ dryRun: true }))
    .option("--wait", "wait until the copy has caught up")
    .addOption(timeoutOption().implies({ wait: true }))
    .addHelpText(
      "after",
      "Without --upstream and --destination, TIDEMARK_UPSTREAM_URL and TIDEMARK_DESTINATION_URL are read.",
    )
    .action(action(createSource));

  addVerb(program, "list", "list the sources", ["tidemark list", "tidemark list --json | jq -r '.[].name'"]).action(
    action((client) => showStatus(client, undefined, { once: true })),
  );

  addVerb(program, "status [source]", "show a source and its tables; on a terminal, live while they are copied", [
    "tidemark status shop",
    "tidemark status shop --json | jq .lag_seconds",
    "tidemark status --check || echo trouble",
  ])
    .addOption(new Option("-w, --watch", "stay live until Ctrl-C").conflicts(["once", "json", "check"]))
    .option("--once", "print once, also during a copy")
    .addOption(
      new Option("--check", "exit with 7 if it, a table or its standby has stopped, or its upstream is silent").implies(
        { once: true },
      ),
    )
    .action(action(showStatus));

  const update = addVerb(program, "update <source>", "change a source's settings, tables or connection strings", [
    "tidemark update shop --upstream env:SHOP_URL    # a new password, with no new copy",
    "tidemark update shop --schema-changes hold --verify-every-seconds 1d",
    "tidemark update shop --exclude 'public.tmp_*' --destination-schema public=eu",
  ]);
  addDefinitionOptions(update)
    .addOption(unexcludeOption())
    .option("-y, --yes", "do not ask before weakening a rule")
    .action(action(updateSource));

  addVerb(program, "pause <source>", "stop replicating; the upstream keeps WAL meanwhile", [
    "tidemark pause shop",
  ]).action(action((client, name: string) => setRunning(client, name, "pause")));
  addVerb(program, "resume <source>", "go on after a pause or a failure", ["tidemark resume shop"]).action(
    action((client, name: string) => setRunning(client, name, "resume")),
  );

  addVerb(program, "wait <source> [tables...]", "wait until all that the upstream has now is in the destination", [
    "tidemark wait shop --timeout 5m && ./run-report",
    "tidemark wait shop orders",
  ])
    .addOption(timeoutOption())
    .option("--primary", "wait for the position of a standby's primary")
    .action(action(waitForSource));

  addVerb(program, "events <source>", "show what was done to a source, oldest first", [
    "tidemark events shop --limit 200",
  ])
    .option("--limit <count>", "how many of the newest", parseCount, 30)
    .action(action(showEvents));

  addVerb(program, "delete <source>", "delete a source, its slots and its publications; the copied tables stay", [
    "tidemark delete shop",
    "tidemark delete shop --yes --force",
  ])
    .option("-y, --yes", "do not ask")
    .option("--allow-writes", "also undo --stop-writers; otherwise the upstream stays read-only")
    .option("--force", "forget the source even if a server is out of reach")
    .action(action(deleteSource));
}

async function createSource(
  client: Client,
  name: string,
  options: Options & WaitOptions & SourceRuleFlags,
): Promise<ExitCode> {
  const { api, terminal } = client;
  const fromEnvironment = { upstream: "env:TIDEMARK_UPSTREAM_URL", destination: "env:TIDEMARK_DESTINATION_URL" };
  const rules = await rulesFrom(options, NO_RULES);
  const definition = { name, ...(await definitionFrom({ ...fromEnvironment, ...options }, terminal)), ...rules };
  const preflight = await api.send<PreflightView>("POST", "/preflight", definition);
  const fails = preflight.checks.some(({ level }) => level === "error");
  if (options.dryRun) {
    const passed = preflight.checks.filter(({ level }) => level === "ok");
    const previews = options.preview && !fails ? await previewRules(client, definition) : undefined;
    terminal.result({ ...preflight, previews }, [
      ...(previews ?? []).flatMap((preview) => [...previewLines(preview), ""]),
      ...checkLines(preflight.checks),
      `${countOf(passed.length, "check")} passed. The source ${fails ? "cannot" : "can"} be created.`,
    ]);
    return fails ? EXIT.negative : EXIT.ok;
  }
  // Creating refuses with the first error alone.
  const firstError = preflight.checks.find(({ level }) => level === "error");
  terminal.note(checkLines(preflight.checks.filter((check) => check !== firstError)));
  const source = await api.send<SourceView>("POST", "/sources", definition);
  terminal.print([`Created ${name}, with ${countOf(source.exports.length, "table")}.`]);
  await reportCopy(client, source, undefined, options);
  return EXIT.ok;
}

async function previewRules({ api }: Client, definition: Options & Partial<Rules>): Promise<RulePreview[]> {
  const { upstream_url: url, primary_url, destination_schemas, table_rules = [] } = definition;
  const previews: RulePreview[] = [];
  for (const rule of table_rules)
    previews.push(await api.send("POST", "/connections/preview-rule", { url, primary_url, destination_schemas, rule }));
  return previews;
}

/** Ends a verb that has started a copy. */
export async function reportCopy(
  client: Client,
  source: SourceView,
  tables: string[] | undefined,
  { wait, timeout }: WaitOptions,
): Promise<void> {
  if (!wait) {
    client.terminal.result(source, [`Follow the copy with: tidemark status ${source.name}`]);
    return;
  }
  const answer = await awaitCatchUp(client, source.name, { tables }, timeout);
  client.terminal.result(await client.api.get(sourceRoute(source.name)), [
    `Caught up to ${answer.offset}.`,
    ...reservationLines(answer),
  ]);
}

async function showStatus(
  client: Client,
  name: string | undefined,
  options: { watch?: boolean; once?: boolean; check?: boolean },
): Promise<ExitCode> {
  const { api, terminal } = client;
  if (options.watch && !terminal.isLive)
    throw usageFailure("--watch needs a terminal.", "In a script, use status --json or wait.");
  const draw = (state: SourceView | SourceView[], rows?: number): Line[] =>
    Array.isArray(state) ? listLines(state) : statusLines(state, rows);
  const state = await watch(client, {
    read: () => api.get<SourceView | SourceView[]>(name === undefined ? "/sources" : sourceRoute(name)),
    draw,
    isOver: (state) => !options.watch && (options.once === true || !terminal.isLive || ![state].flat().some(isCopying)),
  });
  terminal.result(state, draw(state));
  if (name !== undefined) await printMove(client, name);
  await noteLeftovers(client, name);
  return options.check && ![state].flat().every(isHealthy) ? EXIT.negative : EXIT.ok;
}

async function updateSource(
  client: Client,
  name: string,
  options: Options & SourceRuleFlags & { yes?: boolean },
): Promise<void> {
  const { api, terminal } = client;
  const patch = await definitionFrom(options, terminal);
  if (hasSourceRuleFlags(options)) {
    const source = await api.get<SourceView>(sourceRoute(name));
    await changeRules(client, source, { ...patch, ...(await rulesFrom(options, source.definition)) }, options.yes);
    return;
  }
  if (Object.values(patch).every((value) => value === undefined))
    throw usageFailure("No change was given.", "See tidemark update --help.");
  terminal.result(await api.send("PATCH", sourceRoute(name), patch), [`Updated ${name}.`]);
}

async function setRunning({ api, terminal }: Client, name: string, verb: "pause" | "resume"): Promise<void> {
  terminal.result(await api.send("POST", sourceRoute(name, `/${verb}`)), [
    verb === "pause"
      ? `Paused ${name}. The upstream keeps its WAL until it is resumed, up to wal_bytes_max.`
      : `Resumed ${name}.`,
  ]);
}

async function waitForSource(
  client: Client,
  name: string,
  tables: string[],
  options: WaitOptions & { primary?: boolean },
): Promise<void> {
  const request = { ...(tables.length > 0 && { tables }), ...(options.primary && { relative_to: "primary" as const }) };
  const answer = await awaitCatchUp(client, name, request, options.timeout);
  client.terminal.result(answer, [
    `Caught up to ${answer.offset} of the ${answer.relative_to}.`,
    ...reservationLines(answer),
  ]);
}

async function showEvents({ api, terminal }: Client, name: string, { limit }: { limit: number }): Promise<void> {
  const answer = await api.get<EventListView>(sourceRoute(name, `/events?limit=${limit}`));
  const tones = { info: "dim", warning: "yellow", error: "red" } as const;
  const rows = answer.events
    .toReversed()
    .map(({ at, level, actor, table, message }) => [
      shortTime(at),
      toned(tones[level], level),
      actor ?? "",
      table ?? "",
      message,
    ]);
  terminal.result(answer, columns(["TIME", "LEVEL", "BY", "TABLE", "EVENT"], rows));
}

async function deleteSource(
  { api, terminal }: Client,
  name: string,
  { yes, force = false, allowWrites = false }: { yes?: boolean; force?: boolean; allowWrites?: boolean },
): Promise<void> {
  // A name that does not exist is told before the question.
  const migration = await readMigration(api, name);
  const losses = describeUndelivered(await api.get<SourceView>(sourceRoute(name))).map((loss) => ` ${loss}`);
  await terminal.confirm(
    `This ends the replication of ${name} for good. The copied tables stay.${losses.join("")}${deletionCaution(name, migration, allowWrites)}`,
    yes,
  );
  const query = new URLSearchParams({ force: String(force), allow_writes: String(allowWrites) });
  const answer = await api.send<DeletionView>("DELETE", sourceRoute(name, `?${query.toString()}`));
  terminal.result(answer, [
    `Deleted ${name}.`,
    ...leftLines(answer.left),
    ...readOnlyLines(answer, migration.move),
    ...(answer.saved_rows ?? []).map(({ name }) => `Saved rows stay in the destination: ${name}`),
  ]);
}

function deletionCaution(name: string, { move, writers_stopped }: MigrationView, allowWrites: boolean): string {
  if (move.flow && hasBegun(move)) {
    const left = `the ${otherSide(move.flow.from)} database`;
    return move.flow.source === name
      ? ` There is then no way back to ${left}, which gets its triggers and foreign keys back and stays read-only.`
      : ` The move goes on: ${move.flow.source} keeps ${left} current, and that stays read-only.`;
  }
  if (!writers_stopped) return "";
  return allowWrites
    ? " The upstream takes writes again, and its sessions are ended."
    : " The upstream stays read-only, unless you give --allow-writes.";
}

function reservationLines({ inserts_only }: WaitView): Line[] {
  if (inserts_only.length === 0) return [];
  return [[toned("yellow", "Inserts only, with no updates and deletes: "), someNames(inserts_only)]];
}
