import { randomUUID } from "node:crypto";
import type { Logger } from "pino";
import type { Fence } from "../../destination/progress/progress";
import { readSavedRows } from "../../destination/saved-rows";
import type { JobUpdate, RefreshRequest } from "../../domain/jobs/job";
import type { Problem } from "../../domain/problem";
import type { Assignment } from "../../domain/source/assignment";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { SourceEvent, TrafficCounters, WorkerReport } from "../../domain/source/report";
import type { SavedRows } from "../../domain/source/saved-rows";
import type { Connection } from "../../postgres/connection";
import type { WorkerLink } from "../../store/workers/worker-link";
import { CopyStalls } from "../common/copy-stalls";
import { LagClock } from "../common/lag-clock";
import { Wakeup } from "../common/waiting";
import type { WorkerContext } from "../common/worker-context";
import { zeroCounters } from "../ledger/export";

const EVENTS_QUEUED_MAX = 1000;
const OPENED_JOBS_QUEUED_MAX = 200;
const LOG_LEVELS = { info: "info", warning: "warn", error: "error" } as const;

/** Holds what the worker has to tell the store until the store has taken it, so that no work waits for the store. */
export class Worker implements WorkerContext {
  readonly counters = zeroCounters();
  readonly lagClock = new LagClock();
  readonly copyStalls = new CopyStalls();
  readonly warnings = new Map<string, Problem>();
  readonly reporting = new Wakeup();
  fence: Fence | null = null;
  reached: Assignment["lastReported"] = null;
  private readonly exportCounters = new Map<string, TrafficCounters>();
  private readonly openedJobs = new Map<string, RefreshRequest>();
  private readonly jobUpdates = new Map<string, JobUpdate>();
  private readonly endedJobs = new Set<string>();
  private readonly events: SourceEvent[] = [];
  private savedRows: SavedRows[] | null = null;
  private choices: Pick<Assignment, "tableChoices" | "choiceRevision"> | null = null;
  private adoptedIdentity: UpstreamIdentity | null = null;

  constructor(
    public assignment: Assignment,
    private readonly link: WorkerLink,
    readonly log: Logger,
  ) {}

  confirmLease(): Promise<void> {
    return this.link.confirmLease();
  }

  countersOf(exportId: string): TrafficCounters {
    const counters = this.exportCounters.get(exportId) ?? zeroCounters();
    this.exportCounters.set(exportId, counters);
    return counters;
  }

  /** With the store down for long, later events are only logged. */
  addEvent(event: SourceEvent): void {
    this.log[LOG_LEVELS[event.level]]({ code: event.code, table: event.table }, event.message);
    if (this.events.length < EVENTS_QUEUED_MAX) this.events.push(event);
  }

  /** With the store down for long, later ones go unlisted. */
  openJob(request: RefreshRequest): string {
    const id = randomUUID();
    if (this.openedJobs.size < OPENED_JOBS_QUEUED_MAX) this.openedJobs.set(id, request);
    else this.endedJobs.add(id);
    return id;
  }

  updateJob(id: string, update: JobUpdate): void {
    if (this.endedJobs.has(id)) return;
    if (update.status !== "running") this.endedJobs.add(id);
    this.jobUpdates.set(id, update);
    this.reportSoon();
  }

  hasEnded(jobId: string): boolean {
    return this.endedJobs.has(jobId);
  }

  adoptIdentity(identity: UpstreamIdentity): void {
    this.adoptedIdentity = identity;
    this.assignment = { ...this.assignment, upstreamIdentity: identity };
  }

  async followFailover(identity: UpstreamIdentity, event: SourceEvent): Promise<void> {
    await this.link.saveFailover(identity, event);
    this.assignment = { ...this.assignment, upstreamIdentity: identity };
    this.log.info({ code: event.code }, event.message);
  }

  noteChoices(choices: Pick<Assignment, "tableChoices" | "choiceRevision">): void {
    this.choices = choices;
  }

  async readSavedRows(destination: Connection): Promise<void> {
    this.savedRows = await readSavedRows(destination, this.assignment.id);
  }

  reportSoon(): void {
    this.reporting.wake();
  }

  /** The report goes before the job updates that preceded it, so that an ended job's tables never show an older state. */
  async deliver(report: WorkerReport, isRoutine: boolean): Promise<void> {
    const [jobUpdates, events] = [[...this.jobUpdates], [...this.events]];
    if (this.adoptedIdentity) await this.link.adoptUpstreamIdentity(this.adoptedIdentity);
    this.adoptedIdentity = null;
    const { choices, savedRows } = this;
    if (choices) await this.link.saveTableChoices(choices.tableChoices, choices.choiceRevision);
    if (this.choices === choices) this.choices = null;
    if (savedRows) await this.link.saveSavedRows(savedRows);
    if (this.savedRows === savedRows) this.savedRows = null;
    if (events.length > 0) await this.link.addEvents(events);
    this.events.splice(0, events.length);

    for (const { table, from, to } of await this.link.saveReport(report, isRoutine))
      this.log.error({ table, from, to }, `offset_committed erroneously regressed from ${from} to ${to}`);

    for (const [id, request] of [...this.openedJobs]) {
      await this.link.addRefresh(id, request);
      this.openedJobs.delete(id);
    }
    for (const [id, update] of jobUpdates) {
      await this.link.updateJob(id, update);
      if (this.jobUpdates.get(id) === update) this.jobUpdates.delete(id);
    }
    for (const id of this.endedJobs)
      if (!this.jobUpdates.has(id) && !this.assignment.jobs.some((job) => job.id === id)) this.endedJobs.delete(id);
  }
}
