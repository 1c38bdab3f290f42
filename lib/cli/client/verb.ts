import { InvalidArgumentError, Option, type Command, type CommanderError } from "commander";
import { Api, DEFAULT_URL } from "./api";
import { EXIT, Failure, type ExitCode } from "./failure";
import { Terminal } from "./terminal";
import { printableDocument, problemLines, toned } from "./text";

export interface Client {
  api: Api;
  terminal: Terminal;
}

const UNIT_SECONDS: Record<string, number> = { "": 1, s: 1, m: 60, h: 3600, d: 86_400 };

/** `usage` is commander's, such as `pause <source>`. The names of the arguments decide how they are completed. */
export function addVerb(parent: Command, usage: string, summary: string, examples: string[]): Command {
  return parent
    .command(usage)
    .description(summary)
    .optionsGroup("Common options:")
    .addOption(new Option("--url <address>", "where Tidemark is").env("TIDEMARK_URL").default(DEFAULT_URL))
    .option("--json", "print the answer, or the error, as JSON")
    .helpOption("-h, --help", "show this help")
    .optionsGroup("Options:")
    .addHelpText("after", examplesHelp(examples));
}

export function examplesHelp(examples: string[]): string {
  return `\nExamples:\n${examples.map((example) => `  ${example}`).join("\n")}`;
}

/** Makes commander's action of a verb's work, which gets the verb's arguments and then its options. */
export function action<Arguments extends unknown[]>(
  work: (client: Client, ...rest: Arguments) => Promise<ExitCode> | Promise<void>,
): (this: Command, ...rest: Arguments) => Promise<never> {
  return async function (this: Command, ...rest) {
    // Takes the place of the arguments, which may hold a password, in the process list.
    process.title = `tidemark ${this.name()}`;
    // A reader such as `head` may leave early, which must neither end the work nor change its exit code.
    for (const stream of [process.stdout, process.stderr])
      stream.on("error", (error: NodeJS.ErrnoException) => {
        if (error.code !== "EPIPE") throw error;
      });
    const { url, json = false } = this.opts<{ url: string; json?: boolean }>();
    const terminal = new Terminal(json);
    try {
      return await exit((await work({ api: new Api(url, process.env.TIDEMARK_TOKEN), terminal }, ...rest)) ?? EXIT.ok);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      terminal.result({ error: error.problem }, []);
      terminal.note(problemLines(toned("red", "tidemark:"), error.problem));
      return exit(error.exitCode);
    }
  };
}

/** `process.exit` alone would drop what a pipe has not taken yet. */
export async function exit(code: ExitCode): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write("", resolve));
  process.exit(code);
}

/** Commander repeats an argument that it refuses, and that may be a connection string. */
export function reportUsageErrors(program: Command): void {
  program
    .configureOutput({
      outputError(message, write): void {
        write(printableDocument(message.replace(/(:\/\/|password\s*=).*'/is, "$1…'")));
      },
    })
    .exitOverride(({ exitCode }: CommanderError) => process.exit(exitCode === 0 ? EXIT.ok : EXIT.usage));
}

export function timeoutOption(): Option {
  return new Option("--timeout <duration>", "give up waiting after this long, such as 90, 5m or 2h").argParser(
    parseSeconds,
  );
}

export function parseSeconds(text: string): number {
  const [, amount, unit = ""] = /^(\d*\.?\d+) ?([smhd]?)$/.exec(text.trim()) ?? [];
  const seconds = Number(amount) * (UNIT_SECONDS[unit] ?? NaN);
  if (seconds > 0) return seconds;
  throw new InvalidArgumentError("Give seconds, or a number with s, m, h or d.");
}

export function parseCount(text: string): number {
  if (/^\d+$/.test(text.trim())) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}
