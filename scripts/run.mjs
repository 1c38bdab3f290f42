// The scripts that set up a fresh clone run before any package is installed, so they use Node's own modules alone.
import { spawn } from "node:child_process";
import path from "node:path";

export const ROOT = path.dirname(import.meta.dirname);

/** @type {NodeJS.Signals[]} */
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

let runningCount = 0;

/** A step that could not be done. Its message is all that the user needs. */
export class StepFailure extends Error {}

/**
 * Runs a program in the project's root, and passes on to all its processes a signal that stops us.
 * @param {string} program
 * @param {string[]} args
 * @param {Record<string, string>} environment
 * @param {(output: Buffer) => void} [onOutput] Takes what it writes, which otherwise goes to our own output.
 * @returns {Promise<void>}
 */
export function run(program, args, environment = {}, onOutput) {
  const PATH = [path.join(ROOT, "node_modules/.bin"), process.env.PATH].join(path.delimiter);
  const child = spawn(program, args, {
    cwd: ROOT,
    env: { ...process.env, PATH, NEXT_TELEMETRY_DISABLED: "1", ...environment },
    stdio: onOutput ? ["ignore", "pipe", "pipe"] : ["ignore", "inherit", "inherit"],
    detached: true,
  });
  if (onOutput) for (const stream of [child.stdout, child.stderr]) stream?.on("data", onOutput);
  let interrupted = false;
  runningCount++;
  /** @param {NodeJS.Signals} signal */
  const passOn = (signal) => {
    // Under npm one Ctrl-C arrives twice, and many programs skip their clean-up at a second one.
    if (!interrupted && child.pid !== undefined) process.kill(-child.pid, signal);
    interrupted = true;
  };
  for (const signal of STOP_SIGNALS) process.on(signal, passOn);

  return new Promise((resolve, reject) => {
    child.once("error", (error) => {
      reject(new StepFailure(`${program} could not be run: ${error.message}`));
    });
    child.once("close", (code) => {
      for (const signal of STOP_SIGNALS) process.off(signal, passOn);
      runningCount--;
      // A program that runs beside this one may still be stopping its servers.
      if (interrupted && runningCount === 0) process.exit(130);
      if (interrupted) return;
      if (code === 0) resolve();
      else reject(new StepFailure(`Failed: ${[program, ...args].join(" ")}`));
    });
  });
}

/**
 * Runs a script's steps, and ends the process with the message of one that fails.
 * @param {() => Promise<void>} steps
 */
export async function runSteps(steps) {
  try {
    await steps();
  } catch (error) {
    if (!(error instanceof StepFailure)) throw error;
    console.error(error.message);
    process.exit(1);
  }
}
