import { z } from "zod";
import type { EventListView } from "../domain/view";
import { EVENTS_PER_SOURCE_MAX, readEvents } from "../store/events";
import type { Store } from "../store/store";
import { findSource } from "./support/find-source";
import { parseBody } from "./support/parse-body";

const requestSchema = z.strictObject({
  limit: z.coerce.number().int().min(1).max(EVENTS_PER_SOURCE_MAX).default(100),
  before: z.coerce.number().int().min(1).optional(),
});

export async function listEvents(store: Store, name: string, query?: unknown): Promise<EventListView> {
  const page = parseBody(requestSchema, query);
  return store.read(async (db) => ({ events: await readEvents(db, (await findSource(db, name)).id, page) }));
}
