/**
 * Keeps one worker running for each source that the store wants.
 *
 * Every pass reads the whole of what is wanted, so a lost notification costs only time. A pass first takes in the
 * exits so far and then reads, so a worker that reported `failed` is never started again from a list older than its
 * report. A source gets a new worker only when its last one has exited, and "stopped" is recorded only then.
 *
 * Nothing is started or stopped while the store is down, and what could not be recorded waits in order. The advisory
 * lock goes with the store's connection, so losing it stops no worker. They are stopped only when the store has
 * answered for a while and the lock has still not come back: then another supervisor has it.
 */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../domain/problem";
import type { Store } from "../store/store";
import {
  holdSupervisorLock,
  listWantedWorkers,
  recordWorkerState,
  watchSources,
  type WorkerState,
  type WantedWorker,
} from "../store/supervision";
import type { LaunchedWorker, Launcher, WorkerExit } from "./launcher";
import { afterExit, afterLaunch, nextStep, type Standing } from "./plan";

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
  private readonly standings = new Map<string, Standing>();
  private readonly workers = new Map<string, LaunchedWorker>();
  private readonly exits: { sourceId: string; name: string; exit: WorkerExit }[] = [];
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
    this.unwatch = watchSources(options.store, this.wake);
    this.locking = this.keepLock();
    this.reconciling = this.keepReconciling();
  }

  /** Resolves when every worker has exited. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.wake();
    this.unwatch();
    this.stopAllWorkers();
    await Promise.all([...this.workers.values()].map((worker) => worker.exited));
    const farewell = async (): Promise<void> => {
      await this.reconciling;
      this.takeInExits();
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
    this.takeInExits();
    await this.record();
    const listed = await listWantedWorkers(this.options.store);
    if (this.stopping.signal.aborted) return;
    if (!this.holdsLock) {
      this.yieldToRival();
      return;
    }
    this.lockedOutSinceMs = null;
    this.lockedOut = false;

    const wishes = new Map(listed.map((wish) => [wish.sourceId, wish]));
    for (const sourceId of new Set([...wishes.keys(), ...this.standings.keys()])) {
      const wish = wishes.get(sourceId);
      const step = nextStep(wish, this.standings.get(sourceId), performance.now());
      if (step === "launch" && wish) this.launch(wish);
      if (step === "stop") this.stopWorker(sourceId);
      if (step === "forget") this.standings.delete(sourceId);
      if (step === "settle") {
        this.standings.set(sourceId, { phase: "stopped" });
        this.unrecorded.push({ sourceId, state: { status: "stopped" } });
      }
    }
    await this.record();
  }

  private launch(source: WantedWorker): void {
    const { sourceId, name } = source;
    const worker = this.options.launcher.launch({ sourceId, name });
    this.workers.set(sourceId, worker);
    this.standings.set(sourceId, afterLaunch(source, this.standings.get(sourceId), performance.now()));
    this.unrecorded.push({ sourceId, state: { status: "starting", pid: worker.pid } });
    this.options.log.info({ source: name, worker: worker.pid }, "Started a worker");
    void worker.exited.then((exit) => {
      this.exits.push({ sourceId, name, exit });
      this.wake();
    });
  }

  private stopWorker(sourceId: string): void {
    const standing = this.standings.get(sourceId);
    if (standing?.phase !== "running") return;
    this.standings.set(sourceId, { ...standing, phase: "stopping" });
    this.workers.get(sourceId)?.stop();
  }

  private stopAllWorkers(): void {
    for (const sourceId of this.workers.keys()) this.stopWorker(sourceId);
  }

  private takeInExits(): void {
    for (const { sourceId, name, exit } of this.exits.splice(0)) {
      const before = this.standings.get(sourceId) ?? { phase: "stopped" };
      const { standing, status } = afterExit(before, exit.clean, performance.now());
      this.workers.delete(sourceId);
      this.standings.set(sourceId, standing);
      this.unrecorded.push({ sourceId, state: { status, detail: `it ${exit.detail}.` } });
      if (exit.clean) this.options.log.info({ source: name }, "The worker stopped");
      else this.options.log.warn({ source: name }, `The worker ${exit.detail}`);
    }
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
    this.stopAllWorkers();
    // The records are the rival's to keep now, and what we knew will be out of date when our turn comes.
    this.unrecorded.length = 0;
    for (const sourceId of this.standings.keys()) if (!this.workers.has(sourceId)) this.standings.delete(sourceId);
  }

  private msUntilNextPass(): number {
    if (this.storeIsDown || !this.holdsLock) return LOCK_RETRY_MS;
    const nowMs = performance.now();
    const due = [...this.standings.values()].flatMap((each) =>
      each.phase === "waiting" ? [each.untilMs - nowMs] : [],
    );
    return Math.max(1, Math.min(RECONCILE_INTERVAL_MS, ...due));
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
