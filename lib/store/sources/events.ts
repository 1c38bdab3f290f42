import { and, desc, eq, lt, lte, sql } from "drizzle-orm";
import { shortened } from "../../domain/format";
import type { SourceEvent } from "../../domain/source/report";
import type { EventView } from "../../domain/views/view";
import { currentActor } from "../actor";
import { events, sources } from "../schema";
import type { Database } from "../store";

export const EVENTS_PER_SOURCE_MAX = 2000;
const MESSAGE_CHARS_MAX = 4000;

/** Drops the oldest beyond the bound. Does nothing for a source that is gone. */
export async function insertEvents(db: Database, sourceId: string, added: readonly SourceEvent[]): Promise<void> {
  if (added.length === 0) return;
  const [source] = await db
    .select({ id: sources.id })
    .from(sources)
    .where(eq(sources.id, sourceId))
    .for("no key update");
  if (!source) return;

  await db.insert(events).values(
    added.slice(-EVENTS_PER_SOURCE_MAX).map((event) => ({
      sourceId,
      event: { ...event, message: shortened(event.message, MESSAGE_CHARS_MAX), actor: currentActor() },
    })),
  );
  const ofSource = eq(events.sourceId, sourceId);
  const newestSurplus = db
    .select({ id: events.id })
    .from(events)
    .where(ofSource)
    .orderBy(desc(events.id))
    .offset(EVENTS_PER_SOURCE_MAX)
    .limit(1);
  await db.delete(events).where(and(ofSource, lte(events.id, sql`${newestSurplus}`)));
}

function isAbout({ table, tables = [] }: SourceEvent, name: string): boolean {
  return table === name || tables === "all" || tables.includes(name);
}

/** With a `table`, those of the newest `limit` that are about it. */
export async function readEvents(
  db: Database,
  sourceId: string,
  { limit, before, table }: { limit: number; before?: number; table?: string },
): Promise<EventView[]> {
  const rows = await db
    .select()
    .from(events)
    .where(and(eq(events.sourceId, sourceId), before === undefined ? undefined : lt(events.id, before)))
    .orderBy(desc(events.id))
    .limit(limit);
  return rows
    .filter(({ event }) => table === undefined || isAbout(event, table))
    .map(({ id, at, event: { tables: _tables, ...event } }) => ({
      id,
      at: at.toISOString(),
      ...event,
      table: event.table ?? null,
    }));
}
