/** The flags that stand for the fields of a definition. */
import { InvalidArgumentError, Option, type Command } from "commander";
import { usageFailure } from "./failure";
import { sourceRuleOptions } from "./rule-options";
import type { Terminal } from "./terminal";
import { parseCount, parseSeconds } from "./verb";

export type Side = "upstream" | "destination" | "primary";
export type Options = Record<string, unknown>;

const SIDES: Side[] = ["upstream", "destination", "primary"];

/** The values of flags that are no strings in a definition. */
const WORDS = new Map(Object.entries({ never: null, none: null, true: true, false: false }));

export const CONNECTION_HELP = `
A connection string on the command line shows in the process list and the shell's history. In its place, give
env:NAME to read the variable NAME, or - to read a line of standard input (upstream, destination, then primary).`;

export function existingRowsOption(): Option {
  return new Option("--existing-rows <mode>", "what to do with rows that a destination table holds").choices([
    "refuse",
    "merge",
    "keep",
  ]);
}

export function connectionOption(side: Side): Option {
  const what = side === "primary" ? "a standby upstream's primary" : `the ${side}`;
  return new Option(`--${side} <connection>`, `the connection string of ${what}`);
}

/** Each is named after its field. */
/** `null` is how the API and the sources file spell none. */
function parseWalBytesMax(text: string): number | string {
  if (text === "null") return "none";
  if (text === "auto" || text === "none") return text;
  if (/^\s*\d+\s*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give bytes as digits alone, such as 10737418240 for 10 GiB, or auto, or none.");
}

function settingOptions(): Option[] {
  return [
    existingRowsOption(),
    new Option("--keyless-tables <mode>", "give them REPLICA IDENTITY FULL, or take only their inserts").choices([
      "full_identity",
      "append_only",
    ]),
    new Option("--default-privileges <mode>", "whether the destination's apply to new tables").choices([
      "revoke",
      "keep",
    ]),
    new Option("--allow-locale-change [boolean]", "let the destination have another locale")
      .choices(["true", "false"])
      .preset("true"),
    new Option("--destination-writes <mode>", "whether others may write to the destination before a cutover").choices([
      "allowed",
      "refused",
    ]),
    new Option("--on-table-trouble <mode>", "hold that table alone, or stop the source").choices(["isolate", "halt"]),
    new Option("--schema-changes <mode>", "make them, or hold the table for approval").choices(["follow", "hold"]),
    new Option("--sequences <mode>", "how sequences are carried").choices(["follow", "locked", "off"]),
    new Option("--horizon-guard <mode>", "keep a standby's slot valid").choices(["ephemeral", "persistent", "off"]),
    new Option("--verify-every-seconds <duration>", "verify on a schedule, such as 1d, or never").argParser((text) =>
      text === "never" ? text : parseSeconds(text),
    ),
    new Option("--copy-connections <count>", "COPY pipes at once").argParser(parseCount),
    new Option("--copy-bytes-per-second-max <bytes>", "what copies may read each second, or none").argParser((text) =>
      text === "none" ? text : parseCount(text),
    ),
    new Option("--snapshot-seconds-max <duration>", "how long a snapshot is held, such as 15m").argParser(parseSeconds),
    new Option("--wal-bytes-max <bytes>", "the WAL that it may keep while stopped, or auto, or none").argParser(
      parseWalBytesMax,
    ),
    new Option("--parked-bytes-max <bytes>", "the bound on changes that wait").argParser(parseCount),
    new Option("--parallel-copy-bytes-min <bytes>", "copy larger tables in parallel ranges").argParser(parseCount),
  ];
}

export function addDefinitionOptions(command: Command): Command {
  const options = [
    ...SIDES.map(connectionOption),
    new Option("--tables <tables...>", "these tables, in SQL spelling").conflicts(["schemas", "allTables"]),
    new Option("--schemas <schemas...>", "the tables of these schemas, also future ones").conflicts("allTables"),
    new Option("--all-tables", "every table, also future ones"),
    ...sourceRuleOptions(),
    ...settingOptions(),
  ];
  for (const option of options) command.addOption(option);
  return command.addHelpText("after", CONNECTION_HELP);
}

/** The fields that the flags give. The others are undefined, which JSON leaves out. */
export async function definitionFrom(options: Options, terminal: Terminal): Promise<Options> {
  const settings = settingOptions().map((option): [string, unknown] => {
    const value = options[option.attributeName()];
    return [
      option.name().replaceAll("-", "_"),
      typeof value === "string" && WORDS.has(value) ? WORDS.get(value) : value,
    ];
  });
  const { allTables, schemas, tables, publication } = options;
  return {
    ...(await connectionsFrom(options, terminal)),
    ...Object.fromEntries(settings),
    tables: allTables ? "all" : schemas ? { schemas } : tables,
    publication,
  };
}

export async function connectionsFrom(options: Options, terminal: Terminal): Promise<Options> {
  const connections: Options = {};
  for (const side of SIDES) {
    const given = options[side];
    if (typeof given !== "string") continue;
    connections[`${side}_url`] =
      side === "primary" && given === "none" ? null : await readConnection(side, given, terminal);
  }
  return connections;
}

/** `side` is also the name of its flag. */
export function readConnection(side: Side | "pgbouncer", given: string, terminal: Terminal): Promise<string> {
  const hint = "Give one such as postgres://ROLE:PASSWORD@HOST/DATABASE.";
  const prompt = `The ${side}'s connection string`;
  return readSecretOption({ flag: side, what: "connection string", prompt, hint }, given, terminal);
}

/** `given` is the secret itself, `env:NAME`, or `-` for a line of standard input. */
export async function readSecretOption(
  { flag, what, prompt, hint }: Record<"flag" | "what" | "prompt" | "hint", string>,
  given: string,
  terminal: Terminal,
): Promise<string> {
  const variable = /^env:(\w+)$/.exec(given)?.[1];
  const read = variable ? process.env[variable] : given === "-" ? await terminal.readSecret(prompt) : given;
  if (read?.trim()) return read;
  const cause = variable
    ? `the variable ${variable} is not set`
    : given === "-"
      ? "standard input has no line for it"
      : "it is empty";
  throw usageFailure(`--${flag} has no ${what}: ${cause}.`, hint);
}
