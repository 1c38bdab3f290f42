import { setTimeout as sleep } from "node:timers/promises";

const PAUSE_MS_MIN = 5;
const PAUSE_MS_MAX = 100;

/**
 * Asks until `check` says yes (true), or still says no after `signal` has aborted (false). Each pause is a tenth of the
 * time spent so far.
 */
export async function pollUntil(signal: AbortSignal, check: () => Promise<boolean>): Promise<boolean> {
  const start = performance.now();
  for (;;) {
    const isLastLook = signal.aborted;
    if (await check()) return true;
    if (isLastLook) return false;
    const pauseMs = Math.min(PAUSE_MS_MAX, Math.max(PAUSE_MS_MIN, (performance.now() - start) / 10));
    await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
  }
}
