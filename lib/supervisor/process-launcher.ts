import type { WantedWorker } from "../store/workers/supervision";
import type { ChildExit, ChildOptions } from "./fork-child";
import type { Fleet, FleetHost, Launcher } from "./launcher";
import { afterExit, afterLaunch, nextStep, type Standing } from "./plan";
import { forkWorker, type WorkerProcess } from "./worker-process";

type ProcessOptions = Omit<ChildOptions, "args">;

/** Loading the next idle worker must not take the processor from one that is starting, or catching up. */
const IDLE_AFTER_LAUNCH_MS = 10_000;
const IDLE_AFTER_LOSS_MS = 30_000;

/** Runs each worker as a child of this process. */
export function processLauncher(options: ProcessOptions): Launcher {
  return (host) => new ProcessFleet(options, host);
}

/** A source gets a new worker only when its last one has exited, and "stopped" is recorded only then. */
class ProcessFleet implements Fleet {
  private readonly standings = new Map<string, Standing>();
  private readonly workers = new Map<string, WorkerProcess>();
  private readonly exits: { sourceId: string; name: string; exit: ChildExit }[] = [];
  /** Has loaded its code already, so that the next source starts at once. */
  private idle: WorkerProcess | null = null;
  private nextIdleAtMs = 0;

  constructor(
    private readonly options: ProcessOptions,
    private readonly host: FleetHost,
  ) {}

  takeInExits(): void {
    for (const { sourceId, name, exit } of this.exits.splice(0)) {
      const before = this.standings.get(sourceId) ?? { phase: "stopped" };
      const { standing, status } = afterExit(before, exit.clean, performance.now());
      this.workers.delete(sourceId);
      // A source that was paused is likely to be resumed.
      if (exit.clean) this.nextIdleAtMs = 0;
      this.standings.set(sourceId, standing);
      this.host.record(sourceId, { status, detail: `it ${exit.detail}.` });
      if (exit.clean) this.host.log.info({ source: name }, "The worker stopped");
      else this.host.log.warn({ source: name }, `The worker ${exit.detail}`);
    }
  }

  reconcile(sources: WantedWorker[]): void {
    const wishes = new Map(sources.map((wish) => [wish.sourceId, wish]));
    for (const sourceId of new Set([...wishes.keys(), ...this.standings.keys()])) {
      const wish = wishes.get(sourceId);
      const step = nextStep(wish, this.standings.get(sourceId), performance.now());
      if (step === "launch" && wish) this.launch(wish);
      if (step === "stop") this.stopWorker(sourceId);
      if (step === "forget") this.standings.delete(sourceId);
      if (step === "settle") {
        this.standings.set(sourceId, { phase: "stopped" });
        this.host.record(sourceId, { status: "stopped" });
      }
    }
    if (!this.idle && performance.now() >= this.nextIdleAtMs) this.forkIdle();
  }

  msUntilDue(): number {
    const due = [...this.standings.values()].flatMap((each) => (each.phase === "waiting" ? [each.untilMs] : []));
    return Math.min(...due) - performance.now();
  }

  standBy(): void {
    void this.stop();
    for (const sourceId of this.standings.keys()) if (!this.workers.has(sourceId)) this.standings.delete(sourceId);
  }

  async stop(): Promise<void> {
    const idle = this.takeIdle();
    idle?.process.kill("SIGKILL");
    for (const sourceId of this.workers.keys()) this.stopWorker(sourceId);
    await Promise.all([...(idle ? [idle] : []), ...this.workers.values()].map((worker) => worker.exited));
  }

  private forkIdle(): void {
    const idle = (this.idle = forkWorker(this.options));
    void idle.exited.then(() => {
      if (this.idle === idle) [this.idle, this.nextIdleAtMs] = [null, performance.now() + IDLE_AFTER_LOSS_MS];
    });
  }

  private takeIdle(): WorkerProcess | null {
    const { idle } = this;
    this.idle = null;
    return idle;
  }

  private launch(source: WantedWorker): void {
    const { sourceId, name } = source;
    const worker = this.takeIdle() ?? forkWorker(this.options);
    const { pid } = worker.process;
    worker.assign(source);
    this.nextIdleAtMs = performance.now() + IDLE_AFTER_LAUNCH_MS;
    this.workers.set(sourceId, worker);
    this.standings.set(sourceId, afterLaunch(source, this.standings.get(sourceId), performance.now()));
    this.host.record(sourceId, { status: "starting", pid });
    this.host.log.info({ source: name, worker: pid }, "Started a worker");
    void worker.exited.then((exit) => {
      this.exits.push({ sourceId, name, exit });
      this.host.wake();
    });
  }

  private stopWorker(sourceId: string): void {
    const standing = this.standings.get(sourceId);
    if (standing?.phase !== "running") return;
    this.standings.set(sourceId, { ...standing, phase: "stopping" });
    this.workers.get(sourceId)?.stop();
  }
}
