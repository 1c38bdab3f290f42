import { format, stripVTControlCharacters } from "node:util";
import pino, { type Logger } from "pino";
import pretty from "pino-pretty";
import { messageOf, ProblemError } from "../domain/problem";

const LEVELS = ["trace", "debug", "info", "warn", "error", "fatal", "silent"];

/** JSON lines on stdout, or plain lines on a terminal. Written at once, so a kill loses none. */
export function createLog(name: string): Logger {
  const level = process.env.TIDEMARK_LOG_LEVEL?.trim().toLowerCase() || "info";
  if (!LEVELS.includes(level))
    throw new ProblemError({
      code: "bad_setting",
      message: `TIDEMARK_LOG_LEVEL is "${level}", which is not a level.`,
      hint: `Use one of ${LEVELS.join(", ")}.`,
    });
  const destination = process.stdout.isTTY
    ? pretty({ sync: true, singleLine: true, ignore: "pid" })
    : pino.destination({ sync: true });
  return pino(
    {
      name,
      level,
      base: { pid: process.pid },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: describeError, error: describeError },
    },
    destination,
  );
}

/**
 * Sends through the log what would go around it: the console, which Next.js and Node's warnings use, and a crash.
 * Left to itself, Node would also print every property of an error.
 */
export function logStrayOutput(log: Logger): void {
  const levels = { debug: "debug", log: "info", info: "info", warn: "warn", error: "error" } as const;
  for (const method of Object.keys(levels) as (keyof typeof levels)[])
    console[method] = (...parts: unknown[]): void => {
      const text = format(...parts.map((part) => (part instanceof Error ? messageOf(part) : part)));
      const message = stripVTControlCharacters(text).trim();
      if (message)
        log[levels[method]]({ process: process.title, error: parts.find((part) => part instanceof Error) }, message);
    };
  process.on("uncaughtException", (error) => {
    exitWithError(log, error);
  });
}

export function exitWithError(log: Logger, error: unknown): never {
  const hint = error instanceof ProblemError ? error.problem.hint : undefined;
  log.fatal({ process: process.title, error, hint }, messageOf(error));
  process.exit(1);
}

/** Only these fields: the driver hangs its client, password and all, on some errors, and row values on others. */
function describeError(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  const code = error instanceof ProblemError ? error.problem.code : "code" in error ? error.code : undefined;
  const cause = error.cause === undefined ? undefined : messageOf(error.cause);
  return { type: error.constructor.name, code, message: messageOf(error), cause, stack: error.stack };
}
