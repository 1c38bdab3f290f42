/** Webhooks, and each one's queue of messages. */
import { and, desc, eq, inArray, lte, min, sql } from "drizzle-orm";
import type { WebhookMessage, WebhookView } from "../../domain/alerts";
import type { Database } from "../store";
import { alertMessages, webhooks } from "./alert-schema";

export type WebhookRow = typeof webhooks.$inferSelect;
export type QueuedMessage = typeof alertMessages.$inferSelect;

export const QUEUED_MESSAGES_MAX = 1000;

export function readWebhooks(db: Database): Promise<WebhookRow[]> {
  return db.select().from(webhooks).orderBy(webhooks.name);
}

export async function readWebhookView(db: Database, webhook: WebhookRow): Promise<WebhookView> {
  return {
    name: webhook.name,
    format: webhook.format,
    host: webhook.host,
    created_at: webhook.createdAt.toISOString(),
    created_by: webhook.createdBy,
    last_attempt_at: webhook.lastAttemptAt?.toISOString() ?? null,
    last_error: webhook.lastError,
    queued: await db.$count(alertMessages, eq(alertMessages.webhookId, webhook.id)),
    abandoned: webhook.abandoned,
  };
}

export async function readWebhookViews(db: Database): Promise<WebhookView[]> {
  const views: WebhookView[] = [];
  for (const webhook of await readWebhooks(db)) views.push(await readWebhookView(db, webhook));
  return views;
}

/** Undefined if the name is taken. */
export async function insertWebhook(
  db: Database,
  webhook: typeof webhooks.$inferInsert,
): Promise<WebhookRow | undefined> {
  return (await db.insert(webhooks).values(webhook).onConflictDoNothing().returning())[0];
}

export async function forgetWebhook(db: Database, id: string): Promise<void> {
  await db.delete(webhooks).where(eq(webhooks.id, id));
}

export async function recordAttempt(db: Database, webhookId: string, error: string | null): Promise<void> {
  await db
    .update(webhooks)
    .set({ lastAttemptAt: sql`now()`, lastError: error })
    .where(eq(webhooks.id, webhookId));
}

export async function countAbandoned(db: Database, webhookId: string, count: number): Promise<void> {
  await db
    .update(webhooks)
    .set({ abandoned: sql`${webhooks.abandoned} + ${count}` })
    .where(eq(webhooks.id, webhookId));
}

/** Gives up the oldest beyond the bound. */
export async function queueMessages(
  db: Database,
  webhookId: string,
  messages: readonly WebhookMessage[],
): Promise<void> {
  if (messages.length === 0) return;
  await db.insert(alertMessages).values(messages.map((message) => ({ webhookId, message })));
  const surplus = db
    .select({ id: alertMessages.id })
    .from(alertMessages)
    .where(eq(alertMessages.webhookId, webhookId))
    .orderBy(desc(alertMessages.id))
    .offset(QUEUED_MESSAGES_MAX);
  const { rowCount } = await db.delete(alertMessages).where(inArray(alertMessages.id, surplus));
  if (rowCount) await countAbandoned(db, webhookId, rowCount);
}

/** Takes the head of the queue if it is due, and keeps every other process from it for `seconds`. */
export async function claimMessage(
  db: Database,
  webhookId: string,
  seconds: number,
): Promise<QueuedMessage | undefined> {
  const head = db
    .select({ id: min(alertMessages.id) })
    .from(alertMessages)
    .where(eq(alertMessages.webhookId, webhookId));
  const [claimed] = await db
    .update(alertMessages)
    .set({ attempts: sql`${alertMessages.attempts} + 1`, dueAt: sql`now() + make_interval(secs => ${seconds})` })
    .where(and(eq(alertMessages.id, sql`${head}`), lte(alertMessages.dueAt, sql`now()`)))
    .returning();
  return claimed;
}

export async function postponeMessage(db: Database, id: number, seconds: number): Promise<void> {
  await db
    .update(alertMessages)
    .set({ dueAt: sql`now() + make_interval(secs => ${seconds})` })
    .where(eq(alertMessages.id, id));
}

export async function forgetMessage(db: Database, id: number): Promise<void> {
  await db.delete(alertMessages).where(eq(alertMessages.id, id));
}
