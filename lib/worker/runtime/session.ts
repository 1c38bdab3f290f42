import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import type { Fence } from "../../destination/progress/progress";
import type { JobUpdate } from "../../domain/jobs/job";
import type { Lsn } from "../../domain/lsn";
import type { Problem } from "../../domain/problem";
import type { Assignment, UpstreamIdentity } from "../../domain/source/assignment";
import type { Definition } from "../../domain/source/definition";
import type { SourceEvent, TrafficCounters, UpstreamReport } from "../../domain/source/report";
import type { HolderSample } from "../../domain/views/standby-view";
import type { Connection } from "../../postgres/connection";
import { publicationNames } from "../../upstream/publishing/publications";
import type { SessionConnections } from "../common/connections";
import type { LagClock } from "../common/lag-clock";
import { Wakeup } from "../common/waiting";
import type { Ledger } from "../ledger/ledger";
import { OriginWatch } from "../monitors/catalog/origin-watch";
import { Publisher } from "../monitors/catalog/publisher";
import type { HorizonGuard } from "../monitors/standby/horizon-guard";
import { SnapshotQueue } from "../snapshot/snapshot-queue";

const REST_MS_PER_TABLE = 0.2;

/** What outlasts a session: the link to the store, and the figures of this process. */
export interface WorkerContext {
  /** The newest that the store gave. */
  readonly assignment: Assignment;
  readonly log: Logger;
  readonly counters: TrafficCounters;
  readonly lagClock: LagClock;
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
  updateJob(id: string, update: JobUpdate): void;
  hasEnded(jobId: string): boolean;
  adoptIdentity(identity: UpstreamIdentity): void;
  /** Has the store learn what removed tables are called now. */
  noteChoices(choices: Pick<Assignment, "tableChoices" | "choiceRevision">): void;
  /** Has the list of saved rows, as the destination has it now, go with the next report. */
  readSavedRows(destination: Connection): Promise<void>;
  reportSoon(): void;
}

export interface Attachment {
  ledger: Ledger;
  generation: number;
  identity: UpstreamIdentity;
  publicationOids: number[];
  guard: HorizonGuard | null;
  upstream: UpstreamReport;
  knownPosition: Lsn;
}

/**
 * One unbroken stretch of a source's work, under one epoch. Any trouble that is not a single table's ends it, and the
 * next starts from what the destination has stored, exactly as after a crash.
 */
export class Session {
  readonly ledger: Ledger;
  readonly generation: number;
  readonly identity: UpstreamIdentity;
  readonly publications: string[];
  readonly publicationOids: number[];
  readonly guard: HorizonGuard | null;
  readonly signal: AbortSignal;
  readonly snapshots: SnapshotQueue;
  readonly origins: OriginWatch;
  upstream: UpstreamReport;
  holders: HolderSample[] = [];
  knownPosition: Lsn;
  /** The `syncRequested` that the last finished catalog check began with; null before the first. */
  syncCompleted: number | null = null;
  catalogChecks = 0;
  /** Somebody waits for the stream to get here, so it stores idle advances at once. */
  wantedPosition = 0n;
  /** False while the upstream may take an acknowledgement for a synchronous standby's, and until that is known. */
  mayAcknowledge = false;
  /** Asks the upstream how far it has sent. */
  pingStream: () => void = () => undefined;
  /** From now on, batches come from a connection that starts no earlier than the slot stands now. */
  retireFeed: () => void = () => undefined;

  readonly scheduling = new Wakeup();
  readonly catalogWatch = new Wakeup();
  readonly publisher = new Publisher(
    () => ({
      slot: this.worker.assignment.slot,
      keylessTables: this.definition.keyless_tables,
      isExport: (oid) => this.ledger.exportOf(oid) !== undefined,
    }),
    (event) => {
      this.worker.addEvent(event);
    },
  );

  constructor(
    readonly worker: WorkerContext,
    readonly connections: SessionConnections,
    private readonly controller: AbortController,
    attachment: Attachment,
  ) {
    this.signal = controller.signal;
    // Every connection and task listens, and their number is bounded elsewhere.
    setMaxListeners(0, this.signal);
    ({ ledger: this.ledger, generation: this.generation, identity: this.identity } = attachment);
    ({
      publicationOids: this.publicationOids,
      guard: this.guard,
      upstream: this.upstream,
      knownPosition: this.knownPosition,
    } = attachment);
    this.snapshots = new SnapshotQueue(worker.assignment.slot);
    const { id, slot, definition } = worker.assignment;
    const { systemIdentifier, databaseOid = 0, isPhysicalReplica: isStandby } = this.identity;
    const own = { sourceId: id, sourceName: definition.name, slot, systemIdentifier, databaseOid, isStandby };
    this.origins = new OriginWatch({ worker, connections, ledger: this.ledger, signal: this.signal, own });
    this.publications = publicationNames(worker.assignment.slot, this.definition);
  }

  get definition(): Definition {
    return this.worker.assignment.definition;
  }

  get ownsPublications(): boolean {
    return this.definition.publication === null;
  }

  /** The pause of a loop that looks at every table, which must not take the processor when there are thousands. */
  restMs(leastMs: number): number {
    return Math.max(leastMs, this.ledger.size * REST_MS_PER_TABLE);
  }

  fail(error: unknown): void {
    this.controller.abort(error);
  }

  hurryTo(position: Lsn): void {
    if (position <= this.ledger.position || position <= this.wantedPosition) return;
    this.wantedPosition = position;
    this.pingStream();
  }
}
