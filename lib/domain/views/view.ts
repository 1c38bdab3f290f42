/**
 * What operations answer, which is also the API's JSON. Times are ISO 8601 strings and offsets are LSN strings.
 * Every operation takes the store first, takes its body unvalidated, and throws a `Refusal`.
 */
import * as z from "zod";
import { SERVICE_NAMES } from "../hosted-services";
import type { JobKind, JobStatus, JobTypes } from "../jobs/job";
import { schemaVerificationSchema, tableVerificationSchema } from "../jobs/verify";
import type { Problem } from "../problem";
import { problemCodeSchema, problemSchema } from "../problem-schema";
import { definitionSchema } from "../source/definition";
import {
  exportReportSchema,
  replicaReportSchema,
  sourceEventSchema,
  sourceStatusSchema,
  trafficCountersSchema,
} from "../source/report";
import { savedRowsSchema } from "../source/saved-rows";
import { lsnTextSchema, timeSchema } from "../value-schemas";
import { endpointSchema } from "./endpoint";
import { cutoverJobSchema, refreshJobSchema, verifyJobSchema } from "./job-view";
import { moveViewSchema } from "./move-view";

/** A definition with each connection string reduced to its endpoint. */
export const definitionViewSchema = definitionSchema
  .omit({ upstream_url: true, destination_url: true, primary_url: true })
  .extend({ upstream: endpointSchema, destination: endpointSchema, primary: endpointSchema.nullable() });
export type DefinitionView = z.infer<typeof definitionViewSchema>;

export const exportViewSchema = exportReportSchema.extend({ offset_regressions: z.number() }).meta({ id: "Export" });
export type ExportView = z.infer<typeof exportViewSchema>;

export const upstreamViewSchema = z.object({
  slot: z.string(),
  version: z.string().nullable(),
  is_physical_replica: z.boolean(),
  timeline: z.number().nullable(),
  started_at: timeSchema.optional().describe("When the server was started."),
  is_silent: z.literal(true).optional().describe("It has stopped answering, so the lags are only the last known."),
  retained_wal_bytes: z.number().nullable(),
  retained_wal_bytes_max: z.number().nullable().describe("Null when nothing bounds the WAL that the slot keeps."),
  table_bytes: z.number().optional().describe("The estimated size of the source's tables."),
  wal_bytes_max: z.number().nullable().describe("What the definition's `wal_bytes_max` comes to."),
  replica: replicaReportSchema.nullable(),
});
export type UpstreamView = z.infer<typeof upstreamViewSchema>;

export const workerStatusSchema = z
  .enum(["starting", "ready", "silent", "stopped", "crashed"])
  .describe("`silent`: the process has not been seen to end, but it has stopped reporting.");
export type WorkerStatus = z.infer<typeof workerStatusSchema>;

export const workerViewSchema = z.object({
  status: workerStatusSchema,
  pid: z.number().nullable(),
  host: z.string().nullable(),
  restarts: z.number(),
  rss_bytes: z.number().nullable(),
  reported_at: timeSchema.nullable(),
});
export type WorkerView = z.infer<typeof workerViewSchema>;

/**
 * `getSource(store, name)`, `pauseSource(store, name)`, `resumeSource(store, name)`,
 * `createSource(store, definition)`, `updateSource(store, name, partOfDefinition)`,
 * `addTables(store, name, { tables, existing_rows? })`, `removeTables(store, name, { tables })`.
 * `listSources(store)` gives an array of these, by name.
 * Offsets are `0/0` until the first report. Counters add up over the runs of the worker.
 */
export const sourceViewSchema = trafficCountersSchema
  .extend({
    id: z.string(),
    name: z.string(),
    created_at: timeSchema,
    status: sourceStatusSchema,
    error: problemSchema.nullable(),
    warnings: z.array(problemSchema),
    is_reverse: z.boolean().describe("A cutover made it, as its way back."),
    generation: z.number(),
    offset_known: lsnTextSchema,
    offset_committed: lsnTextSchema,
    offset_regressions: z
      .number()
      .describe("Of the source and all of its exports. Anything but 0 is a bug in Tidemark."),
    lag_bytes: z.number(),
    lag_seconds: z.number(),
    snapshot_records_known: z.number().describe("The sum over the exports."),
    snapshot_records_staged: z.number().describe("The sum over the exports."),
    snapshot_committed: z
      .boolean()
      .describe("True once the worker has reported, and every export that still exists upstream has its first copy."),
    definition: definitionViewSchema,
    upstream: upstreamViewSchema,
    worker: workerViewSchema,
    saved_rows: z
      .array(savedRowsSchema)
      .describe(
        "What recoveries have saved in the destination, and copies of replaced tables, until they are discarded.",
      ),
    exports: z.array(exportViewSchema).describe("By table."),
    jobs: z
      .array(refreshJobSchema)
      .describe("The refreshes that are running and the last few that ended, newest first."),
  })
  .meta({ id: "Source" });
