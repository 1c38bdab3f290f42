import type { Logger } from "pino";
import { backoffMs } from "../../../domain/backoff";
import {
  claimMessage,
  countAbandoned,
  forgetMessage,
  postponeMessage,
  recordAttempt,
  type WebhookRow,
} from "../../../store/alerts/webhooks";
import type { Store } from "../../../store/store";
import { POST_TIMEOUT_SECONDS, postMessage, type PostFailure } from "./post";

/** After this long, the message of a process that died while sending is sent again. */
const CLAIM_SECONDS = 6 * POST_TIMEOUT_SECONDS;
const RETRY = { firstMs: 1000, longestMs: 300_000 };
/** About an hour. */
const ATTEMPTS_MAX = 20;
/** A receiver that turns a message down will hardly change its mind, and later messages are waiting. */
const REFUSED_ATTEMPTS_MAX = 3;

/** Null to give the message up. */
export function retrySeconds({ status = 500, retryAfterSeconds = 0 }: PostFailure, attempts: number): number | null {
  const isRefusal = status < 500 && status !== 408 && status !== 429;
  if (attempts >= (isRefusal ? REFUSED_ATTEMPTS_MAX : ATTEMPTS_MAX)) return null;
  return Math.min(RETRY.longestMs, Math.max(backoffMs(RETRY, attempts), retryAfterSeconds * 1000)) / 1000;
}

/** Sends a webhook's messages in their order, until one has to wait. */
export async function deliverDue(store: Store, webhook: WebhookRow, log: Logger, stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    const queued = await store.write((db) => claimMessage(db, webhook.id, CLAIM_SECONDS));
    if (!queued) return;
    const failure = await postMessage(store, webhook, queued.message);
    const seconds = failure && retrySeconds(failure, queued.attempts);
    await store.write(async (db) => {
      await recordAttempt(db, webhook.id, failure?.reason ?? null);
      if (seconds === null) await forgetMessage(db, queued.id);
      else await postponeMessage(db, queued.id, seconds);
      if (failure && seconds === null) await countAbandoned(db, webhook.id, 1);
    });
    if (!failure) continue;
    const fields = { webhook: webhook.name, attempts: queued.attempts };
    if (seconds === null) log.error(fields, `An alert was given up. ${failure.reason}`);
    else log.warn(fields, `An alert was not delivered, and will be sent again. ${failure.reason}`);
  }
}
