import { msUntilBeat } from "../../domain/beat";
import { CANCELLED, type OpenJob } from "../../domain/jobs/job";
import { ProblemError } from "../../domain/problem";
import { logIfBug, Stopped, judgeSourceError } from "../common/errors";
import { Wakeup, childController } from "../common/waiting";
import { CutoverKeeper } from "./cutover/back-out";
import { runCutoverJob } from "./cutover/cutover";
import type { JobHost } from "./job-host";
import { SchemaKeeper } from "./schema/schema-keeper";
import { runVerifyJob } from "./verify/verify-job";

const TICK_MS = 1000;

type MigrationJob = OpenJob<"verify" | "cutover">;

/** Runs verifications and cutovers, one at a time and a cutover first. */
export class MigrationJobs {
  private readonly changed = new Wakeup();
  private running: { job: MigrationJob; controller: AbortController } | null = null;
  /** The assignment lists a job for a moment after it has ended. */
  private readonly ended = new Set<string>();

  private readonly schemaKeeper: SchemaKeeper;
  private readonly cutoverKeeper: CutoverKeeper;
  /** Stops what is done between jobs. */
  private idling: AbortController | null = null;

  constructor(private readonly host: JobHost) {
    this.schemaKeeper = new SchemaKeeper(host);
    this.cutoverKeeper = new CutoverKeeper(host);
  }

  /** The cutover that is running or about to. */
  get cutover(): OpenJob<"cutover"> | undefined {
    return this.open().find((job) => job.kind === "cutover");
  }

  /** To be called with each new assignment. */
  follow(): void {
    const { jobs } = this.host.worker.assignment;
    for (const id of this.ended) if (!jobs.some((job) => job.id === id)) this.ended.delete(id);
    this.changed.wake();
    if (this.open().length > 0) this.idling?.abort(new Stopped());
    if (!this.running) return;
    const { job, controller } = this.running;
    if (jobs.find(({ id }) => id === job.id)?.cancelRequested !== false) controller.abort(new ProblemError(CANCELLED));
    else if (job.kind === "verify" && this.cutover) controller.abort(new Stopped());
  }

  async run(): Promise<never> {
    const { host } = this;
    for (;;) {
      const job = this.cutover ?? this.open()[0];
      if (job) await this.runJob(job);
      else await this.idle();
      host.signal.throwIfAborted();
    }
  }

  private open(): MigrationJob[] {
    return this.host.worker.assignment.jobs
      .filter((job) => job.kind !== "refresh")
      .filter(({ id }) => !this.ended.has(id));
  }

  private async idle(): Promise<void> {
    const { host } = this;
    await this.cutoverKeeper.keep();
    const seconds = host.worker.assignment.definition.verify_every_seconds;
    if (seconds && host.replication.current()) await host.ask((link) => link.startVerifyIfDue(seconds));
    if (this.open().length === 0 && this.schemaKeeper.isDue) {
      this.idling = childController(host.signal);
      await this.schemaKeeper.keep(this.idling.signal);
      this.idling.abort(new Stopped());
    }
    await this.changed.wait(msUntilBeat(TICK_MS), host.signal);
  }

  private async runJob(job: MigrationJob): Promise<void> {
    const { host } = this;
    const controller = childController(host.signal);
    this.running = { job, controller };
    this.follow();
    try {
      if (job.kind === "cutover") await runCutoverJob(host, job, controller.signal);
      else await runVerifyJob(host, job, controller.signal);
    } catch (error) {
      // A verification that gave way to a cutover stays open.
      if (host.signal.aborted || error instanceof Stopped) return;
      logIfBug(host.worker.log, error);
      await host.save({ job: { id: job.id, update: { status: "failed", error: judgeSourceError(error).problem } } });
    } finally {
      this.running = null;
      this.cutoverKeeper.jobEnded();
      controller.abort(new Stopped());
    }
    this.ended.add(job.id);
    host.worker.reportSoon();
  }
}
