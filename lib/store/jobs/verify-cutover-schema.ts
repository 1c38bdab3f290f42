import { json, pgSchema, primaryKey, text, timestamp } from "drizzle-orm/pg-core";
import type { CutoverState, UpstreamSchema } from "../../domain/jobs/cutover";
import type { TableVerification } from "../../domain/jobs/verify";
import { STORE_SCHEMA, ofSource } from "../schema";

const store = pgSchema(STORE_SCHEMA);

/** Each table's last comparison. */
export const verifications = store.table(
  "verifications",
  {
    ...ofSource,
    table: text("table_name").notNull(),
    at: timestamp("at", { withTimezone: true }).notNull().defaultNow(),
    result: json("result").$type<TableVerification>().notNull(),
  },
  (table) => [primaryKey({ columns: [table.sourceId, table.table] })],
);

export const cutovers = store.table(
  "cutovers",
  {
    ...ofSource,
    state: json("state").$type<CutoverState>().notNull(),
    /** Of a reverse source. Apart from `state`, which a pause writes several times. */
    carriedMarks: json("carried_marks").$type<string[]>(),
    upstreamSchema: json("upstream_schema").$type<UpstreamSchema>(),
  },
  (table) => [primaryKey({ columns: [table.sourceId] })],
);
