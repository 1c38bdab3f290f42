import { setTimeout as sleep } from "node:timers/promises";
import { eq, sql } from "drizzle-orm";
import { ProblemError, type Problem } from "../../domain/problem";
import { hasExpired, type Lease, type LeaseHolder } from "../../domain/source/lease";
import { tryLock } from "../locks";
import { notifyChange } from "../notifications";
import { sources } from "../schema";
import { insertEvents } from "../sources/events";
import { isWorkerWanted, type SourceRowUpdate, type SourceRow } from "../sources/sources";
import type { Database, Store } from "../store";
import { settleAbandonedDeletion } from "./abandoned-deletions";
import { resumeAbandonedRecovery } from "./abandoned-recoveries";
import { leaseHolder } from "./leases";
import { failUnreadableSources } from "./unreadable-sources";

export interface WantedWorker {
  sourceId: string;
  name: string;
  /** Not paused, not being deleted and not failed. */
  wanted: boolean;
  /** Rises when a running worker must be replaced. */
  launchRevision: number;
  /** A worker holds it, and is reporting. */
  isLeased: boolean;
  workerStatus: SourceRow["workerStatus"];
  error: Problem | null;
}

export interface WorkerState {
  status: "starting" | "stopped" | "crashed";
  pid?: number;
  /** How a process ended. */
  detail?: string;
  /** Why the engine that places workers cannot keep this one running. */
  problem?: Problem;
}

export interface SupervisorLock {
  /** Aborts when the connection that holds the lock is gone, after which another supervisor may take it. */
  lost: AbortSignal;
  release(): Promise<void>;
}

const LOCK_RETRY_MS = 250;
/** The server ends the session of a supervisor that is frozen or whose machine is gone, which frees the lock. */
const LOCK_IDLE_TIMEOUT = "15s";
const LOCK_PING_MS = 3000;
const SESSION_NAME = "tidemark supervisor ";

export async function listWantedWorkers(store: Store): Promise<WantedWorker[]> {
  const { id: sourceId, name, launchRevision, intent, status, workerStatus, error } = sources;
  const columns = { sourceId, name, launchRevision, intent, status, workerStatus, error, holder: leaseHolder };
  const rows = await store.read((db) => db.select(columns).from(sources));
  for (const row of rows) if (row.intent === "recover") await resumeAbandonedRecovery(store, row.name);
  for (const row of rows) if (row.intent === "delete") await settleAbandonedDeletion(store, row.name);
  const workers = rows.map(({ intent, status, holder, ...row }) => ({
    ...row,
    wanted: isWorkerWanted({ intent, status }),
    isLeased: holder !== null && !hasExpired(holder),
  }));
  const toLaunch = workers.filter(({ wanted, isLeased }) => wanted && !isLeased).map((worker) => worker.sourceId);
  const failed = await failUnreadableSources(store, toLaunch);
  return workers.map((worker) => (failed.has(worker.sourceId) ? { ...worker, wanted: false } : worker));
}

/** What a launcher has seen of a source's worker. The word of a worker that holds the lease counts for more. */
export async function recordWorkerState(store: Store, sourceId: string, state: WorkerState): Promise<void> {
  await store.write(async (db) => {
    const source = await lockWorker(db, sourceId);
    if (!source) return;
    const { holder } = source;
    const isOwnChild = holder?.isForked === true && state.status !== "starting";
    if (!holder || hasExpired(holder) || isOwnChild) await writeWorkerState(db, source, state);
  });
}

/** For a worker that no supervisor has forked, as its run ends. No effect if it has been replaced. */
export async function releaseLease(store: Store, lease: Lease, state: WorkerState): Promise<void> {
  await store.write(async (db) => {
    const source = await lockWorker(db, lease.sourceId);
    if (source?.leaseToken === lease.token) await writeWorkerState(db, source, state);
  });
}