export type SourceView = z.infer<typeof sourceViewSchema>;

/**
 * `refreshTables(store, name, { tables, preview? })`, `verifySource(store, name, { tables? })`,
 * `cutOverSource(store, name, { rehearse?, stop_writers?, upstream_lost?, accept? })`, `getJob(store, id)`, `cancelJob(store, id)`.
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

export const verificationViewSchema = tableVerificationSchema.extend({ verified_at: timeSchema });
export type VerificationView = z.infer<typeof verificationViewSchema>;

/** `getMigration(store, name)`, `allowUpstreamWrites(store, name)`. */
export const migrationViewSchema = z
  .object({
    verifications: z
      .array(verificationViewSchema)
      .describe("The last comparison of each export that has had one, by table."),
    verify: verifyJobSchema.nullable().describe("The newest, without its result: `verifications` holds the rows."),
    schema: schemaVerificationSchema
      .nullable()
      .describe("What that verification found of the schemas, if it compared them."),
    cutover: cutoverJobSchema.nullable().describe("The newest."),
    move: moveViewSchema,
    writers_stopped: z.boolean().describe("Tidemark has made the upstream read-only."),
  })
  .meta({ id: "Migration" });
export type MigrationView = z.infer<typeof migrationViewSchema>;

/** `deleteSource(store, name, { force?, allow_writes? })`. `left` is empty unless it was forced, or a key of the old database no longer fits. */
export const deletionViewSchema = z
  .object({
    deleted: z.string(),
    left: z.array(z.string()),
    upstream_read_only: z
      .object({ sql: z.string().describe("To run there. Sessions that are open must then connect again.") })
      .optional()
      .describe("Its cutover made the upstream read-only, and that stays."),
    destination_read_only: z
      .object({ sql: z.string().describe("To run there. Sessions that are open must then connect again.") })
      .optional()
      .describe("It was a way back, whose destination stays read-only."),
    saved_rows: z.array(savedRowsSchema).optional().describe("They stay in the destination."),
  })
  .meta({ id: "Deletion" });
export type DeletionView = z.infer<typeof deletionViewSchema>;

/** `waitForSource(store, name, { timeout_seconds?, tables?, relative_to?: "upstream" | "primary" }, signal?)`. */
export const waitViewSchema = z
  .object({
    offset: lsnTextSchema.describe("The position that was read when the request came."),
    relative_to: z.enum(["primary", "standby"]),
    inserts_only: z
      .array(z.string())
      .describe("The append-only tables among those waited for. Their updates and deletes may be missing."),
  })
  .meta({ id: "Wait" });
export type WaitView = z.infer<typeof waitViewSchema>;

export const checkLevelSchema = z.enum(["ok", "warning", "error"]);
export type CheckLevel = z.infer<typeof checkLevelSchema>;

export const preflightCheckSchema = z
  .object({
    code: problemCodeSchema.describe(
      "Names the check. Where a server cannot be reached or a name is unknown, it names that cause instead.",
    ),
    level: checkLevelSchema,
    message: z.string(),
    fix: z.string().nullable().describe("Null when there is nothing to fix."),
    notable: z
      .literal(true)
      .optional()
      .describe(
        "It has passed, and tells of a change that Tidemark will make upstream, or to rows that the destination holds.",
      ),
    fix_on: z
      .enum(["upstream", "primary", "destination"])
      .nullable()
      .describe("Where to run `fix`, when it is SQL. Null when it is a step in words."),
    exclude: z
      .array(z.string())
      .optional()
      .describe("Patterns to add to `exclude`, to go without the schemas at fault."),
  })
  .meta({ id: "PreflightCheck" });
export type PreflightCheck = z.infer<typeof preflightCheckSchema>;

/** `preflight(store, definition)`. Errors come first, then warnings. */
export const preflightViewSchema = z.object({ checks: z.array(preflightCheckSchema) }).meta({ id: "Preflight" });
export type PreflightView = z.infer<typeof preflightViewSchema>;

/** `inspectConnection(store, { url })`. A server that cannot be reached is a refusal that names the cause. */
export const connectionViewSchema = endpointSchema
  .extend({
    version: z.string().describe("Such as `18.6`."),
    tls: z.boolean(),
    is_physical_replica: z.boolean(),
    service: z.enum(SERVICE_NAMES).nullable().describe("The hosted service, where one is recognized."),
  })
  .meta({ id: "Connection" });
export type ConnectionView = z.infer<typeof connectionViewSchema>;

