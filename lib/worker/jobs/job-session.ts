import type { MergeCounts } from "../../destination/merge";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { Troubles } from "../common/sequence-troubles";
import type { Export, Task } from "../ledger/export";
import type { SourceScope } from "../ledger/scope";
import type { TaskRunner } from "../ledger/task-runner";
import type { SharedSnapshot } from "../snapshot/shared-snapshot";
import type { StreamControl } from "../stream/control";

export interface RefreshWish {
  tables: readonly Export[];
  preview: boolean;
  deletesKeptRows: boolean;
}

/** What a verification or a cutover needs of a running session. */
export interface JobSession extends SourceScope {
  readonly identity: UpstreamIdentity;
  readonly stream: StreamControl;
  readonly tasks: TaskRunner;
  /** The `syncRequested` that the last finished catalog check began with. */
  readonly readings: { syncCompleted: number | null };
  /** Resolves once a round that began after the call is in the destination, and never if the session ends first. */
  readonly sequences: { nextRound(): Promise<Troubles> };
  openSnapshot(tables: readonly Export[]): SharedSnapshot;
  /** Gives each table's counts, in order. */
  refresh(wish: RefreshWish, task: Task): Promise<MergeCounts[]>;
}
