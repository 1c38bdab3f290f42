import { and, desc, eq, inArray, ne, or, sql, type SQLWrapper } from "drizzle-orm";
import type { JobUpdate, RefreshRequest } from "../domain/job";
import { notifyChange } from "./notifications";
import { jobs } from "./schema";
import type { Database } from "./store";

export type JobRow = typeof jobs.$inferSelect;

export const ENDED_JOBS_PER_SOURCE_MAX = 200;
const ENDED_JOBS_SHOWN = 10;

const isRunning = eq(jobs.status, "running");

function endedJobIds(db: Database, sourceId: string, { skip, take }: { skip: number; take: number }): SQLWrapper {
  return db
    .select({ id: jobs.id })
    .from(jobs)
    .where(and(eq(jobs.sourceId, sourceId), ne(jobs.status, "running")))
    .orderBy(desc(jobs.endedAt))
    .offset(skip)
    .limit(take);
}

/** Also forgets the jobs that ended longest ago, beyond the bound. */
export async function insertRefreshJob(db: Database, sourceId: string, request: RefreshRequest): Promise<JobRow> {
  const surplus = endedJobIds(db, sourceId, { skip: ENDED_JOBS_PER_SOURCE_MAX, take: Number.MAX_SAFE_INTEGER });
  await db.delete(jobs).where(inArray(jobs.id, surplus));
  const [job] = await db.insert(jobs).values({ sourceId, kind: "refresh", request }).returning();
  if (!job) throw new Error("the store returned no job");
  await notifyChange(db, sourceId);
  return job;
}

export async function readJob(db: Database, id: string): Promise<JobRow | undefined> {
  return (await db.select().from(jobs).where(eq(jobs.id, id)))[0];
}

/** Oldest first. */
export function readRunningJobs(db: Database, sourceId: string): Promise<JobRow[]> {
  return db
    .select()
    .from(jobs)
    .where(and(eq(jobs.sourceId, sourceId), isRunning))
    .orderBy(jobs.createdAt);
}

/** Those that are running and the last few that ended, newest first. */
export function readRecentJobs(db: Database, sourceId: string): Promise<JobRow[]> {
  const lastEnded = endedJobIds(db, sourceId, { skip: 0, take: ENDED_JOBS_SHOWN });
  return db
    .select()
    .from(jobs)
    .where(and(eq(jobs.sourceId, sourceId), or(isRunning, inArray(jobs.id, lastEnded))))
    .orderBy(desc(jobs.createdAt));
}

/** Updates one running job of the source or, without an id, all of them. */
export async function updateRunningJobs(db: Database, sourceId: string, update: JobUpdate, id?: string): Promise<void> {
  await db
    .update(jobs)
    .set(update.status === "running" ? update : { ...update, phase: null, endedAt: sql`now()` })
    .where(and(eq(jobs.sourceId, sourceId), isRunning, id === undefined ? undefined : eq(jobs.id, id)));
}

export async function requestCancellation(db: Database, { id, sourceId }: JobRow): Promise<void> {
  await db
    .update(jobs)
    .set({ cancelRequested: true })
    .where(and(eq(jobs.id, id), isRunning));
  await notifyChange(db, sourceId);
}
