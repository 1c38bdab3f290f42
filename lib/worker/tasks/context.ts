/** What each kind of task is given. */
import type { WorkerContext } from "../common/worker-context";
import type { Export } from "../ledger/export";
import type { InspectionScope } from "../ledger/inspect";
import type { SourceScope } from "../ledger/scope";
import type { SharedSnapshot, SnapshotOptions } from "../snapshot/shared-snapshot";
import type { Throttle } from "../snapshot/throttle";
import type { StreamControl } from "../stream/control";

export interface TaskContext extends InspectionScope, Pick<SourceScope, "definition" | "ownsPublications"> {
  readonly worker: Pick<WorkerContext, "addEvent" | "assignment" | "readSavedRows">;
}

export interface CopyContext extends TaskContext {
  readonly worker: TaskContext["worker"] & Pick<WorkerContext, "copyStalls">;
  readonly stream: Pick<StreamControl, "reach">;
  readonly throttle: Throttle;
  openSnapshot(tables: readonly Export[], options: SnapshotOptions): SharedSnapshot;
}

export interface ReplayContext extends TaskContext {
  readonly worker: TaskContext["worker"] & Pick<WorkerContext, "counters">;
}

export interface CatchUpContext extends ReplayContext {
  /** Resolves once the sequences of these tables have their positions. */
  placeSequences(tables: readonly Export[], signal: AbortSignal): Promise<void>;
  /** Lets the source before a reverse source see others' writes to its tables. */
  readonly watchPublisher: { keep(): Promise<void> };
}

export interface SchemaChangeContext extends ReplayContext {
  readonly stream: Pick<StreamControl, "reach">;
}

export interface RefreshContext extends CopyContext {
  readonly worker: CopyContext["worker"] & Pick<WorkerContext, "openJob" | "updateJob">;
  /** Ends the session. */
  fail(error: unknown): void;
}
