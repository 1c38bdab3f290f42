/**
 * What operations answer, which is also the API's JSON. Times are ISO 8601 strings and offsets are LSN strings.
 * Every operation takes the store first, takes its body unvalidated, and throws a `Refusal`.
 */
import type { Definition } from "./definition";
import type { JobKind, JobStatus, JobTypes } from "./job";
import type { LsnText } from "./lsn";
import type { Problem } from "./problem";
import type { ExportReport, ReplicaReport, SourceEvent, SourceStatus, TrafficCounters } from "./report";
import type { TableVerification } from "./verify";

/** Where a connection string leads. It holds no secret, and is not enough to connect with. */
export interface Endpoint {
  host: string;
  port: number;
  database: string;
  role: string;
}

/** A definition with each connection string reduced to its endpoint. */
export interface DefinitionView extends Omit<Definition, "upstream_url" | "destination_url" | "primary_url"> {
  upstream: Endpoint;
  destination: Endpoint;
  primary: Endpoint | null;
}

export interface ExportView extends ExportReport {
  offset_regressions: number;
}

export interface UpstreamView {
  slot: string;
  version: string | null;
  is_physical_replica: boolean;
  timeline: number | null;
  retained_wal_bytes: number | null;
  /** Null when nothing bounds the WAL that the slot keeps. */
  retained_wal_bytes_max: number | null;
  replica: ReplicaReport | null;
}

/** `silent`: the process has not been seen to end, but it has stopped reporting. */
export type WorkerStatus = "starting" | "ready" | "silent" | "stopped" | "crashed";

export interface WorkerView {
  status: WorkerStatus;
  pid: number | null;
  host: string | null;
  restarts: number;
  rss_bytes: number | null;
  reported_at: string | null;
}

/**
 * `getSource(store, name)`, `pauseSource(store, name)`, `resumeSource(store, name)`,
 * `createSource(store, definition)`, `updateSource(store, name, partOfDefinition)`,
 * `addTables(store, name, { tables, existing_rows? })`, `removeTables(store, name, { tables })`.
 * `listSources(store)` gives an array of these, by name.
 * Offsets are `0/0` until the first report. Counters add up over the runs of the worker.
 */
export interface SourceView extends TrafficCounters {
  id: string;
  name: string;
  created_at: string;
  status: SourceStatus;
  error: Problem | null;
  warnings: Problem[];
  generation: number;
  offset_known: LsnText;
  offset_committed: LsnText;
  /** Of the source and all of its exports. Anything but 0 is a bug in Tidemark. */
  offset_regressions: number;
  lag_bytes: number;
  lag_seconds: number;
  /** Sums over the exports. */
  snapshot_records_known: number;
  snapshot_records_staged: number;
  /** True once the worker has reported, and every export that still exists upstream has its first copy. */
  snapshot_committed: boolean;
  definition: DefinitionView;
  upstream: UpstreamView;
  worker: WorkerView;
  /** By table. */
  exports: ExportView[];
  /** The refreshes that are running and the last few that ended, newest first. */
  jobs: JobView<"refresh">[];
}

/**
 * `refreshTables(store, name, { tables, preview? })`, `verifySource(store, name, { tables? })`,
 * `cutOverSource(store, name, { rehearse?, stop_writers?, upstream_lost? })`, `getJob(store, id)`, `cancelJob(store, id)`.
 */
export interface JobView<Kind extends JobKind = JobKind> {
  id: string;
  source: string;
  kind: Kind;
  status: JobStatus;
  /** Null once it has ended. */
  phase: JobTypes[Kind]["phase"] | null;
  request: JobTypes[Kind]["request"];
  cancel_requested: boolean;
  result: JobTypes[Kind]["result"] | null;
  error: Problem | null;
  created_at: string;
  ended_at: string | null;
}

export interface VerificationView extends TableVerification {
  verified_at: string;
}

