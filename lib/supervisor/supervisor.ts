/**
 * Has a launcher keep one worker running for each source that the store wants.
 *
 * Every pass reads the whole of what is wanted, so a lost notification costs only time. A pass first takes in the
 * exits so far and then reads, so a worker that reported `failed` is never started again from a list older than its
 * report.
 *
 * Nothing is started or stopped while the store is down, and what could not be recorded waits in order. The advisory
 * lock goes with the store's connection, so losing it stops no worker. This supervisor stands by only when the store
 * has answered for a while and the lock has still not come back: then another has it.
 */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../domain/problem";
import { listenForChanges } from "../store/notifications";
import type { Store } from "../store/store";
import {
  holdSupervisorLock,
  listWantedWorkers,
  recordWorkerState,
  type WorkerState,
} from "../store/workers/supervision";
import type { Fleet, Launcher } from "./launcher";

export interface SupervisorOptions {
  store: Store;
  launcher: Launcher;
  log: Logger;
}

const RECONCILE_INTERVAL_MS = 2000;
const LOCK_RETRY_MS = 500;
const LOCK_GRACE_MS = 10_000;
/** How long stopping waits for the store, which may be down or frozen. */
const FAREWELL_TIMEOUT_MS = 3000;

export class Supervisor {
  private readonly fleet: Fleet;
  /** A few for each source at most: nothing is launched until these are stored. */
  private readonly unrecorded: { sourceId: string; state: WorkerState }[] = [];
  private readonly stopping = new AbortController();
  private readonly stopped = new AbortController();
  private alarm = new AbortController();
  private holdsLock = false;
  private lockedOutSinceMs: number | null = null;
  private lockedOut = false;
  private storeIsDown = false;
  private readonly reconciling: Promise<void>;
  private readonly locking: Promise<void>;
  private readonly unwatch: () => void;

  /** Starts at once, and works in the background until `stop`. */
  constructor(private readonly options: SupervisorOptions) {
    this.fleet = options.launcher({
      log: options.log,
      wake: this.wake,
      record: (sourceId, state) => this.unrecorded.push({ sourceId, state }),
    });
    this.unwatch = listenForChanges(options.store, this.wake);
    this.locking = this.keepLock();
    this.reconciling = this.keepReconciling();
  }

  /** Resolves when every worker that is a child of this process has exited. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.wake();
    this.unwatch();
    await this.fleet.stop();
    const farewell = async (): Promise<void> => {
      await this.reconciling;
      this.fleet.takeInExits?.();
      await this.record().catch(() => undefined);
      this.stopped.abort();
      await this.locking;
    };
    await Promise.race([farewell(), sleep(FAREWELL_TIMEOUT_MS, undefined, { ref: false })]);
    this.stopped.abort();
  }

  private readonly wake = (): void => {
    this.alarm.abort();
  };

  private async keepLock(): Promise<void> {
    const { signal } = this.stopped;
    while (!signal.aborted) {
      try {
        const lock = await holdSupervisorLock(this.options.store, signal);
        this.holdsLock = true;
        this.wake();
        await eitherAborted(lock.lost, signal);
        this.holdsLock = false;
        await lock.release();
      } catch {
        // The next pass meets the same trouble, and logs it.
        await pause(LOCK_RETRY_MS, signal);
      }
    }
  }

  private async keepReconciling(): Promise<void> {
    const { log } = this.options;
    while (!this.stopping.signal.aborted) {
      this.alarm = new AbortController();
      try {
        await this.reconcile();
        if (this.storeIsDown) log.info("The store answers again");
        this.storeIsDown = false;
      } catch (error) {
        if (!this.storeIsDown) log.warn(`The store does not answer; running workers go on: ${messageOf(error)}`);
        this.storeIsDown = true;
        this.lockedOutSinceMs = null;
      }
      await pause(this.msUntilNextPass(), this.alarm.signal);
    }
  }

  private async reconcile(): Promise<void> {
    this.fleet.takeInExits?.();
    await this.record();
    const listed = await listWantedWorkers(this.options.store);
    if (this.stopping.signal.aborted) return;
    if (!this.holdsLock) {
      this.yieldToRival();
      return;
    }
    this.lockedOutSinceMs = null;
    this.lockedOut = false;
    await this.fleet.reconcile(listed);
    await this.record();
  }

  private async record(): Promise<void> {
    for (let next = this.unrecorded[0]; next && this.holdsLock; next = this.unrecorded[0]) {
      await recordWorkerState(this.options.store, next.sourceId, next.state);
      this.unrecorded.shift();
    }
  }

  private yieldToRival(): void {
    this.lockedOutSinceMs ??= performance.now();
    if (performance.now() - this.lockedOutSinceMs < LOCK_GRACE_MS) return;
    if (!this.lockedOut) this.options.log.warn("Another Tidemark runs the workers of this store; this one stands by");
    this.lockedOut = true;
    this.fleet.standBy();
    // The records are the rival's to keep now.
    this.unrecorded.length = 0;
  }

  private msUntilNextPass(): number {
    if (this.lockedOut && !this.storeIsDown) return RECONCILE_INTERVAL_MS;
    if (this.storeIsDown || !this.holdsLock) return LOCK_RETRY_MS;
    return Math.max(1, Math.min(RECONCILE_INTERVAL_MS, this.fleet.msUntilDue?.() ?? Infinity));
  }
}

async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => undefined);
}

async function eitherAborted(...signals: AbortSignal[]): Promise<void> {
  if (signals.some((signal) => signal.aborted)) return;
  const settled = new AbortController();
  await Promise.race(signals.map((signal) => once(signal, "abort", { signal: settled.signal })));
  settled.abort();
}
