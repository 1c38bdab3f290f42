import { setTimeout as sleep } from "node:timers/promises";

const PAUSE_MS_MIN = 10;
const PAUSE_MS_MAX = 100;
const PAUSE_SHARE = { usual: 0.01, afterSlowCheck: 0.1 };
/** A check that reads thousands of tables must not take the processor from the work that it waits for. */
const PAUSE_TO_CHECK_RATIO = 5;
const SLOW_PAUSE_MS_MAX = 2000;

/**
 * Asks until `check` says yes (true), or still says no after `signal` has aborted (false). Each pause is a small
 * share of the time spent so far, up to a bound.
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
    const spentMs = nowMs - start;
    const earnedMs = Math.min(SLOW_PAUSE_MS_MAX, (nowMs - checkedFromMs) * PAUSE_TO_CHECK_RATIO);
    const pauseMs = Math.max(
      PAUSE_MS_MIN,
      Math.min(spentMs * PAUSE_SHARE.usual, PAUSE_MS_MAX),
      Math.min(spentMs * PAUSE_SHARE.afterSlowCheck, earnedMs),
    );
    await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
  }
}
