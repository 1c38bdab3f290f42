/** A worker runs its source only under the lease, and otherwise waits for it as a spare. */
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import type { Logger } from "pino";
import { messageOf, ProblemError } from "../../domain/problem";
import { mayTakeLease, type Lease } from "../../domain/source/lease";
import { listenForChanges } from "../../store/notifications";
import type { Store } from "../../store/store";
import { readLeaseStanding, takeLease } from "../../store/workers/leases";
import { releaseLease, type WorkerState } from "../../store/workers/supervision";
import { openWorkerLink } from "../../store/workers/worker-link";
import { Wakeup, childController, unlessAborted } from "../common/waiting";
import { runWorker } from "./run-worker";

export interface LeaseOptions {
  store: Store;
  sourceId: string;
  log: Logger;
  signal: AbortSignal;
}

const CLAIM_INTERVAL_MS = 1000;
/** A longer time between two answers means that the store stood still, or this process did. */
const CONTACT_GAP_MS_MAX = 4000;
/** A lease that could not be released expires. */
const RELEASE_TIMEOUT_MS = 3000;

const AS_SPARE = "Another worker holds the source; this one waits as a spare";
const UNTIL_RESUMED = "The source is paused or has failed; this worker waits until it is resumed";

/** One run, as a supervisor's child. The supervisor releases the lease once this process has exited. */
export async function runForkedWorker(options: LeaseOptions): Promise<void> {
  const lease = await awaitLease(options, true);
  if (lease) await runUnderLease(options, lease);
}

/** Runs the source whenever it can, through pauses and failures, until it is deleted or `signal` aborts. */
export async function runExternalWorker(options: LeaseOptions): Promise<void> {
  const { store, log, signal } = options;
  for (let lease = await awaitLease(options, false); lease; lease = await awaitLease(options, false)) {
    log.info("This worker runs the source");
    let state: WorkerState = { status: "stopped" };
    try {
      await runUnderLease(options, lease);
    } catch (error) {
      state = { status: "crashed", detail: "it met an error of its own." };
      throw error;
    } finally {
      log.info("This worker has stopped running the source");
      await Promise.race([releaseLease(store, lease, state).catch(() => undefined), sleep(RELEASE_TIMEOUT_MS)]);
    }
  }
  if (!signal.aborted) log.info("The source has been deleted");
}

async function runUnderLease({ store, sourceId, log, signal }: LeaseOptions, lease: Lease): Promise<void> {
  // On a large machine V8 lets its heap grow to four times what is alive, which for thousands of tables is much.
  setFlagsFromString("--heap-growing-percent=50");
  const lost = childController(signal);
  try {
    await runWorker({ link: openWorkerLink(store, sourceId, { lease, lost }), log, signal: lost.signal });
  } finally {
    lost.abort();
  }
}

/** Null once `signal` has aborted or the source is gone, and for a forked worker once none is wanted. */
async function awaitLease({ store, sourceId, log, signal }: LeaseOptions, isForked: boolean): Promise<Lease | null> {
  const changed = new Wakeup();
  let unwatch: (() => void) | undefined;
  let [contactSinceMs, answeredAtMs] = [-Infinity, performance.now()];
  let lastSaid = "";
  const say = (level: "info" | "warn", news: string): void => {
    if (news !== lastSaid) log[level](news);
    lastSaid = news;
  };

  try {
    while (!signal.aborted) {
      try {
        const standing = await unlessAborted(readLeaseStanding(store, sourceId), signal);
        if (!standing || (isForked && !standing.isWanted)) return null;
        if (performance.now() - answeredAtMs > CONTACT_GAP_MS_MAX) contactSinceMs = performance.now();
        answeredAtMs = performance.now();
        const contactSeconds = (answeredAtMs - contactSinceMs) / 1000;
        const candidate = { isForked, contactSeconds, pid: process.pid, host: hostname() };
        if (standing.isWanted && mayTakeLease(standing.holder, candidate)) {
          const lease = await unlessAborted(takeLease(store, sourceId, candidate), signal);
          if (lease) return lease;
        }
        say("info", standing.isWanted ? AS_SPARE : UNTIL_RESUMED);
      } catch (error) {
        if (error instanceof ProblemError || error === signal.reason) throw error;
        say("warn", `The store cannot be reached: ${messageOf(error)}`);
        answeredAtMs = -Infinity;
      }
      unwatch ??= listenForChanges(store, (changedId) => {
        if (changedId === sourceId) changed.wake();
      });
      await changed.wait(CLAIM_INTERVAL_MS, signal);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    unwatch?.();
  }
  return null;
}
