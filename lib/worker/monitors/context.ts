import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { UpstreamReport } from "../../domain/source/report";
import type { HolderSample } from "../../domain/views/standby-view";
import type { SourceScope } from "../ledger/scope";
import type { StreamControl } from "../stream/control";
import type { UpstreamProbe } from "./probe";

/** What the monitors found last. */
export interface Readings {
  upstream: UpstreamReport;
  holders: HolderSample[];
  /** The `syncRequested` that the last finished catalog check began with; null before the first. */
  syncCompleted: number | null;
  catalogChecks: number;
}

export interface MonitorContext extends SourceScope {
  readonly identity: UpstreamIdentity;
  readonly stream: StreamControl;
  readonly readings: Readings;
  readonly probe: UpstreamProbe;
}
