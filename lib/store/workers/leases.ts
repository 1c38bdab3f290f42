/**
 * Which worker runs a source. The lease lives in the source's row, and is taken, checked and given up under that row's
 * lock, so the store accepts one worker's writes at a time. Only the store's clock is read.
 *
 * The rows' safety does not rest on this: the destination's fence gives that. The lease keeps two workers from taking
 * the fence from each other for ever, and a holder that cannot reach the store loses nothing until another does.
 */
import { randomUUID } from "node:crypto";
import { and, eq, sql } from "drizzle-orm";
import { mayTakeLease, type Claimant, type Lease, type LeaseHolder } from "../../domain/source/lease";
import { sources } from "../schema";
import { insertEvents } from "../sources/events";
import { isWorkerWanted } from "../sources/sources";
import type { Database, Store } from "../store";

export interface Candidate extends Claimant {
  pid: number;
  host: string;
}

export interface LeaseStanding {
  /** False while the source is paused, failed or being deleted. */
  isWanted: boolean;
  holder: LeaseHolder | null;
}

export const leaseHolder = sql<LeaseHolder | null>`CASE WHEN ${sources.leaseToken} IS NOT NULL THEN json_build_object(
  'isForked', ${sources.leaseIsForked},
  'quietSeconds', extract(epoch FROM clock_timestamp() - greatest(${sources.leaseTakenAt}, ${sources.reportedAt}))) END`;

/** Null once the source is gone. Throws if the store's key does not open its connection strings. */
export function readLeaseStanding(store: Store, sourceId: string): Promise<LeaseStanding | null> {
  const { intent, status, sealedUrls } = sources;
  return store.read(async (db) => {
    const columns = { intent, status, sealedUrls, holder: leaseHolder };
    const [source] = await db.select(columns).from(sources).where(eq(sources.id, sourceId));
    if (!source) return null;
    store.secrets.open(source.sealedUrls, sourceId);
    return { isWanted: isWorkerWanted(source), holder: source.holder };
  });
}

/** Null if it is not to be had after all. */
export function takeLease(store: Store, sourceId: string, candidate: Candidate): Promise<Lease | null> {
  const { intent, status, launchRevision, workerHost, workerRestarts } = sources;
  const thisSource = eq(sources.id, sourceId);
  return store.write(async (db) => {
    const columns = { intent, status, launchRevision, workerHost, workerRestarts, holder: leaseHolder };
    const [source] = await db.select(columns).from(sources).where(thisSource).for("no key update");
    if (!source || !isWorkerWanted(source) || !mayTakeLease(source.holder, candidate)) return null;

    const lease = { sourceId, token: randomUUID(), launchRevision: source.launchRevision };
    // A supervisor counts the crashes of its own workers.
    const replaces = source.holder !== null && !source.holder.isForked;
    await db
      .update(sources)
      .set({
        leaseToken: lease.token,
        leaseIsForked: candidate.isForked,
        leaseTakenAt: sql`clock_timestamp()`,
        status: "starting",
        error: null,
        workerStatus: "starting",
        workerSeenAt: sql`clock_timestamp()`,
        workerPid: candidate.pid,
        workerHost: candidate.host,
        workerRestarts: source.workerRestarts + Number(replaces),
      })
      .where(thisSource);
    if (replaces) {
      const message = `The worker on ${source.workerHost ?? "another machine"} stopped reporting, and one on ${candidate.host} has taken over.`;
      await insertEvents(db, sourceId, [{ level: "warning", code: "worker_replaced", message }]);
    }
    return lease;
  });
}

/** With `lock`, the answer stays true until the transaction ends. */
export async function holdsLease(db: Database, lease: Lease, { lock }: { lock: boolean }): Promise<boolean> {
  const held = db
    .select({ id: sources.id })
    .from(sources)
    .where(
      and(
        eq(sources.id, lease.sourceId),
        eq(sources.leaseToken, lease.token),
        eq(sources.launchRevision, lease.launchRevision),
      ),
    );
  return (await (lock ? held.for("no key update") : held)).length === 1;
}
