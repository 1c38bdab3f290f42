import { setTimeout as sleep } from "node:timers/promises";

const PAUSE_MS_MIN = 5;
const PAUSE_MS_MAX = 100;
/** A check that reads thousands of tables must not take the processor from the work that it waits for. */
const PAUSE_TO_CHECK_RATIO = 5;
const SLOW_PAUSE_MS_MAX = 2000;

/**
 * Asks until `check` says yes (true), or still says no after `signal` has aborted (false). Each pause is a tenth of the
 * time spent so far, up to a bound.
 */
export async function pollUntil(
  signal: AbortSignal,
  check: (isLastLook: boolean) => Promise<boolean>,
): Promise<boolean> {
  const start = performance.now();
  for (;;) {
    const isLastLook = signal.aborted;
    const checkedFromMs = performance.now();
    if (await check(isLastLook)) return true;
    if (isLastLook) return false;
    const nowMs = performance.now();
    const earnedMs = Math.min(SLOW_PAUSE_MS_MAX, (nowMs - checkedFromMs) * PAUSE_TO_CHECK_RATIO);
    const pauseMs = Math.max(PAUSE_MS_MIN, Math.min((nowMs - start) / 10, Math.max(PAUSE_MS_MAX, earnedMs)));
    await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
  }
}
