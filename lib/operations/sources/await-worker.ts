import { Refusal } from "../../domain/problem";
import { readExports } from "../../store/sources/exports";
import {
  changeSource,
  isWorkerAlive,
  isWorkerWanted,
  readSourceState,
  relaunch,
  type SourceRow,
} from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { pollUntil } from "../poll";
import { findSource } from "./find-source";

const WORKER_WAIT_MS = 30_000;

/** False if it is still running at the bound. */
export function awaitWorkerStop(store: Store, sourceId: string): Promise<boolean> {
  return pollUntil(AbortSignal.timeout(WORKER_WAIT_MS), async () => {
    const source = await store.read((db) => readSourceState(db, sourceId));
    return !source || !isWorkerAlive(source);
  });
}

/**
 * For a caller that holds the source's lock. A worker that ran on could store positions that were not judged, or report over
 * what `work` writes. `work` must set the source's intent.
 */
export async function whileStopped<Result>(
  store: Store,
  source: SourceRow,
  work: () => Promise<Result>,
): Promise<Result> {
  const isWanted = isWorkerWanted(source);
  if (isWanted) await store.write((db) => changeSource(db, source.id, { intent: "recover" }));
  try {
    if (await awaitWorkerStop(store, source.id)) return await work();
    throw new Refusal(409, { code: "busy", message: "The source's worker has not stopped.", hint: "Try again." });
  } catch (error) {
    if (isWanted) await store.write((db) => changeSource(db, source.id, { ...relaunch(), intent: "run" }));
    throw error;
  }
}

/** Waits, within a bound, until the worker that ran the source `before` a relaunch has ended. */
export async function awaitRelaunch(store: Store, before: SourceRow): Promise<void> {
  if (before.leaseToken === null) return;
  await pollUntil(AbortSignal.timeout(WORKER_WAIT_MS), async () => {
    const source = await store.read((db) => findSource(db, before.name));
    return !isWorkerAlive(source) || source.leaseToken !== before.leaseToken;
  });
}

/** Waits, within a bound, until a running worker has acted on everything up to the request `sync`. */
export async function awaitSync(store: Store, sourceId: string, sync: number): Promise<void> {
  await pollUntil(AbortSignal.timeout(WORKER_WAIT_MS), async () => {
    const source = await store.read((db) => readSourceState(db, sourceId));
    return !source || !isWorkerAlive(source) || !isWorkerWanted(source) || source.syncCompleted >= sync;
  });
}

/** A table whose rows are kept gets no copy, so a write is captured only once its export is past `pending`. */
export async function awaitCapture(store: Store, sourceId: string, sync: number, tables: string[]): Promise<void> {
  const awaited = new Set(tables);
  await pollUntil(AbortSignal.timeout(WORKER_WAIT_MS), () =>
    store.read(async (db) => {
      const source = await readSourceState(db, sourceId);
      if (!source || !isWorkerWanted(source)) return true;
      if (source.syncCompleted < sync) return false;
      const unsettled = await readExports(db, sourceId, { settled: false });
      return !unsettled.some(({ table, status }) => status === "pending" && awaited.has(table));
    }),
  );
}
