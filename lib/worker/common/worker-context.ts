import type { Logger } from "pino";
import type { Fence } from "../../destination/progress/progress";
import type { JobUpdate, RefreshRequest } from "../../domain/jobs/job";
import type { Problem } from "../../domain/problem";
import type { Assignment } from "../../domain/source/assignment";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { SourceEvent, TrafficCounters } from "../../domain/source/report";
import type { Connection } from "../../postgres/connection";
import type { CopyStalls } from "./copy-stalls";
import type { LagClock } from "./lag-clock";

/** What outlasts a session: the link to the store, and the figures of this process. */
export interface WorkerContext {
  /** The newest that the store gave. */
  readonly assignment: Assignment;
  readonly log: Logger;
  readonly counters: TrafficCounters;
  readonly lagClock: LagClock;
  readonly copyStalls: CopyStalls;
  /** By code. */
  readonly warnings: Map<string, Problem>;
  /** The last that this worker set in the destination. */
  fence: Fence | null;
  /** Where its last session ended, which may be past what the assignment knows. */
  readonly reached: Assignment["lastReported"];
  /** Rejects, and ends the worker's run, unless the store says now that the source is this worker's. */
  confirmLease(): Promise<void>;
  countersOf(exportId: string): TrafficCounters;
  addEvent(event: SourceEvent): void;
  /** Has the store list a refresh that the worker has started by itself. Gives its id. */
  openJob(request: RefreshRequest): string;
  updateJob(id: string, update: JobUpdate): void;
  hasEnded(jobId: string): boolean;
  adoptIdentity(identity: UpstreamIdentity): void;
  /** Waits for the store: a position on the new timeline must never be judged as one on the old. */
  followFailover(identity: UpstreamIdentity, event: SourceEvent): Promise<void>;
  /** Has the store learn what removed tables are called now. */
  noteChoices(choices: Pick<Assignment, "tableChoices" | "choiceRevision">): void;
  /** Has the list of saved rows, as the destination has it now, go with the next report. */
  readSavedRows(destination: Connection): Promise<void>;
  reportSoon(): void;
}
