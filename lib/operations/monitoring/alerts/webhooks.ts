import { randomUUID } from "node:crypto";
import {
  PAGERDUTY_URL,
  webhookRequestSchema,
  WEBHOOKS_MAX,
  type WebhookDeletionView,
  type WebhookListView,
  type WebhookTestView,
  type WebhookView,
} from "../../../domain/alerts";
import { Refusal } from "../../../domain/problem";
import { currentActor } from "../../../store/actor";
import { lockAlerts, readAlerts } from "../../../store/alerts/alerts";
import {
  forgetWebhook,
  insertWebhook,
  queueMessages,
  readWebhooks,
  readWebhookView,
  readWebhookViews,
  recordAttempt,
  type WebhookRow,
} from "../../../store/alerts/webhooks";
import type { Database, Store } from "../../../store/store";
import { audit } from "../../access/audit";
import { parseBody } from "../../parse-body";
import { groupAlerts } from "./decide";
import { formatNotices } from "./formats";
import { firingNotice, testNotice } from "./messages";
import { postMessage, type PostFailure } from "./post";

export async function listWebhooks(store: Store): Promise<WebhookListView> {
  return { webhooks: await store.read(readWebhookViews) };
}

/** It is sent the alerts that are firing, so that it never hears of an end without the beginning. */
export async function createWebhook(store: Store, body: unknown): Promise<WebhookView> {
  const request = parseBody(webhookRequestSchema, body);
  const { format, url = PAGERDUTY_URL, routing_key } = request;
  const { host } = new URL(url);
  const id = randomUUID();
  const created = await store.write(async (db) => {
    await lockAlerts(db);
    const others = await readWebhooks(db);
    if (others.length >= WEBHOOKS_MAX)
      throw new Refusal(409, {
        code: "too_many_webhooks",
        message: `There are already ${WEBHOOKS_MAX} webhooks.`,
        hint: "Delete one that is no longer used.",
      });
    const name = request.name ?? unusedName(others);
    const sealedUrl = store.secrets.seal(url, id);
    const sealedRoutingKey = routing_key && store.secrets.seal(routing_key, id);
    const webhook = await insertWebhook(db, {
      id,
      name,
      format,
      host,
      sealedUrl,
      sealedRoutingKey,
      createdBy: currentActor(),
    });
    if (!webhook)
      throw new Refusal(409, {
        code: "webhook_exists",
        message: `There is already a webhook named ${JSON.stringify(name)}.`,
        hint: "Give this one another name, or delete that one first.",
      });
    const firing = groupAlerts(await readAlerts(db, { fired: true }));
    await queueMessages(db, id, formatNotices(format, [...firing.values()].map(firingNotice)));
    return readWebhookView(db, webhook);
  });
  audit(`added the webhook ${JSON.stringify(created.name)}`);
  return created;
}

/** Says nothing of the URL, since the metrics show names to read-only tokens. */
function unusedName(others: readonly WebhookRow[]): string {
  const taken = new Set(others.map(({ name }) => name));
  let number = 1;
  while (taken.has(`webhook-${number}`)) number++;
  return `webhook-${number}`;
}

/** Its undelivered messages go with it. */
export async function deleteWebhook(store: Store, name: string): Promise<WebhookDeletionView> {
  const deleted = await store.write(async (db) => {
    await lockAlerts(db);
    const webhook = await findWebhook(db, name);
    await forgetWebhook(db, webhook.id);
    return webhook.name;
  });
  audit(`deleted the webhook ${JSON.stringify(deleted)}`);
  return { deleted };
}

/** Sends a test at once, past the queue. */
export async function testWebhook(store: Store, name: string): Promise<WebhookTestView> {
  const webhook = await store.read((db) => findWebhook(db, name));
  let failure: PostFailure | null = null;
  for (const message of formatNotices(webhook.format, [testNotice()]))
    failure ??= await postMessage(store, webhook, message);
  await store.write((db) => recordAttempt(db, webhook.id, failure?.reason ?? null));
  if (!failure) return { delivered: true };
  throw new Refusal(422, {
    code: "webhook_failed",
    message: `The webhook ${JSON.stringify(webhook.name)} did not take the message. ${failure.reason}`,
    hint: "Check that Tidemark's machine can reach it, and that it takes this format. To change either, delete it and add it again. Redirects are not followed.",
  });
}

async function findWebhook(db: Database, name: string): Promise<WebhookRow> {
  const webhook = (await readWebhooks(db)).find((each) => each.name === name.trim().normalize());
  if (webhook) return webhook;
  throw new Refusal(404, {
    code: "unknown_webhook",
    message: "There is no webhook of that name.",
    hint: "Give a name from the list of webhooks.",
  });
}
