import { and, eq, isNotNull, sql } from "drizzle-orm";
import type { Sighting } from "../../domain/views/leftover-view";
import type { Database } from "../store";
import { leftovers } from "./leftover-schema";

export type LeftoverRow = typeof leftovers.$inferSelect;
export type NewLeftover = typeof leftovers.$inferInsert;

export async function insertLeftovers(db: Database, added: NewLeftover[]): Promise<void> {
  if (added.length > 0) await db.insert(leftovers).values(added);
}

export function readLeftovers(db: Database): Promise<LeftoverRow[]> {
  return db.select().from(leftovers).orderBy(leftovers.id);
}

/** Gives those that have not been looked for lately, and marks them, so that many pages cost a server no more than one. */
export function claimLooks(db: Database, everySeconds: number): Promise<LeftoverRow[]> {
  const isDue = sql`(${leftovers.lookedAt} > now() - make_interval(secs => ${everySeconds})) IS NOT TRUE`;
  return db
    .update(leftovers)
    .set({ lookedAt: sql`now()` })
    .where(and(isNotNull(leftovers.trace), isDue))
    .returning();
}

export async function writeSighting(db: Database, id: number, sighting: Sighting): Promise<void> {
  await db.update(leftovers).set({ sighting }).where(eq(leftovers.id, id));
}

export async function forgetLeftover(db: Database, id: number): Promise<LeftoverRow | undefined> {
  return (await db.delete(leftovers).where(eq(leftovers.id, id)).returning())[0];
}
