import { and, desc, eq, inArray, ne, or, sql, type SQL, type SQLWrapper } from "drizzle-orm";
import type { JobKind, JobTypes, JobUpdate, RefreshRequest } from "../../domain/jobs/job";
import { notifyChange } from "../notifications";
import { jobs } from "../schema";
import type { Database } from "../store";

type AnyJobRow = typeof jobs.$inferSelect;

export type JobRow<Kind extends JobKind = JobKind> = Omit<AnyJobRow, "kind" | "request" | "phase" | "result"> & {
  kind: Kind;
  request: JobTypes[Kind]["request"];
  phase: JobTypes[Kind]["phase"] | null;
  result: JobTypes[Kind]["result"] | null;
};

export const ENDED_JOBS_PER_SOURCE_MAX = 200;
/** The others' results are large, and a schedule must not push out the record of a cutover. */
const ENDED_JOBS_MAX = { refresh: ENDED_JOBS_PER_SOURCE_MAX, verify: 50, cutover: 50 };
const ENDED_JOBS_SHOWN = 10;

const isRunning = eq(jobs.status, "running");

function ofKind(sourceId: string, kind?: JobKind): SQL | undefined {
  return and(eq(jobs.sourceId, sourceId), kind && eq(jobs.kind, kind));
}

function endedJobIds(db: Database, which: SQL | undefined, { skip, take }: { skip: number; take: number }): SQLWrapper {
  return db
    .select({ id: jobs.id })
    .from(jobs)
    .where(and(which, ne(jobs.status, "running")))
    .orderBy(desc(jobs.endedAt))
    .offset(skip)
    .limit(take);
}

/** Also forgets the jobs that ended longest ago, beyond the bound. */
export async function insertJob<Kind extends JobKind>(
  db: Database,
  sourceId: string,
  kind: Kind,
  request: JobTypes[Kind]["request"],
  id?: string,
): Promise<JobRow<Kind>> {
  const surplus = endedJobIds(db, ofKind(sourceId, kind), {
    skip: ENDED_JOBS_MAX[kind],
    take: Number.MAX_SAFE_INTEGER,
  });
  await db.delete(jobs).where(inArray(jobs.id, surplus));
  const [job] = await db.insert(jobs).values({ id, sourceId, kind, request }).returning();
  if (!job) throw new Error("the store returned no job");
  await notifyChange(db, sourceId);
  return job as JobRow<Kind>;
}

/** May be repeated. One that keeps failing leaves only its last failure, so that it pushes out no other job. */
export async function insertAutomaticRefresh(
  db: Database,
  sourceId: string,
  id: string,
  request: RefreshRequest,
): Promise<void> {
  if (await readJob(db, id)) return;
  const isSameRequest = sql`${jobs.request}::jsonb = ${JSON.stringify(request)}::jsonb`;
  const failures = and(ofKind(sourceId, "refresh"), eq(jobs.status, "failed"), isSameRequest);
  await db.delete(jobs).where(inArray(jobs.id, endedJobIds(db, failures, { skip: 1, take: Number.MAX_SAFE_INTEGER })));
  await insertJob(db, sourceId, "refresh", request, id);
}

export async function readJob(db: Database, id: string): Promise<JobRow | undefined> {
  return (await db.select().from(jobs).where(eq(jobs.id, id)))[0];
}

/** Oldest first. */
export async function readRunningJobs<Kind extends JobKind = JobKind>(
  db: Database,
  sourceId: string,
  kind?: Kind,
): Promise<JobRow<Kind>[]> {
  const rows = await db
    .select()
    .from(jobs)
    .where(and(ofKind(sourceId, kind), isRunning))
    .orderBy(jobs.createdAt);
  return rows as JobRow<Kind>[];
}

export async function readNewestJob<Kind extends JobKind>(
  db: Database,
  sourceId: string,
  kind: Kind,
): Promise<JobRow<Kind> | undefined> {
  const rows = await db.select().from(jobs).where(ofKind(sourceId, kind)).orderBy(desc(jobs.createdAt)).limit(1);
  return rows[0] as JobRow<Kind> | undefined;
}

/** Those that are running and the last few that ended, newest first. */
export async function readRecentRefreshes(db: Database, sourceId: string): Promise<JobRow<"refresh">[]> {
  const refreshes = ofKind(sourceId, "refresh");
  const lastEnded = endedJobIds(db, refreshes, { skip: 0, take: ENDED_JOBS_SHOWN });
  const rows = await db
    .select()
    .from(jobs)
    .where(and(refreshes, or(isRunning, inArray(jobs.id, lastEnded))))
    .orderBy(desc(jobs.createdAt));
  return rows as JobRow<"refresh">[];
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