type LockedWorker = Pick<SourceRow, "id" | "intent" | "status" | "leaseToken"> & { holder: LeaseHolder | null };

async function lockWorker(db: Database, sourceId: string): Promise<LockedWorker | undefined> {
  const { id, intent, status, leaseToken } = sources;
  const columns = { id, intent, status, leaseToken, holder: leaseHolder };
  return (await db.select(columns).from(sources).where(eq(id, sourceId)).for("no key update"))[0];
}

async function writeWorkerState(db: Database, source: LockedWorker, state: WorkerState): Promise<void> {
  // A worker that is no longer wanted may see so, and end, before its supervisor does.
  const wanted = isWorkerWanted(source);
  const workerStatus = state.status === "crashed" && !wanted ? "stopped" : state.status;
  const changes: SourceRowUpdate = {
    workerStatus,
    workerSeenAt: sql`now()`,
    workerPid: workerStatus === "starting" ? (state.pid ?? null) : null,
    workerRssBytes: null,
    ...(wanted ? { status: "starting", error: null } : {}),
  };
  if (workerStatus === "crashed") {
    const problem = state.problem ?? crashProblem(state.detail);
    // Whoever replaces a worker that died with its lease counts that.
    if (!state.problem) changes.workerRestarts = sql`${sources.workerRestarts} + 1`;
    changes.status = "stalled";
    changes.error = problem;
    await insertEvents(db, source.id, [{ level: "warning", code: problem.code, message: problem.message }]);
  }
  if (source.holder && state.status !== "starting" && !(state.problem && wanted)) {
    changes.leaseToken = null;
    await notifyChange(db, source.id);
  }
  await db.update(sources).set(changes).where(eq(sources.id, source.id));
}

function crashProblem(detail: string | undefined): Problem {
  return {
    code: "worker_crashed",
    message: `The worker ended unexpectedly${detail ? `: ${detail}` : "."}`,
    hint: "It is started again by itself. If this repeats, read Tidemark's log.",
  };
}

/** Each server makes a key of its own unless it is given one, and could then open none of the others' sources. */
export async function checkOtherServersKeys(store: Store): Promise<void> {
  const others = await store.read((db) =>
    db.execute(sql`
      SELECT FROM pg_stat_activity
      WHERE datname = current_database() AND starts_with(application_name, ${SESSION_NAME})
        AND application_name <> ${SESSION_NAME + store.secrets.fingerprint}`),
  );
  if (others.rowCount)
    throw new ProblemError({
      code: "secret_key_wrong",
      message: "Another Tidemark uses this store with another secret key.",
      hint: "Set TIDEMARK_SECRET_KEY to that one's key, which is in its environment or in the file secret-key of its data directory.",
    });
}

/** Waits until no other supervisor holds the lock. Rejects if `signal` aborts first, or the store cannot be reached. */
export async function holdSupervisorLock(store: Store, signal: AbortSignal): Promise<SupervisorLock> {
  const session = await store.openSession();
  const lost = new AbortController();
  session.on("error", (error) => {
    lost.abort(error);
  });
  session.on("end", () => {
    lost.abort(new Error("The connection that held the supervisor's lock has ended."));
  });
  try {
    signal.throwIfAborted();
    await session.query(
      "SELECT set_config('idle_session_timeout', $1, false), set_config('application_name', $2, false)",
      [LOCK_IDLE_TIMEOUT, SESSION_NAME + store.secrets.fingerprint],
    );
    while (!(await tryLock(session, "supervisor"))) await sleep(LOCK_RETRY_MS, undefined, { signal });
  } catch (error) {
    await session.end();
    throw error;
  }
  async function keepAwake(): Promise<never> {
    for (;;) {
      await sleep(LOCK_PING_MS, undefined, { signal: lost.signal });
      await session.query("SELECT");
    }
  }
  keepAwake().catch((error: unknown) => {
    lost.abort(error);
  });
  return { lost: lost.signal, release: () => session.end() };
}
