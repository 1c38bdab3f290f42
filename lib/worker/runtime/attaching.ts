import type { Connection } from "../../postgres/connection";
import type { SessionConnections } from "../common/connections";
import type { WorkerContext } from "../common/worker-context";
import type { HorizonGuard } from "../monitors/standby/horizon-guard";

/** A session before it has a ledger. */
export interface Attaching {
  worker: WorkerContext;
  connections: SessionConnections;
  writer: Connection;
  upstream: Connection;
  guard: HorizonGuard | null;
  signal: AbortSignal;
}
