import { index, pgSchema, text, timestamp } from "drizzle-orm/pg-core";
import type { Role } from "../../domain/access";
import { STORE_SCHEMA } from "../schema";

const store = pgSchema(STORE_SCHEMA);
const moment = { withTimezone: true } as const;

export const tokens = store.table("tokens", {
  hash: text("hash").primaryKey(),
  name: text("name").notNull().unique(),
  role: text("role").$type<Role>().notNull(),
  createdAt: timestamp("created_at", moment).notNull().defaultNow(),
  createdBy: text("created_by"),
  lastUsedAt: timestamp("last_used_at", moment),
});

export const browserSessions = store.table(
  "browser_sessions",
  {
    hash: text("hash").primaryKey(),
    /** Not a foreign key: the built-in token has no row. */
    tokenHash: text("token_hash").notNull(),
    expiresAt: timestamp("expires_at", moment).notNull(),
  },
  (table) => [index("browser_sessions_by_token").on(table.tokenHash, table.expiresAt)],
);
