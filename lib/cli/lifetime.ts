import { once } from "node:events";
import { ProblemError } from "../domain/problem";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** Shorter than the parent's own patience, and all there is when the parent is gone. */
const CHILD_STOP_TIMEOUT_MS = 7000;

/** Aborts when this process is asked to stop. Repeats are ignored: one Ctrl-C under npm arrives twice. */
export function stopOnSignals(): AbortController {
  const stop = new AbortController();
  for (const signal of STOP_SIGNALS)
    process.on(signal, () => {
      stop.abort();
    });
  return stop;
}

export async function untilAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

/** Runs the whole of a forked child, which is told to stop by a signal or by the end of its parent. */
export async function runAsChild(title: string, main: (signal: AbortSignal) => Promise<void>): Promise<never> {
  process.title = title;
  const stop = stopOnSignals();
  void untilAborted(stop.signal).then(() => setTimeout(() => process.exit(1), CHILD_STOP_TIMEOUT_MS));
  process.once("disconnect", () => {
    stop.abort();
  });
  // The parent may have gone while this program was loading.
  if (process.send && !process.connected) stop.abort();
  // Not at the top: the client verbs use this file too, and should start fast.
  const { createLog, exitWithError, logStrayOutput } = await import("./log");
  const log = createLog("tidemark");
  logStrayOutput(log);
  await main(stop.signal).catch((error: unknown) => exitWithError(log, error));
  process.exit(0);
}

/** Exits when `main` ends, whatever handles are still open. A problem is shown without a stack. */
export async function runToExit(main: () => Promise<unknown>): Promise<never> {
  try {
    await main();
  } catch (error) {
    // For whoever typed the command, so not through the console, which a server sends to its log.
    if (error instanceof ProblemError)
      process.stderr.write(`tidemark: ${error.problem.message}\n${error.problem.hint}\n`);
    else process.stderr.write(`tidemark: ${String(error instanceof Error ? error.stack : error)}\n`);
    process.exit(1);
  }
  process.exit(0);
}
