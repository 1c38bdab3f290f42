import { randomUUID } from "node:crypto";
import { and, eq, lt } from "drizzle-orm";
import { tallyTables } from "../../domain/views/tally";
import { sources, type StoredExport } from "../schema";
import type { Database } from "../store";
import { readExports, writeExports } from "./exports";

const APPROVED = "The change is approved, and is made once the source runs.";

/** Until a worker has acted on the request `sync`, its last report would go on asking for the approval of `tables`. */
export async function noteApproval(
  db: Database,
  sourceId: string,
  sync: number,
  tables: readonly string[],
): Promise<void> {
  const isUnanswered = and(eq(sources.id, sourceId), lt(sources.syncCompleted, sync));
  const [source] = await db.select({ id: sources.id }).from(sources).where(isUnanswered).for("no key update");
  if (!source) return;
  const stored = await readExports(db, sourceId);
  const noted = stored.map((entry): StoredExport =>
    entry.error?.code === "schema_changed" && tables.includes(entry.table)
      ? { ...entry, error: { ...entry.error, hint: APPROVED } }
      : entry,
  );
  const changed = noted.filter((entry, at) => entry !== stored[at]);
  await writeExports(db, sourceId, { changed, stillWaiting: [], removed: [] });
  await db
    .update(sources)
    .set({ tableTally: tallyTables(noted), exportsStamp: randomUUID() })
    .where(isUnanswered);
}
