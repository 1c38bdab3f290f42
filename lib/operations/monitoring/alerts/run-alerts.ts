/**
 * Every Tidemark on a store runs this, and none leads.
 *
 * An alert's change of state and its messages are stored in one transaction, under a lock. So whichever process looks
 * next, also after a restart, finds the change made, and a message is neither lost nor queued twice. A message is
 * claimed before it is sent and removed afterwards. Only a crash between the receiver's answer and that removal
 * repeats one, under the same id.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { msUntilBeat } from "../../../domain/beat";
import { readWebhooks } from "../../../store/alerts/webhooks";
import type { Store } from "../../../store/store";
import { StoppedSources } from "../stopped/stopped-sources";
import { deliverDue } from "./deliver";
import { evaluateAlerts } from "./evaluate";
import { POST_TIMEOUT_SECONDS } from "./post";

const PAUSE_MS = 1000;
const PAUSE_MS_MAX = 30_000;
/** With very many sources or tables a round is slow. It then comes more seldom, and takes a tenth of the time. */
const PAUSE_PER_WORK = 9;
/** Lets a message that is under way be recorded as sent, but does not wait for a store that has gone. */
const STOP_TIMEOUT_MS = (POST_TIMEOUT_SECONDS + 1) * 1000;

/** Gives the way to stop it. */
export function runAlerts(store: Store, log: Logger): () => Promise<void> {
  const stopping = new AbortController();
  const stop = stopping.signal;
  const stopped = new StoppedSources(store);
  /** By webhook, so that a slow one holds no other back. */
  const deliveries = new Map<string, Promise<void>>();

  async function evaluateAndDeliver(): Promise<void> {
    for (const { lines, alert } of await evaluateAlerts(store))
      log[alert.status === "firing" ? "warn" : "info"]({ alert }, lines.join("\n"));
    for (const webhook of await store.read(readWebhooks)) {
      if (deliveries.has(webhook.id)) continue;
      const delivery = deliverDue(store, webhook, log, stop)
        .catch((error: unknown) => {
          log.warn({ error, webhook: webhook.name }, "Could not deliver alerts");
        })
        .finally(() => deliveries.delete(webhook.id));
      deliveries.set(webhook.id, delivery);
    }
  }

  async function repeat(what: string, round: () => Promise<void>): Promise<void> {
    for (let isFailing = false; !stop.aborted;) {
      const startMs = performance.now();
      try {
        await round();
        isFailing = false;
      } catch (error) {
        if (!isFailing && !store.closed) log.warn({ error }, `Could not ${what}`);
        isFailing = true;
      }
      const earnedMs = Math.min(PAUSE_MS_MAX, (performance.now() - startMs) * PAUSE_PER_WORK);
      const pauseMs = Math.max(msUntilBeat(PAUSE_MS), earnedMs);
      await sleep(pauseMs, undefined, { signal: stop }).catch(() => undefined);
    }
  }

  void repeat("look for alerts", evaluateAndDeliver);
  void repeat("look after stopped sources", () => stopped.visitDue(stop));

  return async () => {
    stopping.abort();
    await Promise.race([Promise.all(deliveries.values()), sleep(STOP_TIMEOUT_MS, undefined, { ref: false })]);
  };
}
