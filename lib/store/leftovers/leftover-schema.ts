import { json, pgSchema, integer, text, timestamp } from "drizzle-orm/pg-core";
import type { Sighting, Trace } from "../../domain/views/leftover-view";
import { STORE_SCHEMA } from "../schema";

const store = pgSchema(STORE_SCHEMA);
const moment = { withTimezone: true } as const;

/** What a source has left on a server. It outlasts the source, so it has no foreign key. */
export const leftovers = store.table("leftovers", {
  id: integer("id").primaryKey().generatedAlwaysAsIdentity(),
  sourceName: text("source_name").notNull(),
  createdAt: timestamp("created_at", moment).notNull().defaultNow(),
  items: json("items").$type<string[]>().notNull(),
  /** The address of its server is sealed to the source's name. */
  trace: json("trace").$type<Trace & { sealedUrl: string }>(),
  lookedAt: timestamp("looked_at", moment),
  sighting: json("sighting").$type<Sighting>(),
});
