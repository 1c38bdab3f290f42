import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { findProgram } from "../../scripts/debian.mjs";
import { until } from "./until";

export const CLI = path.join(import.meta.dirname, "../../dist/cli.js");

/** A program that runs beside a test, with PATH and the given environment alone. It ends with the test's process. */
export function startCommand(program: string, args: string[], env: Record<string, string | undefined> = {}) {
  // The kernel ends it even if this process is killed. setpriv becomes the program, so the id is the program's own.
  const child = spawn(findProgram("setpriv") ?? "setpriv", ["--pdeathsig=KILL", program, ...args], {
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding("utf8").on("data", (text: string) => {
      output += text;
      if (process.env.TIDEMARK_TEST_LOG) process.stderr.write(text);
    });
  const exited = once(child, "close").then(() => child.exitCode);

  return {
    pid: child.pid!,
    /** Gives the exit code, or null after a signal. */
    exited,
    log: () => output,
    signal: (signal: NodeJS.Signals) => child.kill(signal),
    /** Waits until it has written `text` that many times in all. */
    says: (text: string, times = 1) =>
      until(`${path.basename(program)} says "${text}"`, () => {
        if (output.split(text).length > times) return true;
        throw new Error(output.slice(-2000));
      }),
    stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return exited;
    },
  };
}

export type Command = ReturnType<typeof startCommand>;
