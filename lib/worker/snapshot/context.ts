import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { Connection } from "../../postgres/connection";
import type { NewFilters } from "../../upstream/publishing/publishing";
import type { Export } from "../ledger/export";
import type { SourceScope } from "../ledger/scope";
import type { StreamControl } from "../stream/control";
import type { SnapshotQueue } from "./snapshot-queue";

export interface SnapshotContext extends SourceScope {
  readonly identity: UpstreamIdentity;
  readonly stream: StreamControl;
  readonly snapshots: SnapshotQueue;
  /** On a standby, keeps the primary's vacuum from what a snapshot needs, until the signal aborts. */
  readonly guard: { hold(signal: AbortSignal): Promise<void> } | null;
  /** Gives the tables whose rows would come back to where they have been. */
  readonly origins: { admit(tables: readonly Export[], signal: AbortSignal): Promise<Export[]> };
  /** Gives the errors by table OID. */
  readonly publisher: {
    apply(primary: Connection, oids: readonly number[], filters: NewFilters): Promise<Map<number, Error>>;
  };
}
