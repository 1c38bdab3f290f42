import { backoffMs } from "../../../domain/backoff";
import type { OpenJob } from "../../../domain/jobs/job";
import type { Problem } from "../../../domain/problem";
import { isDueForRefresh } from "../../../export/status";
import { Stopped, judgeError, logIfBug } from "../../common/errors";
import type { Task, Export } from "../../ledger/export";
import { stopTasks } from "../../ledger/task-runner";
import { REFRESH_STOPPED, refreshFailure, refreshResult, runRefresh } from "../../tasks/refresh/run-refresh";
import type { Session } from "../session";
import { FAILURE_POLICIES } from "./failures";

const ATTEMPTS_MAX = 20;
const JOBS_AT_ONCE_MAX = 4;
/** The table still needs its refresh, so cancelling one of Tidemark's only puts that off. */
const CANCELLED_REST_MINUTES = 10;

const CANCELLED: Problem = {
  code: "cancelled",
  message: "The refresh was cancelled.",
  hint: "No table was changed by it.",
};
const PUT_OFF: Problem = {
  ...CANCELLED,
  hint: `No table was changed by it. Tidemark starts it again in ${CANCELLED_REST_MINUTES} minutes, or you can refresh the table sooner.`,
};

const STILL_COPYING: Problem = {
  code: "preview_unavailable",
  message: "A table is still in its first copy, which a preview would cost.",
  hint: "Ask again once it is streaming.",
};

interface JobState {
  failures: number;
  retryAtMs: number;
  /** By this many catalog checks, one has begun after the job was asked for. */
  settledAtCheck: number;
}

/** Follows the store's refresh jobs. It holds a user's until that has ended, so one that is interrupted starts again. */
export class RefreshJobs {
  private readonly states = new Map<string, JobState>();

  constructor(private readonly session: Session) {}

  /** Moves each open job on, and gives the tables that jobs are waiting for. */
  advance(): Set<Export> {
    const { worker, ledger, readings } = this.session;
    const jobs = worker.assignment.jobs
      .filter((job) => job.kind === "refresh")
      .filter(({ id }) => !worker.hasEnded(id));
    const awaited = new Set<Export>();
    const { exports } = ledger;
    for (const id of this.states.keys()) if (!jobs.some((job) => job.id === id)) this.states.delete(id);
    for (const table of exports) if (table.task?.job) this.stopIfUnwanted(table, table.task.job);
    if (jobs.length === 0) return awaited;

    const byName = new Map(exports.filter(({ state }) => state.name !== "dropped").map((table) => [table.name, table]));
    const isAsked = ({ task }: Export): boolean => task?.job?.isAutomatic === false;
    const running = new Set(exports.flatMap(({ task }) => task?.job?.id ?? []));
    let askedCount = new Set(exports.filter(isAsked).map(({ task }) => task)).size;
    for (const job of jobs.filter(({ id }) => !running.has(id))) {
      const state = this.states.get(job.id) ?? {
        failures: 0,
        retryAtMs: 0,
        settledAtCheck: readings.catalogChecks + 2,
      };
      this.states.set(job.id, state);
      const tables = job.request.tables.flatMap((name) => byName.get(name) ?? []);
      if (this.settle(job, state, tables) || performance.now() < state.retryAtMs || askedCount >= JOBS_AT_ONCE_MAX)
        continue;
      if (tables.some((table) => awaited.has(table) || isAsked(table) || table.state.name === "dropping")) continue;
      for (const table of tables) awaited.add(table);
      // A copy under way is stopped, and the job starts only once it is seen to have ended.
      stopTasks(tables);
      if (!tables.every(({ isFree }) => isFree)) continue;
      this.start(job, state, tables);
      askedCount++;
    }
    return awaited;
  }

