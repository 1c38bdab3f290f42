import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../lib/domain/problem";

const POLL_MS = 50;

type Truthy<Value> = Exclude<Value, false | null | undefined | 0 | "">;

/**
 * Polls until `check` gives something truthy, and returns that. A check that throws counts as "not yet", and the last
 * error is shown at the deadline.
 */
export async function until<Value>(
  what: string,
  check: () => Value | Promise<Value>,
  seconds = 60,
): Promise<Truthy<Value>> {
  const deadline = performance.now() + seconds * 1000;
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
    await sleep(POLL_MS);
  }
}
