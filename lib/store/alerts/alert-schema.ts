import {
  bigint,
  boolean,
  doublePrecision,
  index,
  integer,
  json,
  pgSchema,
  primaryKey,
  text,
  timestamp,
  uuid,
} from "drizzle-orm/pg-core";
import type { AlertKind, AlertLimits, WebhookFormat, WebhookMessage } from "../../domain/alerts";
import { STORE_SCHEMA } from "../schema";

const store = pgSchema(STORE_SCHEMA);
const moment = { withTimezone: true } as const;

/** One row, once a limit has been changed. */
export const alertLimits = store.table("alert_limits", {
  only: boolean("only_row").primaryKey().default(true),
  limits: json("limits").$type<AlertLimits>().notNull(),
});

/** Trouble that has been seen and has not cleared. A row outlives its source until its end has been announced. */
export const alerts = store.table(
  "alerts",
  {
    sourceId: uuid("source_id").notNull(),
    source: text("source_name").notNull(),
    kind: text("kind").$type<AlertKind>().notNull(),
    /** Empty for the source itself. */
    table: text("table_name").notNull(),
    since: timestamp("since", moment).notNull(),
    /** The upstream's position at that time, and the limit on lag. */
    offsetKnown: text("offset_known").notNull(),
    lagLimitSeconds: doublePrecision("lag_limit_seconds"),
    /** False while the trouble has not lasted long enough. */
    fired: boolean("fired").notNull(),
    detail: text("detail").notNull(),
  },
  (table) => [primaryKey({ columns: [table.sourceId, table.kind, table.table] })],
);

export const webhooks = store.table("webhooks", {
  id: uuid("id").primaryKey(),
  name: text("name").notNull().unique(),
  host: text("host").notNull(),
  format: text("format").$type<WebhookFormat>().notNull().default("slack"),
  sealedUrl: text("sealed_url").notNull(),
  /** PagerDuty's. */
  sealedRoutingKey: text("sealed_routing_key"),
  createdAt: timestamp("created_at", moment).notNull().defaultNow(),
  createdBy: text("created_by"),
  lastAttemptAt: timestamp("last_attempt_at", moment),
  lastError: text("last_error"),
  abandoned: integer("abandoned").notNull().default(0),
});

/** What is still to be delivered, in the order of `id`. */
export const alertMessages = store.table(
  "alert_messages",
  {
    id: bigint("id", { mode: "number" }).primaryKey().generatedAlwaysAsIdentity(),
    webhookId: uuid("webhook_id")
      .notNull()
      .references(() => webhooks.id, { onDelete: "cascade" }),
    message: json("message").$type<WebhookMessage>().notNull(),
    attempts: integer("attempts").notNull().default(0),
    dueAt: timestamp("due_at", moment).notNull().defaultNow(),
  },
  (table) => [index("alert_messages_by_webhook").on(table.webhookId, table.id)],
);
