/** What a worker tells the store. Field names are those of the API, which passes most of them on unchanged. */
import type { LsnText } from "./lsn";
import type { Problem } from "./problem";
import type { HolderSample } from "./standby-view";

export type SourceStatus = "starting" | "running" | "paused" | "stalled" | "failed" | "cut_over";
export type ExportStatus = "pending" | "snapshotting" | "catching_up" | "streaming" | "held" | "failed" | "dropped";
export type ExportPhase = "publish" | "snapshot" | "copy" | "index" | "catch_up" | "merge";

/** A worker counts from its own start; the store adds up the runs. */
export interface TrafficCounters {
  messages_received: number;
  bytes_received: number;
  /** Row changes received, whether or not they are in the destination yet. */
  updates_staged: number;
  /** Row changes committed to the destination's tables. */
  updates_committed: number;
}

export interface RowDifference {
  inserted: number;
  updated: number;
  deleted: number;
}

export interface ExportReport extends TrafficCounters {
  id: string;
  table: string;
  status: ExportStatus;
  /** The step of a copy or refresh under way. */
  phase: ExportPhase | null;
  error: Problem | null;
  warnings: Problem[];
  refreshing: boolean;
  append_only: boolean;
  /** Equal to the source's own while the export is streaming, as are the lags. */
  offset_committed: LsnText;
  lag_bytes: number;
  lag_seconds: number;
  /** The planner's estimate during a copy, exact after it. */
  snapshot_records_known: number;
  snapshot_records_staged: number;
  snapshot_committed: boolean;
  parked_bytes: number;
  /** Changes since the last copy or refresh that found no row, or a row in their way. */
  drift: number;
}

/** A standby upstream's own replication. The lags are null while neither the primary nor a receiver can tell them. */
export interface ReplicaReport {
  /** `stopped` without a receiver; `connected` where the role may not read more. */
  receiver_status: string;
  replay_paused: boolean;
  primary_offset: LsnText | null;
  received_offset: LsnText | null;
  replay_lag_bytes: number | null;
  replay_lag_seconds: number | null;
}

export interface UpstreamReport {
  version: string;
  is_physical_replica: boolean;
  timeline: number;
  /** When the server was started. While that stays the same, its history can only have grown. */
  started_at?: string;
  retained_wal_bytes: number | null;
  /** `max_slot_wal_keep_size`; null when nothing bounds the WAL that the slot keeps. */
  retained_wal_bytes_max: number | null;
  replica: ReplicaReport | null;
}

/** What is known only once the worker has read its progress from the destination. */
export interface ProgressReport extends TrafficCounters {
  generation: number;
  offset_known: LsnText;
  /** The stream position. */
  offset_committed: LsnText;
  lag_bytes: number;
  lag_seconds: number;
  upstream: UpstreamReport;
  /** The worst holders of each server's horizons, for the history alone. */
  holders?: HolderSample[];
  /** Every export of the source: one that is missing has been removed. */
  exports: ExportReport[];
  /** The newest `syncRequested` whose catalog check these exports reflect. */
  sync_completed: number;
}

export interface WorkerReport {
  status: Extract<SourceStatus, "starting" | "running" | "stalled" | "failed">;
  error: Problem | null;
  warnings: Problem[];
  worker: { pid: number; host: string; rss_bytes: number };
  /** Null leaves the last reported progress standing. */
  progress: ProgressReport | null;
}

export interface SourceEvent {
  level: "info" | "warning" | "error";
  code: string;
  message: string;
  table?: string;
}
