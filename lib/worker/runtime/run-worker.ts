import { once } from "node:events";
import { hostname } from "node:os";
import type { Logger } from "pino";
import { backoffMs } from "../../domain/backoff";
import { msUntilBeat } from "../../domain/beat";
import { formatLsn } from "../../domain/lsn";
import { messageOf, type Problem } from "../../domain/problem";
import type { Assignment } from "../../domain/source/assignment";
import type { WorkerReport } from "../../domain/source/report";
import type { WorkerLink } from "../../store/workers/worker-link";
import { BUG_ATTEMPTS_MAX, logIfBug, Stopped, judgeSourceError } from "../common/errors";
import { Wakeup, childController, pause } from "../common/waiting";
import { watchUpstream } from "../jobs/cutover/watch-upstream";
import { JobHost } from "../jobs/job-host";
import { MigrationJobs } from "../jobs/migration-jobs";
import { haltProblem } from "../stream/halting";
import { progressReport } from "./progress-report";
import { runSession } from "./run-session";
import type { Session } from "./session";
import { Worker } from "./worker";

const SESSION_BACKOFF = { firstMs: 200, longestMs: 5000 };
const HEALTHY_SESSION_MS = 10_000;
const ASSIGNMENT_POLL_MS = 5000;
const STORE_RETRY_MS = 1000;
const REPORT_INTERVAL_MS = 1000;
const REPORT_GAP_MS_MIN = 40;
/** Reports of thousands of tables are slow, and must not take the processor from the work that they describe. */
const REPORT_GAP_MS_PER_TABLE = 0.5;
const DEFERRAL_MS_MAX = 3000;

export interface WorkerOptions {
  link: WorkerLink;
  log: Logger;
  signal: AbortSignal;
}

/** One source's life in one process: sessions one after another, and beside them the exchange with the store. */
class SourceRun {
  private session: Session | null = null;
  private trouble: { problem: Problem; isDefinite: boolean } | null = null;
  /** Aborts when a cutover ends replication. */
  private readonly replicating: AbortController;
  /** As it was when replication ended. */
  private lastProgress: WorkerReport["progress"] = null;
  private progressDueAtMs = 0;
  private sessions: Promise<unknown> = Promise.resolve();
  private readonly host: JobHost;
  readonly jobs: MigrationJobs;

  constructor(
    private readonly worker: Worker,
    private readonly link: WorkerLink,
    private readonly signal: AbortSignal,
  ) {
    this.replicating = childController(signal);
    const replication = {
      current: () => this.liveSession,
      failure: () => (this.trouble?.isDefinite ? this.trouble.problem : null),
      deferProgress: () => {
        const tables = this.session?.ledger.exports.length ?? 0;
        this.progressDueAtMs = performance.now() + Math.min(DEFERRAL_MS_MAX, tables * REPORT_GAP_MS_PER_TABLE);
      },
      end: () => this.endReplication(),
    };
    this.host = new JobHost(worker, replication, link, signal);
    this.jobs = new MigrationJobs(this.host);
  }

  private get liveSession(): Session | null {
    return this.session?.signal.aborted === false ? this.session : null;
  }

  /** Replicates until a cutover, which may come even after a definite error, and then watches the upstream. */
  async work(): Promise<never> {
    const { signal } = this.replicating;
    if (this.worker.assignment.cutoverStage === null) {
      this.sessions = this.runSessions(signal).catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
      await this.sessions;
      if (!signal.aborted) await once(signal, "abort");
    } else this.replicating.abort(new Stopped());
    return watchUpstream(this.host);
  }

  private async endReplication(): Promise<void> {
    const last = this.liveSession && progressReport(this.liveSession);
    this.replicating.abort(new Stopped());
    await this.sessions;
    [this.trouble, this.lastProgress] = [null, last];
    this.worker.warnings.clear();
  }

  /** Ends after a definite error. */
  private async runSessions(signal: AbortSignal): Promise<void> {
    const { worker } = this;
    for (let failures = 0, bugs = 0; !this.trouble?.isDefinite;) {
      const startedAtMs = performance.now();
      let hasAdvanced = (): boolean => false;
      const error = await runSession(worker, signal, (session) => {
        const { position } = session.ledger;
        hasAdvanced = () => session.ledger.position > position;
        if (this.trouble)
          worker.addEvent({ level: "info", code: "reconnected", message: "The source is running again." });
        [this.session, this.trouble] = [session, null];
        worker.reportSoon();
      }).catch((reason: unknown) => reason);
      signal.throwIfAborted();

      logIfBug(worker.log, error);
      const { problem, retry } = judgeSourceError(error);
      const wasHealthy = performance.now() - startedAtMs > HEALTHY_SESSION_MS;
      bugs = retry === "few" ? (hasAdvanced() && wasHealthy ? 1 : bugs + 1) : 0;
      const verdict = { problem, isDefinite: retry === "never" || bugs >= BUG_ATTEMPTS_MAX };
      const { code, message } = problem;
      if (message !== this.trouble?.problem.message || verdict.isDefinite)
        worker.addEvent({ level: verdict.isDefinite ? "error" : "warning", code, message });
      if (code === "interrupted") worker.log.debug({ stack: (error as Error).stack }, message);
      if (this.session)
        worker.reached = {
          generation: this.session.generation,
          offset: formatLsn(this.session.ledger.durablePosition),
        };
      [this.session, this.trouble] = [null, verdict];
      worker.warnings.clear();
      worker.reportSoon();
      failures = hasAdvanced() || wasHealthy ? 1 : failures + 1;
      if (!verdict.isDefinite) await pause(backoffMs(SESSION_BACKOFF, failures), signal);
    }
  }

