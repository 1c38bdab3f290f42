import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../lib/domain/problem";

const POLL_MS_MIN = 50;
const POLL_MS_MAX = 250;

type Truthy<Value> = Exclude<Value, false | null | undefined | 0 | "">;

/**
 * Polls until `check` gives something truthy, and returns that. A check that throws counts as "not yet", and the last
 * error is shown at the deadline. A check that samples, or catches a moment, gives a fixed `pollMs`.
 */
export async function until<Value>(
  what: string,
  check: () => Value | Promise<Value>,
  seconds = 60,
  pollMs?: number,
): Promise<Truthy<Value>> {
  const startedAtMs = performance.now();
  const deadline = startedAtMs + seconds * 1000;
  for (;;) {
    let cause: unknown;
    try {
      const value = await check();
      if (value) return value as Truthy<Value>;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline)
      throw new Error(`Waited ${seconds} s in vain: ${what}${cause ? ` (${messageOf(cause)})` : ""}`, { cause });
    // A look may open a connection, so a long wait must not take the processor from what it waits for.
    await sleep(pollMs ?? Math.min(POLL_MS_MAX, Math.max(POLL_MS_MIN, (performance.now() - startedAtMs) / 10)));
  }
}