/** `getMigration(store, name)`, `allowUpstreamWrites(store, name)`. */
export interface MigrationView {
  /** The last comparison of each export that has had one, by table. */
  verifications: VerificationView[];
  /** The newest job of each kind. A verification's result is left out: `verifications` holds its rows. */
  verify: JobView<"verify"> | null;
  cutover: JobView<"cutover"> | null;
  /** Tidemark has made the upstream read-only. */
  writers_stopped: boolean;
}

/** `deleteSource(store, name, { force? })`. `left` is empty unless it was forced. */
export interface DeletionView {
  deleted: string;
  left: string[];
}

/** `waitForSource(store, name, { timeout_seconds?, tables?, relative_to?: "upstream" | "primary" }, signal?)`. */
export interface WaitView {
  /** The position that was read when the request came. */
  offset: LsnText;
  relative_to: "primary" | "standby";
}

export type CheckLevel = "ok" | "warning" | "error";

export interface PreflightCheck {
  /** Names the check. Where a server cannot be reached or a name is unknown, it names that cause instead. */
  code: string;
  level: CheckLevel;
  message: string;
  /** Null when there is nothing to fix. */
  fix: string | null;
  /** Where to run `fix`, when it is SQL. Null when it is a step in words. */
  fix_on: "upstream" | "primary" | "destination" | null;
}

/** `preflight(store, definition)`. Errors come first, then warnings. */
export interface PreflightView {
  checks: PreflightCheck[];
}

/** `inspectConnection(store, { url })`. A server that cannot be reached is a refusal that names the cause. */
export interface ConnectionView extends Endpoint {
  /** Such as `18.6`. */
  version: string;
  tls: boolean;
  is_physical_replica: boolean;
}

export interface ListedTable {
  /** In SQL spelling. */
  table: string;
  /** Plain, as `{ schemas }` takes it. */
  schema: string;
  partitioned: boolean;
  /** The partitioned table directly above it. */
  partition_of: string | null;
  unlogged: boolean;
  estimated_rows: number;
  estimated_bytes: number;
  identity: "key" | "full" | "none";
  key_columns: string[];
  identity_fix: string | null;
  /** Whether the source replicates it (all its leaves, if partitioned). False in a listing for a connection string. */
  chosen: boolean;
}

/** `listTables(store, { url })` and `listSourceTables(store, name)`, both in list-tables.ts. By name. */
export interface TableListView {
  tables: ListedTable[];
}

/** `connectedTables(store, name, { tables })`: the other exports that foreign keys tie to those given. */
export interface ConnectedTablesView {
  tables: string[];
}

/** Counters are totals: a rate is the difference between two points over the time between them. */
export interface ExportSample extends TrafficCounters {
  offset_committed: LsnText;
  lag_bytes: number;
  lag_seconds: number;
  snapshot_records_known: number;
  snapshot_records_staged: number;
  snapshot_committed: boolean;
}

export interface SourceSample extends ExportSample {
  generation: number;
  offset_known: LsnText;
  retained_wal_bytes: number | null;
  replay_lag_bytes: number | null;
  replay_lag_seconds: number | null;
}

export interface HistoryPoint {
  at: string;
  /** Null marks a gap: no worker reported between the points on either side. */
  source: SourceSample | null;
  /** By table, for the tables asked for that were exports at that time. */
  exports: Record<string, ExportSample>;
}

/**
 * `getHistory(store, name, { seconds?, until?, tables? })`: the `seconds` (300 by default, seven days at most) before
 * `until` (now by default), for at most 50 tables. `seconds` may be a string, as in a query.
 */
export interface HistoryView {
  from: string;
  until: string;
  step_seconds: number;
  /** Oldest first; at most 600 samples. */
  points: HistoryPoint[];
}

export interface EventView extends Omit<SourceEvent, "table"> {
  id: number;
  at: string;
  table: string | null;
}

/** `listEvents(store, name, { limit?, before? })`, newest first. `before` is an event's id; both may be strings. */
export interface EventListView {
  events: EventView[];
}

/** `checkHealth(store)`. It never throws. */
export interface HealthView {
  status: "ok" | "unavailable";
}
