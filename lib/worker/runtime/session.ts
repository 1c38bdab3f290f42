import { setMaxListeners } from "node:events";
import type { MergeCounts } from "../../destination/merge";
import type { Lsn } from "../../domain/lsn";
import { rulesOf, type SourceRules } from "../../domain/source/rules";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { Definition } from "../../domain/source/definition";
import type { UpstreamReport } from "../../domain/source/report";
import { publicationNames } from "../../upstream/publishing/publications";
import type { SessionConnections } from "../common/connections";
import { SlotBudget } from "../common/slot-budget";
import { Wakeup } from "../common/waiting";
import type { WorkerContext } from "../common/worker-context";
import type { Export, Task } from "../ledger/export";
import type { Ledger } from "../ledger/ledger";
import { TaskRunner } from "../ledger/task-runner";
import { OriginWatch } from "../monitors/catalog/origin-watch";
import { Publisher } from "../monitors/catalog/publisher";
import { WatchPublisher } from "../monitors/catalog/watch-publisher";
import type { Readings } from "../monitors/context";
import type { UpstreamProbe } from "../monitors/probe";
import { SequenceFollower } from "../monitors/sequences/follower";
import type { HorizonGuard } from "../monitors/standby/horizon-guard";
import { SharedSnapshot, type SnapshotOptions } from "../snapshot/shared-snapshot";
import { SnapshotQueue } from "../snapshot/snapshot-queue";
import { Throttle } from "../snapshot/throttle";
import { StreamControl } from "../stream/control";
import { removeExports } from "../tasks/clean-up";
import type { RefreshOrder } from "../tasks/refresh/refresh";
import { runAutomaticRefresh } from "../tasks/refresh/run-refresh";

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
 *
 * It joins the worker's parts, each of which knows it only by the context that it declares for itself.
 */
export class Session {
  readonly ledger: Ledger;
  readonly generation: number;
  readonly identity: UpstreamIdentity;
  readonly publications: string[];
  readonly publicationOids: number[];
  readonly guard: HorizonGuard | null;
  readonly signal: AbortSignal;
  readonly stream: StreamControl;
  readonly slots: SlotBudget;
  readonly snapshots: SnapshotQueue;
  readonly origins: OriginWatch;
  readonly readings: Readings;
  readonly tasks: TaskRunner = new TaskRunner(this);
  readonly sequences: SequenceFollower = new SequenceFollower(this);
  readonly watchPublisher: WatchPublisher = new WatchPublisher(this);
  readonly throttle = new Throttle(() => this.definition.copy_bytes_per_second_max);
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
    readonly probe: UpstreamProbe,
    private readonly controller: AbortController,
    { ledger, generation, identity, publicationOids, guard, upstream, knownPosition }: Attachment,
  ) {
    this.signal = controller.signal;
    // Every connection and task listens, and their number is bounded elsewhere.
    setMaxListeners(0, this.signal);
    [this.ledger, this.generation, this.identity] = [ledger, generation, identity];
    [this.publicationOids, this.guard] = [publicationOids, guard];
    const { id, slot, definition } = worker.assignment;
    this.publications = publicationNames(slot, definition);
    this.stream = new StreamControl(ledger, knownPosition);
    this.slots = new SlotBudget(slot);
    this.snapshots = new SnapshotQueue(this.slots);
    this.readings = { upstream, holders: [], syncCompleted: null, catalogChecks: 0 };
    const { systemIdentifier, databaseOid = 0, isPhysicalReplica: isStandby } = identity;
    const own = { sourceId: id, sourceName: definition.name, slot, systemIdentifier, databaseOid, isStandby };
    const rules = (): SourceRules => rulesOf(worker.assignment);
    this.origins = new OriginWatch({ connections, probe, ledger, signal: this.signal, own, rules });
  }

  get definition(): Definition {
    return this.worker.assignment.definition;
  }

  get ownsPublications(): boolean {
    return this.definition.publication === null;
  }

  fail(error: unknown): void {
    this.controller.abort(error);
  }

  taskEnded(): void {
    this.scheduling.wake();
    this.worker.reportSoon();
  }

  committed(exportsChanged: boolean): void {
    const { stream } = this;
    if (exportsChanged || (stream.wantedPosition !== 0n && this.ledger.durablePosition >= stream.wantedPosition)) {
      this.scheduling.wake();
      this.worker.reportSoon();
    }
    stream.committed();
  }

  openSnapshot(tables: readonly Export[], options?: SnapshotOptions): SharedSnapshot {
    return new SharedSnapshot(this, tables, options);
  }

  placeSequences(tables: readonly Export[], signal: AbortSignal): Promise<void> {
    return this.sequences.place(tables, signal);
  }

  refresh(order: RefreshOrder, task: Task): Promise<MergeCounts[]> {
    return runAutomaticRefresh(this, order, task);
  }

  removeExports(tables: readonly Export[]): Promise<void> {
    return this.tasks.preempt(tables, () => removeExports(this, tables));
  }
}
