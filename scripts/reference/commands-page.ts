import { Command, type Option } from "commander";
import { addClientVerbs } from "../../lib/cli/client/verbs";
import { defaultDataDirectory } from "../../lib/cli/data-directory";
import { addServerCommands } from "../../lib/cli/server-commands";
import { code, codeList, table } from "./markdown";

const COMMON_GROUP = "Common options:";
/** A command that shares this many flags with an earlier one refers to that. */
const SHARED_FLAGS_MIN = 5;

export function commandsPage(): string[] {
  const program = new Command("tidemark");
  addServerCommands(program);
  addClientVerbs(program, {});
  const commands = commandsUnder(program);
  const common = commands.flatMap(({ options }) => options).filter(isCommon);
  return [
    "# Commands and flags",
    "`tidemark COMMAND --help` adds examples, and [The command line](command-line.md) explains what the commands share. A flag wins over its variable. Every command that calls a running Tidemark takes these:",
    flags([...new Map(common.map((option) => [option.flags, option])).values()]),
    ...commands.flatMap((command, at) => section(command, commands.slice(0, at))),
  ];
}

function commandsUnder(parent: Command): Command[] {
  const visible = parent.createHelp().visibleCommands(parent);
  return parent.commands
    .filter((command) => visible.includes(command))
    .flatMap((command) => (command.commands.length > 0 ? commandsUnder(command) : [command]));
}

function isCommon(option: Option): boolean {
  return option.helpGroupHeading === COMMON_GROUP;
}

function section(command: Command, earlier: Command[]): string[] {
  const usage = command.createHelp().commandUsage(command).replace(" [options]", "");
  const own = ownOptions(command);
  const blocks = [`## ${usage.replace(/^tidemark | [<[].*/g, "")}`, `${code(usage)}: ${prose(command.description())}.`];
  const model = earlier.find((other) => own.filter((option) => takes(other, option)).length >= SHARED_FLAGS_MIN);
  if (model) {
    const lacking = ownOptions(model).filter((option) => !takes(command, option));
    const link = `[${model.name()}](#${model.name()})`;
    blocks.push(`It takes the flags of ${link}, except ${codeList(lacking.map(({ long = "" }) => long))}. It adds:`);
  }
  const listed = own.filter((option) => !model || !takes(model, option));
  return listed.length > 0 ? [...blocks, flags(listed)] : blocks;
}

function ownOptions(command: Command): Option[] {
  return command.options.filter((option) => !option.hidden && !isCommon(option));
}

function takes(command: Command, { flags, description }: Option): boolean {
  return command.options.some((option) => option.flags === flags && option.description === description);
}

function flags(options: Option[]): string {
  return table(
    ["Flag", "Meaning"],
    options.map((option) => [code(option.flags), meaning(option)]),
  );
}

function meaning({ description, argChoices, defaultValue, envVar, mandatory }: Option): string {
  // The data directory's default depends on who asks.
  const shownDefault =
    defaultValue === defaultDataDirectory()
      ? "[the user's own](configuration.md#the-data-directory)"
      : code(String(defaultValue));
  return [
    prose(description),
    argChoices && `One of ${codeList(argChoices)}`,
    mandatory && "Required",
    defaultValue !== undefined && `Default: ${shownDefault}`,
    envVar && `Variable: ${code(envVar)}`,
  ]
    .filter(Boolean)
    .join(". ");
}

/** Help is plain text, in which these signs are not markup. */
function prose(text: string): string {
  return text.replaceAll(/[*<]/g, "\\$&");
}
