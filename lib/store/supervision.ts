import { setTimeout as sleep } from "node:timers/promises";
import { eq, sql } from "drizzle-orm";
import { insertEvents } from "./events";
import { tryLock } from "./locks";
import { listenForChanges } from "./notifications";
import { sources } from "./schema";
import { isWorkerWanted, type SourceChanges } from "./sources";
import type { Store } from "./store";

export interface WantedWorker {
  sourceId: string;
  name: string;
  /** Not paused, not being deleted and not failed. */
  wanted: boolean;
  /** Rises when a running worker must be replaced. */
  launchRevision: number;
}

export interface WorkerState {
  status: "starting" | "stopped" | "crashed";
  pid?: number;
  detail?: string;
}

export interface SupervisorLock {
  /** Aborts when the connection that holds the lock is gone, after which another supervisor may take it. */
  lost: AbortSignal;
  release(): Promise<void>;
}

const LOCK_RETRY_MS = 250;

export async function listWantedWorkers(store: Store): Promise<WantedWorker[]> {
  const { id: sourceId, name, launchRevision, intent, status } = sources;
  const rows = await store.read((db) => db.select({ sourceId, name, launchRevision, intent, status }).from(sources));
  return rows.map(({ intent, status, ...row }) => ({ ...row, wanted: isWorkerWanted({ intent, status }) }));
}

export async function recordWorkerState(store: Store, sourceId: string, state: WorkerState): Promise<void> {
  const thisSource = eq(sources.id, sourceId);
  await store.write(async (db) => {
    const [source] = await db
      .select({ intent: sources.intent, status: sources.status })
      .from(sources)
      .where(thisSource)
      .for("no key update");
    if (!source) return;

    // A worker that is no longer wanted may see so, and end, before its supervisor does.
    const wanted = isWorkerWanted(source);
    const workerStatus = state.status === "crashed" && !wanted ? "stopped" : state.status;
    const changes: SourceChanges = {
      workerStatus,
      workerSeenAt: sql`now()`,
      workerPid: workerStatus === "starting" ? (state.pid ?? null) : null,
      workerRssBytes: null,
      ...(wanted ? { status: "starting", error: null } : {}),
    };
    if (workerStatus === "crashed") {
      const problem = {
        code: "worker_crashed",
        message: `The worker ended unexpectedly${state.detail ? `: ${state.detail}` : "."}`,
      };
      changes.workerRestarts = sql`${sources.workerRestarts} + 1`;
      changes.status = "stalled";
      changes.error = { ...problem, hint: "It is started again by itself. If this repeats, read Tidemark's log." };
      await insertEvents(db, sourceId, [{ level: "warning", ...problem }]);
    }
    await db.update(sources).set(changes).where(thisSource);
  });
}

/** Also fires after each connection to the store. Gives the function that stops it. */
export function watchSources(store: Store, onChange: () => void): () => void {
  return listenForChanges(store, () => {
    onChange();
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
    while (!(await tryLock(session, "supervisor"))) await sleep(LOCK_RETRY_MS, undefined, { signal });
  } catch (error) {
    await session.end();
    throw error;
  }
  return { lost: lost.signal, release: () => session.end() };
}
