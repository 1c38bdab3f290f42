import { backoffMs } from "../../../domain/backoff";
import type { OpenJob } from "../../../domain/jobs/job";
import type { Problem } from "../../../domain/problem";
import { Stopped, judgeTableError } from "../../common/errors";
import type { Export } from "../../ledger/export";
import { culpritOf } from "../../ledger/holding";
import type { Session } from "../../runtime/session";
import { PASSING_RETRY } from "../copy/load-round";
import { startTask } from "../tasks";
import { refreshResult, runRefresh } from "./refresh-task";

const ATTEMPTS_MAX = 20;
const JOBS_AT_ONCE_MAX = 4;

interface JobState {
  failures: number;
  retryAtMs: number;
  /** By this many catalog checks, one has begun after the job was asked for. */
  settledAtCheck: number;
}

/** Runs the refreshes that users ask for. The store holds a job until it has ended, so one that is interrupted starts again. */
export class RefreshJobs {
  private readonly states = new Map<string, JobState>();

  constructor(private readonly session: Session) {}

  /** Moves each open job on, and gives the tables that jobs are waiting for. */
  advance(): Set<Export> {
    const { worker, ledger, catalogChecks } = this.session;
    const jobs = worker.assignment.jobs
      .filter((job) => job.kind === "refresh")
      .filter(({ id }) => !worker.hasEnded(id));
    const awaited = new Set<Export>();
    const { exports } = ledger;
    for (const id of this.states.keys()) if (!jobs.some((job) => job.id === id)) this.states.delete(id);
    // A job that the store has ended, as when one of its tables is removed, stops here too.
    for (const { task } of exports)
      if (task?.jobId !== undefined && !jobs.some(({ id, cancelRequested }) => id === task.jobId && !cancelRequested))
        task.controller.abort(new Stopped());
    if (jobs.length === 0) return awaited;

    const byName = new Map(
      exports.filter(({ record }) => record.status !== "dropped").map((table) => [table.name, table]),
    );
    const running = new Set(exports.flatMap(({ task }) => task?.jobId ?? []));
    for (const job of jobs.filter(({ id }) => !running.has(id))) {
      const state = this.states.get(job.id) ?? { failures: 0, retryAtMs: 0, settledAtCheck: catalogChecks + 2 };
      this.states.set(job.id, state);
      const tables = job.request.tables.flatMap((name) => byName.get(name) ?? []);
      if (this.settle(job, state, tables) || performance.now() < state.retryAtMs || running.size >= JOBS_AT_ONCE_MAX)
        continue;
      if (tables.some((table) => awaited.has(table) || table.task?.jobId !== undefined)) continue;
      for (const table of tables) awaited.add(table);
      // A copy under way is stopped, and the job starts only once it is seen to have ended.
      for (const { task } of tables) task?.controller.abort(new Stopped());
      if (!tables.every(({ isFree }) => isFree)) continue;
      this.start(job, state, tables);
      running.add(job.id);
    }
    return awaited;
  }

  /** Ends a job that needs no work or can have none. Gives whether it must not start. */
  private settle(job: OpenJob<"refresh">, state: JobState, tables: readonly Export[]): boolean {
    const merged = tables.flatMap(({ record }) => (record.lastRefresh?.jobId === job.id ? record.lastRefresh : []));
    if (merged.length > 0 && merged.length === tables.length) {
      this.session.worker.updateJob(job.id, { status: "succeeded", result: refreshResult(tables, merged, false) });
    } else if (job.cancelRequested) {
      this.fail(job, { code: "cancelled", message: "The refresh was cancelled.", hint: "No table was changed by it." });
    } else if (tables.length === job.request.tables.length) {
      return false;
    } else if (this.session.catalogChecks >= state.settledAtCheck) {
      const missing = job.request.tables.filter((name) => !tables.some((table) => table.name === name));
      this.fail(job, {
        code: "unknown_table",
        message: `No longer replicated under this name: ${missing.join(", ")}.`,
        hint: "No table was changed. Ask again for the tables that remain.",
      });
    }
    return true;
  }

  private fail(job: OpenJob, error: Problem): void {
    this.session.worker.updateJob(job.id, { status: "failed", error });
  }

  private start(job: OpenJob<"refresh">, state: JobState, tables: readonly Export[]): void {
    const { session } = this;
    const { worker } = session;
    const { preview, keep_rows } = job.request;
    startTask(session, { kind: preview ? "preview" : "refresh", jobId: job.id }, tables, {
      run: async (controller) => {
        const merged = await runRefresh(
          session,
          {
            tables,
            preview,
            deletesKeptRows: !keep_rows,
            jobId: job.id,
            onPhase: (phase) => {
              worker.updateJob(job.id, { status: "running", phase });
            },
          },
          controller,
        );
        worker.updateJob(job.id, { status: "succeeded", result: refreshResult(tables, merged, preview) });
      },
      failed: (error) => {
        const { problem, isPassing } = judgeTableError(error);
        const culprit = culpritOf(error, tables);
        const message = culprit ? `${culprit.name}: ${problem.message}` : problem.message;
        worker.addEvent({ level: "warning", code: problem.code, message: `A refresh did not finish. ${message}` });
        if (!isPassing || ++state.failures >= ATTEMPTS_MAX) {
          this.fail(job, {
            code: problem.code,
            message,
            hint: "No table was changed. Remove the cause, then refresh again.",
          });
          return;
        }
        state.retryAtMs = performance.now() + backoffMs(PASSING_RETRY, state.failures);
        worker.updateJob(job.id, { status: "running", phase: "queued" });
      },
    });
  }
}
