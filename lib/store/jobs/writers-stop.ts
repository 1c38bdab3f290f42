/** Which sources keep an upstream database read-only. The setting is the database's, and several sources may share that. */
import { and, eq, ne, sql } from "drizzle-orm";
import type { CutoverStage, WritersStop } from "../../domain/jobs/cutover";
import { sources } from "../schema";
import type { Database } from "../store";
import { readCutoverState, saveMigrationProgress } from "./verify-cutover";
import { cutovers } from "./verify-cutover-schema";

export interface Stopper {
  id: string;
  name: string;
  cutoverStage: CutoverStage | null;
  previous: string | null;
}

export async function readWritersStop(db: Database, sourceId: string): Promise<WritersStop | null> {
  return (await readCutoverState(db, sourceId)).writersStopped;
}

export async function readOtherStoppers(db: Database, sourceId: string, databaseKey?: string): Promise<Stopper[]> {
  if (databaseKey === undefined) return [];
  const stop = sql`${cutovers.state} -> 'writersStopped'`;
  const previous = sql<string | null>`${stop} ->> 'previous'`;
  return db
    .select({ id: sources.id, name: sources.name, cutoverStage: sources.cutoverStage, previous })
    .from(cutovers)
    .innerJoin(sources, eq(sources.id, cutovers.sourceId))
    .where(and(ne(sources.id, sourceId), sql`${stop} ->> 'databaseKey' = ${databaseKey}`));
}

/** Forgets the source's stop if others keep the database read-only, and gives them. Of two that leave at once, one stays. */
export async function leaveStopToOthers(db: Database, sourceId: string): Promise<Stopper[]> {
  await db.execute(sql`SELECT pg_advisory_xact_lock(hashtextextended('tidemark writers stop', 0))`);
  const others = await readOtherStoppers(db, sourceId, (await readWritersStop(db, sourceId))?.databaseKey);
  if (others.length > 0) await saveMigrationProgress(db, sourceId, { state: { writersStopped: null } });
  return others;
}
