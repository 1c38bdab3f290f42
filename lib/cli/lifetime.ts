import { once } from "node:events";
import { ProblemError } from "../domain/problem";
import { createLog, exitWithError, logStrayOutput } from "./log";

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
  const log = createLog(title);
  logStrayOutput(log);
  const stop = stopOnSignals();
  void untilAborted(stop.signal).then(() => setTimeout(() => process.exit(1), CHILD_STOP_TIMEOUT_MS));
  process.once("disconnect", () => {
    stop.abort();
  });
  // The parent may have gone while this program was loading.
  if (process.send && !process.connected) stop.abort();
  await main(stop.signal).catch((error: unknown) => exitWithError(log, error));
  process.exit(0);
}

/** Exits when `main` ends, whatever handles are still open. A problem is shown without a stack. */
export async function runToExit(main: () => Promise<unknown>): Promise<never> {
  try {
    await main();
  } catch (error) {
    if (error instanceof ProblemError) console.error(`tidemark: ${error.problem.message}\n${error.problem.hint}`);
    else console.error("tidemark:", error instanceof Error ? error.stack : error);
    process.exit(1);
  }
  process.exit(0);
}