  /** Ends once a definite error is in the store. While the store is down, the work goes on unreported. */
  async report(): Promise<void> {
    for (let isFailing = false, isAsked = true; ;) {
      const report = this.currentReport();
      try {
        await this.worker.deliver(report, !isAsked);
        if (report.status === "failed") return;
        isFailing = false;
      } catch (error) {
        if (!isFailing) this.worker.log.warn(`The store cannot be reached: ${messageOf(error)}`);
        isFailing = true;
      }
      const endedAtMs = performance.now();
      const earnedMs = (report.progress?.exports.length ?? 0) * REPORT_GAP_MS_PER_TABLE;
      const gapMs = Math.min(REPORT_INTERVAL_MS * 0.9, REPORT_GAP_MS_MIN + earnedMs);
      isAsked = await this.worker.reporting.wait(msUntilBeat(REPORT_INTERVAL_MS), this.signal);
      const gapLeftMs = endedAtMs + gapMs - performance.now();
      if (gapLeftMs > 0) await pause(gapLeftMs, this.signal);
    }
  }

  /** Ends when the store no longer wants this worker. */
  async followAssignment(): Promise<void> {
    const changed = new Wakeup();
    const unwatch = this.link.watch(changed.wake);
    try {
      for (let readAtCount: number | null = null; ;) {
        const isNotified = await changed.wait(msUntilBeat(ASSIGNMENT_POLL_MS), this.signal);
        const count = this.link.savedReportCount();
        if (!isNotified && count === readAtCount && this.worker.assignment.jobs.length === 0) continue;
        readAtCount = count;
        const assignment = await this.link.readAssignment().catch(() => {
          readAtCount = null;
          return this.worker.assignment;
        });
        if (!assignment) return;
        this.worker.assignment = assignment;
        this.session?.catalogWatch.wake();
        this.session?.scheduling.wake();
        this.jobs.follow();
        // Another worker has cut the source over.
        if (assignment.cutoverStage !== null && !this.replicating.signal.aborted) await this.endReplication();
      }
    } finally {
      unwatch();
    }
  }

  private currentReport(): WorkerReport {
    const { trouble, worker } = this;
    const session = this.liveSession;
    // A failed source loses its worker, so a cutover gets to end first.
    const hasFailed = trouble?.isDefinite === true && !this.jobs.cutover;
    const error = trouble?.problem ?? (session && haltProblem(session));
    const healthy = session || this.replicating.signal.aborted ? "running" : "starting";
    return {
      status: hasFailed ? "failed" : error ? "stalled" : healthy,
      error,
      warnings: [...worker.warnings.values()],
      worker: { pid: process.pid, host: hostname(), rss_bytes: process.memoryUsage.rss() },
      progress: this.progress(),
    };
  }

  private progress(): WorkerReport["progress"] {
    if (performance.now() < this.progressDueAtMs) return null;
    const session = this.liveSession;
    return session ? progressReport(session) : this.lastProgress;
  }
}

async function firstAssignment({ link, log, signal }: WorkerOptions): Promise<Assignment | null> {
  for (;;) {
    try {
      return await link.readAssignment();
    } catch (error) {
      log.warn(`The source cannot be read from the store: ${messageOf(error)}`);
      await pause(STORE_RETRY_MS, signal);
    }
  }
}

/** Replicates one source until `signal` aborts, the store no longer wants it, or it has reported a definite error. */
export async function runWorker(options: WorkerOptions): Promise<void> {
  const controller = childController(options.signal);
  try {
    const assignment = await firstAssignment(options);
    if (!assignment) return;
    const run = new SourceRun(new Worker(assignment, options.link, options.log), options.link, controller.signal);
    await Promise.race([run.work(), run.report(), run.jobs.run(), run.followAssignment()]);
  } catch (error) {
    if (!options.signal.aborted) throw error;
  } finally {
    controller.abort(new Stopped());
  }
}
