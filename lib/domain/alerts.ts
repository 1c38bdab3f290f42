/** The requests and answers about alerts and the webhooks that they go to. */
import * as z from "zod";
import { labelSchema } from "./access";
import { GIB } from "./limits";

export const ALERT_KINDS = [
  "source_failed",
  "source_stalled",
  "table_held",
  "copy_stalled",
  "lag",
  "retained_wal",
  "verify_difference",
  "pgbouncer_paused",
] as const;
export type AlertKind = (typeof ALERT_KINDS)[number];

export const WEBHOOKS_MAX = 20;
const WEBHOOK_URL_CHARS_MAX = 4096;

const limit = (meaning: string): z.ZodNullable<z.ZodNumber> =>
  z.number().min(0).max(Number.MAX_SAFE_INTEGER).nullable().describe(`${meaning} Null turns the alert off.`);

export const alertLimitsSchema = z.strictObject({
  stalled_seconds: limit("How long a source may be stalled."),
  held_seconds: limit("How long a table may be held."),
  lag_seconds: limit("How far a source, or one of its tables, may be behind."),
  retained_wal_bytes: limit("How much WAL a source's slot may keep."),
});
export type AlertLimits = z.output<typeof alertLimitsSchema>;

export const alertLimitsRequestSchema = alertLimitsSchema.partial();

export const DEFAULT_ALERT_LIMITS: AlertLimits = {
  stalled_seconds: 120,
  held_seconds: 60,
  lag_seconds: 300,
  retained_wal_bytes: 4 * GIB,
};

export const alertViewSchema = z.object({
  kind: z.enum(ALERT_KINDS),
  source: z.string(),
  table: z.string().nullable(),
  since: z.iso.datetime(),
  detail: z.string().describe("As it was when the alert fired"),
});
export type AlertView = z.output<typeof alertViewSchema>;

export const alertListViewSchema = z.object({ alerts: z.array(alertViewSchema) });
export type AlertListView = z.output<typeof alertListViewSchema>;

export const WEBHOOK_FORMATS = ["slack", "discord", "teams", "pagerduty"] as const;
export type WebhookFormat = (typeof WEBHOOK_FORMATS)[number];

export const PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue";

export const webhookRequestSchema = z
  .strictObject({
    name: labelSchema.optional().describe("`webhook-1` and so on by default. The metrics show it."),
    format: z.enum(WEBHOOK_FORMATS).default("slack").describe("The service whose form the messages have."),
    url: z
      .string()
      .trim()
      .max(WEBHOOK_URL_CHARS_MAX)
      .pipe(z.url({ protocol: /^https?$/, error: "Expected an address that begins with https:// or http://" }))
      .optional()
      .describe(`Required, except for PagerDuty, where it is ${PAGERDUTY_URL} by default.`),
    routing_key: z
      .string()
      .trim()
      .regex(/^\w{32}$/, "Expected the 32 characters of an Events API v2 integration key")
      .optional()
      .describe("For PagerDuty alone, which requires it. It is a secret."),
  })
  .superRefine(({ format, url, routing_key }, context) => {
    const fault = (field: string, message: string): void => {
      context.addIssue({ code: "custom", path: [field], message });
    };
    if (format === "pagerduty") {
      if (routing_key === undefined) fault("routing_key", "Required for PagerDuty");
    } else if (routing_key !== undefined) fault("routing_key", 'Only the format "pagerduty" takes one');
    else if (url === undefined) fault("url", "Required");
  });
export type WebhookRequest = z.input<typeof webhookRequestSchema>;

export const webhookViewSchema = z.object({
  name: z.string(),
  format: z.enum(WEBHOOK_FORMATS),
  host: z.string().describe("The rest of the URL is a secret"),
  created_at: z.iso.datetime(),
  created_by: z.string().nullable(),
  last_attempt_at: z.iso.datetime().nullable(),
  last_error: z.string().nullable().describe("Null when the last attempt was delivered"),
  queued: z.int().describe("Messages that wait to be delivered"),
  abandoned: z.int().describe("Messages that were given up"),
});
export type WebhookView = z.output<typeof webhookViewSchema>;

export const webhookListViewSchema = z.object({ webhooks: z.array(webhookViewSchema) });
export type WebhookListView = z.output<typeof webhookListViewSchema>;

export const webhookDeletionViewSchema = z.object({ deleted: z.string() });
export type WebhookDeletionView = z.output<typeof webhookDeletionViewSchema>;

export const webhookTestViewSchema = z.object({ delivered: z.literal(true) });
export type WebhookTestView = z.output<typeof webhookTestViewSchema>;

/** The body that a webhook is sent, in its format, without its secrets. */
export type WebhookMessage = object;

/** Slack reads `text` and its switches, and passes over `alert`. */
export interface SlackMessage {
  text: string;
  mrkdwn: false;
  unfurl_links: false;
  unfurl_media: false;
  alert: {
    /** The same in each attempt to deliver this message. */
    id: string;
    status: "firing" | "resolved" | "test";
    kind: AlertKind | null;
    source: string | null;
  };
}
