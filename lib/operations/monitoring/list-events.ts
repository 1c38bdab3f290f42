import * as z from "zod";
import type { EventListView, EventView } from "../../domain/views/view";
import { EVENTS_PER_SOURCE_MAX, readEvents } from "../../store/sources/events";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { findSource } from "../sources/find-source";

export const requestSchema = z.strictObject({
  limit: z.coerce.number().int().min(1).max(EVENTS_PER_SOURCE_MAX).default(100),
  before: z.coerce.number().int().min(1).optional(),
  table: z
    .string()
    .optional()
    .describe("Only the events of this table, under its canonical name, and the requests that were about it."),
  kind: z
    .enum(["requested", "automatic", "problems"])
    .optional()
    .describe("Only what a token asked for, what Tidemark did by itself, or warnings and errors."),
});

const KINDS = {
  requested: ({ actor }: EventView): boolean => actor !== undefined,
  automatic: ({ actor }: EventView): boolean => actor === undefined,
  problems: ({ level }: EventView): boolean => level !== "info",
};

export async function listEvents(store: Store, name: string, query?: unknown): Promise<EventListView> {
  const { limit, before, table, kind } = parseBody(requestSchema, query);
  const page = { limit: (table ?? kind) === undefined ? limit : EVENTS_PER_SOURCE_MAX, before, table };
  const events = await store.read(async (db) => readEvents(db, (await findSource(db, name)).id, page));
  return { events: events.filter((event) => !kind || KINDS[kind](event)).slice(0, limit) };
}
