import { Option, type Command } from "commander";
import type { FinishView, MoveView } from "../../domain/views/move-view";
import { sourceRoute } from "./api";
import { readConnection } from "./definition-options";
import { EXIT, Failure, usageFailure, type ExitCode } from "./failure";
import { runJob, waitsByDefault } from "./job-verbs";
import { finishLines, otherSide } from "./move-lines";
import { readMigration } from "./read-move";
import { describeEndpoint } from "./source-lines";
import type { WaitOptions } from "./source-verbs";
import type { Terminal } from "./terminal";
import { action, addVerb, parseSeconds, type Client } from "./verb";

interface CutoverOptions extends WaitOptions {
  rehearse?: boolean;
  /** Undefined leaves it to the API, whose default depends on `reverse` and `pgbouncer`. */
  stopWriters?: boolean;
  upstreamLost?: boolean;
  reverse?: boolean;
  pgbouncer?: string[];
  pgbouncerDatabase?: string;
  pauseSecondsMax?: number | "none";
  accept?: string[];
  yes?: boolean;
}

const PGBOUNCER_HELP = `
Before a cutover with --pgbouncer, edit each PgBouncer's file so that it leads to the destination, and do not reload it.
To keep a console's password out of the process list and the shell's history, give env:NAME to read the variable NAME,
or - to read a line of standard input.`;

export function addMoveVerbs(program: Command): void {
  const cutover = addVerb(program, "cutover <source>", "end replication, and make the destination ready for writes", [
    "tidemark cutover shop --reverse --rehearse",
    "tidemark cutover shop --stop-writers --yes && ./switch-application",
    "tidemark cutover shop --reverse --pgbouncer env:CONSOLE_URL --pgbouncer-database shop",
    "tidemark cutover shop_back --reverse    # go back",
  ])
    .option("--rehearse", "change nothing; exits with 7 unless it is ready")
    .addOption(new Option("--reverse", "keep a way back: a source to the upstream").conflicts("upstreamLost"))
    .addOption(
      new Option(
        "--stop-writers",
        "make the upstream read-only, and end its sessions; the default with --reverse or --pgbouncer",
      ).conflicts("upstreamLost"),
    )
    .option("--no-stop-writers", "with --reverse: you stop them yourself")
    .addOption(
      new Option("--pgbouncer <connection>", "hold clients in the PgBouncer of this admin console; repeat it for each")
        .argParser((given, earlier: string[] | undefined) => [...(earlier ?? []), given])
        .conflicts("upstreamLost"),
    )
    .option("--pgbouncer-database <database>", "the database's name in PgBouncer's file")
    .option(
      "--pause-seconds-max <duration>",
      "give up a longer pause, or none; by default 30 with --pgbouncer, and otherwise none",
      (text) => (text === "none" ? text : parseSeconds(text)),
    )
    .option("--upstream-lost", "go on with what the destination has")
    .option("--accept <codes...>", "go on although these things are not carried")
    .option("-y, --yes", "do not ask")
    .addHelpText("after", PGBOUNCER_HELP);
  waitsByDefault(cutover).action(action(cutOver));

  addVerb(program, "finish <source>", "end a move: delete its sources, and remove what Tidemark made on both sides", [
    "tidemark finish shop",
  ])
    .option("-y, --yes", "do not ask")
    .option("--force", "go on past what cannot be removed, and name it")
    .action(action(finishMove));

  addVerb(program, "allow-writes <source>", "let the upstream take writes again after --stop-writers", [
    "tidemark allow-writes shop",
  ]).action(
    action(async ({ api, terminal }, name: string) => {
      const answer = await api.send("POST", sourceRoute(name, "/cutover/allow-writes"));
      terminal.result(answer, [`The cutover of ${name} does not keep its upstream from taking writes.`]);
    }),
  );
}

async function cutOver(client: Client, name: string, options: CutoverOptions): Promise<ExitCode> {
  const { rehearse, stopWriters, upstreamLost, reverse, pauseSecondsMax } = options;
  const pgbouncer = await poolersFrom(options, client.terminal);
  const { move } = await readMigration(client.api, name);
  // The API would advise a new source.
  if (move.flow && move.flow.source !== name)
    throw new Failure(EXIT.refused, {
      code: "source_cut_over",
      message: `The source ${name} has been cut over, and the ${move.flow.from} database takes writes.`,
      hint: `To ${move.next_step === "go_back" ? "go back" : "cut over again"}: tidemark cutover ${move.flow.source} --reverse`,
    });
  if (!rehearse) await client.terminal.confirm(consequencesOf(name, move, options), options.yes);
  return runJob(
    client,
    sourceRoute(name, "/cutover"),
    {
      rehearse,
      stop_writers: stopWriters,
      upstream_lost: upstreamLost,
      reverse,
      pgbouncer,
      pause_seconds_max: pauseSecondsMax === "none" ? null : pauseSecondsMax,
      accept: options.accept?.flatMap((codes) => codes.split(",").filter(Boolean)),
    },
    options,
  );
}

async function poolersFrom(
  { pgbouncer: consoles, pgbouncerDatabase: database }: CutoverOptions,
  terminal: Terminal,
): Promise<{ urls: string[]; database: string } | undefined> {
  if (consoles === undefined && database === undefined) return undefined;
  if (consoles === undefined || !database)
    throw usageFailure(
      "--pgbouncer and --pgbouncer-database go together.",
      "Give each PgBouncer's admin console, and the name of the database in its file.",
    );
  const urls: string[] = [];
  for (const given of consoles) urls.push(await readConnection("pgbouncer", given, terminal));
  return { urls, database };
}

function consequencesOf(name: string, { flow, old }: MoveView, options: CutoverOptions): string {
  const { stopWriters, upstreamLost, reverse, pgbouncer } = options;
  return [
    flow?.source === name && flow.from === "new" && `This goes back to the old database, ${describeEndpoint(old)}.`,
    `This ends the replication of ${name} for good.`,
    pgbouncer && "PgBouncer holds its clients, and then leads them to the destination.",
    (stopWriters ?? reverse ?? pgbouncer) && "The upstream is made read-only, and its sessions are ended.",
    upstreamLost && "Commits that have not reached the destination are lost.",
    flow && (reverse ? "A reverse source then keeps the upstream current." : "There will be no way back."),
  ]
    .filter(Boolean)
    .join(" ");
}

async function finishMove(
  { api, terminal }: Client,
  name: string,
  { yes, force }: { yes?: boolean; force?: boolean },
): Promise<void> {
  const { move } = await readMigration(api, name);
  const { takes_writes: kept, flow, sources, next_source } = move;
  // Told before the question, which would make no sense.
  if (!move.may_finish || !kept)
    throw new Failure(EXIT.refused, {
      code: "not_cut_over",
      message: `There is no move to finish until a cutover of ${next_source} has ended.`,
      hint: "Cut it over, or wait for its cutover. To give the move up, delete the source.",
    });
  const consequences = [
    `The application stays on the ${kept} database, ${describeEndpoint(move[kept])}.`,
    `This deletes ${sources.join(", ")}, with the slots, the publications and the schema tidemark on both sides.`,
    flow
      ? `The ${otherSide(kept)} database stays read-only, and there is then no way back to it.`
      : `If the ${otherSide(kept)} database is read-only, it stays so.`,
    "Your tables and any saved rows stay.",
  ];
  await terminal.confirm(consequences.join(" "), yes);
  const answer = await api.send<FinishView>("POST", sourceRoute(name, "/finish"), { force });
  terminal.result(answer, finishLines(answer));
}