  /** By their names. Those of a job that waits for its next attempt count too. */
  askedTables(): Set<string> {
    const { worker } = this.session;
    const open = worker.assignment.jobs
      .filter((job) => job.kind === "refresh")
      .filter(({ id }) => !worker.hasEnded(id));
    return new Set(open.flatMap(({ request }) => (request.automatic ? [] : request.tables)));
  }

  /** A user's job that the store has ended, as when one of its tables is removed, stops here too. */
  private stopIfUnwanted(table: Export, { id, isAutomatic }: { id: string; isAutomatic: boolean }): void {
    const { worker, tasks } = this.session;
    const job = worker.assignment.jobs.find((open) => open.id === id);
    // The store lists one of Tidemark's only some time after it has begun.
    if (job ? !job.cancelRequested : isAutomatic) return;
    stopTasks([table], isAutomatic ? new Stopped(PUT_OFF) : undefined);
    if (isAutomatic) tasks.retryOf(table, "refresh").atMs = performance.now() + CANCELLED_REST_MINUTES * 60_000;
  }

  /** Ends a job that needs no work or can have none. Gives whether it must not start. */
  private settle(job: OpenJob<"refresh">, state: JobState, tables: readonly Export[]): boolean {
    const merged = tables.flatMap(({ record }) => (record.lastRefresh?.jobId === job.id ? record.lastRefresh : []));
    if (merged.length > 0 && merged.length === tables.length) {
      this.session.worker.updateJob(job.id, { status: "succeeded", result: refreshResult(tables, merged, false) });
    } else if (job.cancelRequested) {
      this.fail(job, CANCELLED);
    } else if (job.request.automatic) {
      this.fail(job, REFRESH_STOPPED);
    } else if (
      job.request.preview &&
      tables.some(({ record }) => record.copy && !record.baseline && !isDueForRefresh(record))
    ) {
      this.fail(job, STILL_COPYING);
    } else if (tables.length === job.request.tables.length) {
      return false;
    } else if (this.session.readings.catalogChecks >= state.settledAtCheck) {
      const missing = job.request.tables.filter((name) => !tables.some((table) => table.name === name));
      this.fail(job, {
        code: "unknown_table",
        message: `No longer replicated under this name: ${missing.join(", ")}.`,
        hint: "No table was changed. Ask again for the tables that remain.",
      });
    }
    return true;
  }

  private fail(job: OpenJob<"refresh">, error: Problem): void {
    const { worker, ledger } = this.session;
    worker.updateJob(job.id, { status: "failed", error });
    const names = new Set(job.request.tables);
    for (const { id, name, record } of ledger.exports)
      if (names.has(name) && record.baseline && !isDueForRefresh(record)) worker.copyStalls.forget(id);
  }

  private start(job: OpenJob<"refresh">, state: JobState, tables: readonly Export[]): void {
    const { session } = this;
    const { worker, tasks } = session;
    const { preview, keep_rows } = job.request;
    const run = async (task: Task): Promise<void> => {
      const merged = await runRefresh(session, { tables, preview, deletesKeptRows: !keep_rows }, task);
      for (const table of preview ? [] : tables) tasks.forgetFailures(table);
      worker.updateJob(job.id, { status: "succeeded", result: refreshResult(tables, merged, preview) });
    };
    const failed = (error: unknown): void => {
      logIfBug(worker.log, error);
      const { code, message } = refreshFailure(error, tables);
      worker.addEvent({ level: "warning", code, message: `A refresh did not finish. ${message}` });
      if (judgeError(error).retry !== "soon" || ++state.failures >= ATTEMPTS_MAX) {
        this.fail(job, { code, message, hint: "No table was changed. Remove the cause, then refresh again." });
        return;
      }
      state.retryAtMs = performance.now() + backoffMs(FAILURE_POLICIES.refresh.soon, state.failures);
      worker.updateJob(job.id, { status: "running", phase: "queued" });
    };
    void tasks.start(preview ? "preview" : "refresh", tables, { run, failed }, { id: job.id, isAutomatic: false });
  }
}