export const listedTableSchema = z
  .object({
    table: z.string().describe("In SQL spelling."),
    schema: z.string().describe("Plain, as `{ schemas }` takes it."),
    partitioned: z.boolean(),
    partition_of: z.string().nullable().describe("The partitioned table directly above it."),
    unlogged: z.boolean(),
    estimated_rows: z.number(),
    estimated_bytes: z.number(),
    identity: z.enum(["key", "full", "none"]),
    key_columns: z.array(z.string()),
    identity_fix: z.string().nullable(),
    chosen: z
      .boolean()
      .describe(
        "Whether the source replicates it (all its leaves, if partitioned). False in a listing for a connection string.",
      ),
  })
  .meta({ id: "ListedTable" });
export type ListedTable = z.infer<typeof listedTableSchema>;

/** `listTables(store, { url })` and `listSourceTables(store, name)`, both in list-tables.ts. By name. */
export const tableListViewSchema = z.object({ tables: z.array(listedTableSchema) }).meta({ id: "TableList" });
export type TableListView = z.infer<typeof tableListViewSchema>;

/** `connectedTables(store, name, { tables })`: the other exports that foreign keys tie to those given. */
export const connectedTablesViewSchema = z.object({ tables: z.array(z.string()) }).meta({ id: "ConnectedTables" });
export type ConnectedTablesView = z.infer<typeof connectedTablesViewSchema>;

/** Counters are totals: a rate is the difference between two points over the time between them. */
export const exportSampleSchema = trafficCountersSchema
  .extend({
    offset_committed: lsnTextSchema,
    lag_bytes: z.number(),
    lag_seconds: z.number(),
    snapshot_records_known: z.number(),
    snapshot_records_staged: z.number(),
    snapshot_committed: z.boolean(),
  })
  .meta({ id: "ExportSample" });
export type ExportSample = z.infer<typeof exportSampleSchema>;

export const sourceSampleSchema = exportSampleSchema
  .extend({
    generation: z.number(),
    offset_known: lsnTextSchema,
    retained_wal_bytes: z.number().nullable(),
    table_lag_seconds: z
      .number()
      .optional()
      .describe("Of the table furthest behind, among those not level with the source."),
    lag_unknown: z
      .enum(["upstream_silent", "standby_cut_off", "replay_paused"])
      .optional()
      .describe("Why the destination may have been further behind than the lags say."),
    replay_lag_bytes: z.number().nullable(),
    replay_lag_seconds: z.number().nullable(),
  })
  .meta({ id: "SourceSample" });
export type SourceSample = z.infer<typeof sourceSampleSchema>;

export const historyPointSchema = z.object({
  at: timeSchema,
  source: sourceSampleSchema
    .nullable()
    .describe("Null marks a gap: no worker reported between the points on either side."),
  exports: z
    .record(z.string(), exportSampleSchema)
    .describe("By table, for the tables asked for that were exports at that time."),
});
export type HistoryPoint = z.infer<typeof historyPointSchema>;

export const historyMarkSchema = z.object({
  at: timeSchema,
  kind: z.enum(["restart", "refresh", "schema_change"]),
  table: z.string().nullable(),
  message: z.string(),
});
export type HistoryMark = z.infer<typeof historyMarkSchema>;

/**
 * `getHistory(store, name, { seconds?, until?, tables? })`: the `seconds` (300 by default, seven days at most) before
 * `until` (now by default), for at most 50 tables. `seconds` may be a string, as in a query.
 */
export const historyViewSchema = z
  .object({
    from: timeSchema,
    until: timeSchema,
    step_seconds: z.number(),
    points: z.array(historyPointSchema).describe("Oldest first; at most 600 samples."),
    marks: z
      .array(historyMarkSchema)
      .describe(
        "Oldest first; the newest 200 at most. Those of the tables asked for come before other tables' marks within that bound.",
      ),
  })
  .meta({ id: "History" });
export type HistoryView = z.infer<typeof historyViewSchema>;

export const eventViewSchema = sourceEventSchema
  .extend({ id: z.number(), at: timeSchema, table: z.string().nullable() })
  .meta({ id: "Event" });
export type EventView = z.infer<typeof eventViewSchema>;

/** `listEvents(store, name, { limit?, before? })`, newest first. `before` is an event's id; both may be strings. */
export const eventListViewSchema = z.object({ events: z.array(eventViewSchema) }).meta({ id: "EventList" });
export type EventListView = z.infer<typeof eventListViewSchema>;

/** `checkHealth(store)`. It never throws. */
export const healthViewSchema = z.object({ status: z.enum(["ok", "unavailable"]) }).meta({ id: "Health" });
export type HealthView = z.infer<typeof healthViewSchema>;
