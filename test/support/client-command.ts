import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, writeFile } from "node:fs/promises";
import path from "node:path";
import { ensureProgram } from "../../scripts/debian.mjs";
import { CLI } from "./command";
import { until } from "./until";

export interface Ended {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface Running {
  pid: number;
  type(keys: string): void;
  /** All that it has written so far. */
  output(): string;
  shows(text: string): Promise<unknown>;
  ended: Promise<Ended>;
  kill(): void;
}

/** The built command's client verbs, run in `directory`, which is also their home and has `tidemark` on the PATH. */
export class ClientCommand {
  private constructor(
    readonly directory: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  static async install(directory: string, variables: Record<string, string>): Promise<ClientCommand> {
    const launcher = path.join(directory, "tidemark");
    await writeFile(launcher, `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n`);
    await chmod(launcher, 0o755);
    const PATH = directory + path.delimiter + process.env.PATH;
    return new ClientCommand(directory, {
      NODE_ENV: "production",
      HOME: directory,
      LANG: "C.UTF-8",
      TERM: "xterm",
      PATH,
      ...variables,
    });
  }

  run(args: string[], { input = "", env = {} }: { input?: string; env?: Record<string, string> } = {}): Promise<Ended> {
    return this.start("tidemark", args, env, input).ended;
  }

  /** A verb that must succeed. Gives what it prints with --json. */
  async json(...args: string[]): Promise<any> {
    const { code, stdout, stderr } = await this.run([...args, "--json"]);
    if (code !== 0) throw new Error(`tidemark ${args.join(" ")} ended with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }

  /** Runs a shell's command line on a terminal of its own. */
  async onTerminal(commandLine: string): Promise<Running> {
    const sized = `stty cols 120 rows 30; exec ${commandLine}`;
    return this.start(await ensureProgram("script", "bsdutils"), [
      "-qfec",
      sized,
      path.join(this.directory, "typescript"),
    ]);
  }

  /** Without `input`, standard input stays open for `type`. */
  start(program: string, args: string[], env = {}, input?: string): Running {
    const child = spawn(program, args, { cwd: this.directory, env: { ...this.env, ...env } });
    const written = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const)
      child[name].setEncoding("utf8").on("data", (text: string) => (written[name] += text));
    // It may end with its input unread.
    child.stdin.on("error", () => undefined);
    if (input !== undefined) child.stdin.end(input);
    const output = () => written.stdout + written.stderr;
    return {
      pid: child.pid!,
      type: (keys) => child.stdin.write(keys),
      output,
      shows: (text) =>
        until(`the output has ${text}`, () => {
          if (output().includes(text)) return true;
          throw new Error(JSON.stringify(output().slice(-2000)));
        }),
      ended: once(child, "close").then(([code]) => ({ code, ...written })),
      kill: () => child.kill(),
    };
  }
}
