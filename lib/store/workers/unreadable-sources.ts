import { and, eq, inArray, isNull } from "drizzle-orm";
import { ProblemError, type Problem } from "../../domain/problem";
import { sources } from "../schema";
import { insertEvents } from "../sources/events";
import type { Store } from "../store";

/**
 * Fails those of the sources that the secret key does not open, whose workers would only crash, and gives their ids.
 * One that was cut over is left out, since it could not be resumed.
 */
export async function failUnreadableSources(store: Store, sourceIds: string[]): Promise<Set<string>> {
  const failed = new Set<string>();
  if (sourceIds.length === 0) return failed;
  const rows = await store.read((db) =>
    db
      .select({ id: sources.id, sealedUrls: sources.sealedUrls })
      .from(sources)
      .where(and(inArray(sources.id, sourceIds), isNull(sources.cutoverStage))),
  );
  for (const { id, sealedUrls } of rows) {
    const error = problemOpening(store, sealedUrls, id);
    if (!error) continue;
    await store.write(async (db) => {
      const isUnchanged = and(eq(sources.id, id), eq(sources.sealedUrls, sealedUrls));
      const { rowCount } = await db.update(sources).set({ status: "failed", error }).where(isUnchanged);
      if (!rowCount) return;
      await insertEvents(db, id, [{ level: "error", code: error.code, message: error.message }]);
      failed.add(id);
    });
  }
  return failed;
}

function problemOpening(store: Store, sealedUrls: string, sourceId: string): Problem | null {
  try {
    store.secrets.open(sealedUrls, sourceId);
    return null;
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    return { ...error.problem, hint: `${error.problem.hint} With the key restored, resume the source.` };
  }
}
