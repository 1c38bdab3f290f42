import { and, eq } from "drizzle-orm";
import { trySourceLock } from "../locks";
import { sources } from "../schema";
import { changeSource, relaunch } from "../sources/sources";
import type { Store } from "../store";

/** A request to recover stops the worker while it holds the source's lock. With that lock free, the request has died. */
export function resumeAbandonedRecovery(store: Store, name: string): Promise<void> {
  return store.write(async (db) => {
    if (!(await trySourceLock(db, name))) return;
    const isAbandoned = and(eq(sources.name, name), eq(sources.intent, "recover"));
    for (const { id } of await db.select({ id: sources.id }).from(sources).where(isAbandoned))
      await changeSource(db, id, { ...relaunch(), intent: "run" });
  });
}
