import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { WebhookMessage } from "../../../domain/alerts";
import { ProblemError } from "../../../domain/problem";
import type { WebhookRow } from "../../../store/alerts/webhooks";
import type { Store } from "../../../store/store";

export const POST_TIMEOUT_SECONDS = 5;

export interface PostFailure {
  /** Holds no secret, and nothing of the answer's body, which may quote one. */
  reason: string;
  /** The answer's, if there was one. */
  status?: number;
  retryAfterSeconds?: number;
}

/** Null once it is delivered. Not through `fetch`, which refuses a URL with a password, and quotes it. */
export async function postMessage(
  store: Store,
  webhook: WebhookRow,
  message: WebhookMessage,
): Promise<PostFailure | null> {
  const signal = AbortSignal.timeout(POST_TIMEOUT_SECONDS * 1000);
  try {
    const url = new URL(store.secrets.open(webhook.sealedUrl, webhook.id));
    // Discord otherwise answers before it has the message, and says nothing if it then drops it.
    if (webhook.format === "discord") url.searchParams.set("wait", "true");
    const { sealedRoutingKey } = webhook;
    const secrets = sealedRoutingKey && { routing_key: store.secrets.open(sealedRoutingKey, webhook.id) };
    const headers = { "Content-Type": "application/json", "User-Agent": "Tidemark" };
    const request = (url.protocol === "https:" ? https : http).request(url, {
      method: "POST",
      headers,
      agent: false,
      signal,
    });
    const [response] = (await once(request.end(JSON.stringify({ ...message, ...secrets })), "response")) as [
      IncomingMessage,
    ];
    request.on("error", () => undefined).destroy();
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return null;
    const reason = `It answered ${status} ${http.STATUS_CODES[status] ?? "(an unknown status)"}.`;
    return { reason, status, retryAfterSeconds: Number(response.headers["retry-after"]) || undefined };
  } catch (error) {
    if (error instanceof ProblemError) return { reason: "Its URL was encrypted with another secret key." };
    if (signal.aborted) return { reason: `It did not answer within ${POST_TIMEOUT_SECONDS} seconds.` };
    return { reason: `It could not be reached (${(error as NodeJS.ErrnoException).code ?? "no connection"}).` };
  }
}
