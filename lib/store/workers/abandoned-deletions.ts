import { and, eq } from "drizzle-orm";
import { trySourceLock } from "../locks";
import { sources } from "../schema";
import { insertEvents } from "../sources/events";
import { changeSource, relaunch } from "../sources/sources";
import type { Store } from "../store";

/**
 * A request to delete holds the source's lock. With that lock free, the request has died, and may have removed some of
 * what the source needs. So the source is paused, which has its slot watched. One that was cut over cannot be paused: it
 * gets back its worker, which applies nothing and keeps the slot moving.
 */
export function settleAbandonedDeletion(store: Store, name: string): Promise<void> {
  return store.write(async (db) => {
    if (!(await trySourceLock(db, name))) return;
    const isAbandoned = and(eq(sources.name, name), eq(sources.intent, "delete"));
    const [source] = await db.select({ id: sources.id, stage: sources.cutoverStage }).from(sources).where(isAbandoned);
    if (!source) return;
    await changeSource(db, source.id, source.stage === null ? { intent: "pause" } : { ...relaunch(), intent: "run" });
    const message = "The deletion of this source was interrupted. Delete it again: its slot may still keep WAL.";
    await insertEvents(db, source.id, [{ level: "warning", code: "cleanup_failed", message }]);
  });
}
