/** What a worker tells the store. Field names are those of the API, which passes most of them on unchanged. */
import * as z from "zod";
import type { LsnText } from "../lsn";
import type { Problem } from "../problem";
import type { ProblemCode } from "../problem-codes";
import { problemSchema } from "../problem-schema";
import { lsnTextSchema } from "../value-schemas";
import type { HolderSample } from "../views/standby-view";

export const sourceStatusSchema = z.enum(["starting", "running", "paused", "stalled", "failed", "cut_over"]);
export type SourceStatus = z.infer<typeof sourceStatusSchema>;

export const exportStatusSchema = z.enum([
  "pending",
  "snapshotting",
  "catching_up",
  "streaming",
  "held",
  "failed",
  "dropped",
]);
export type ExportStatus = z.infer<typeof exportStatusSchema>;

export const exportPhaseSchema = z.enum(["publish", "snapshot", "copy", "index", "catch_up", "merge"]);
export type ExportPhase = z.infer<typeof exportPhaseSchema>;

/** A worker counts from its own start; the store adds up the runs. */
export const trafficCountersSchema = z.object({
  messages_received: z.number(),
  bytes_received: z.number(),
  updates_staged: z.number().describe("Row changes received, whether or not they are in the destination yet."),
  updates_committed: z.number().describe("Row changes committed to the destination's tables."),
});
export type TrafficCounters = z.infer<typeof trafficCountersSchema>;

export const rowDifferenceSchema = z.object({ inserted: z.number(), updated: z.number(), deleted: z.number() });
export type RowDifference = z.infer<typeof rowDifferenceSchema>;

export const arrivalSchema = z
  .object({
    destination_table: z.string(),
    filtered: z.boolean().describe("Only some of its rows arrive."),
    keeps_deleted: z.boolean().describe("Deletes and truncates are not applied, and no refresh removes those rows."),
    masked_columns: z.array(z.string()),
    omitted_columns: z.array(z.string()).describe("By the rule, or because they are generated from what it keeps out."),
    new_columns: z.array(z.string()).describe("Left out until the rule names them."),
    left_out: z.array(z.string()).describe("The constraints and indexes that no longer fit."),
  })
  .meta({ id: "Arrival" });
export type Arrival = z.infer<typeof arrivalSchema>;

export const exportReportSchema = trafficCountersSchema.extend({
  id: z.string(),
  table: z.string(),
  status: exportStatusSchema,
  phase: exportPhaseSchema.nullable().describe("The step of a copy or refresh under way."),
  error: problemSchema.nullable(),
  warnings: z.array(problemSchema),
  refreshing: z.boolean(),
  append_only: z.boolean().describe("Its updates and deletes are not replicated."),
  keeps_rows: z
    .boolean()
    .describe("It was told to keep rows that the upstream lacks. Only a refresh that you ask for deletes them."),
  arrival: arrivalSchema.optional().describe("How it arrives, where that is not as the upstream has it."),
  upstream_oid: z.number().nullable().describe("The upstream table's, once a worker has reported it."),
  offset_committed: lsnTextSchema.describe("Equal to the source's own while the export is streaming, as are the lags."),
  lag_bytes: z.number(),
  lag_seconds: z.number(),
  snapshot_records_known: z.number().describe("An estimate during a copy, exact after it."),
  snapshot_records_staged: z.number(),
  snapshot_records_per_second: z
    .number()
    .optional()
    .describe("Over the last ten seconds, or as it was before a restart. Present only while rows are being copied."),
  snapshot_committed: z.boolean(),
  parked_bytes: z.number(),
  drift: z.number().describe("Changes since the last copy or refresh that found no row, or a row in their way."),
});
export type ExportReport = z.infer<typeof exportReportSchema>;

export const replicaReportSchema = z
  .object({
    receiver_status: z.string().describe("`stopped` without a receiver; `connected` where the role may not read more."),
    replay_paused: z.boolean(),
    primary_offset: lsnTextSchema.nullable(),
    received_offset: lsnTextSchema.nullable(),
    replay_lag_bytes: z.number().nullable(),
    replay_lag_seconds: z.number().nullable(),
  })
  .describe(
    "A standby upstream's own replication. The lags are null while neither the primary nor a receiver can tell them.",
  );
export type ReplicaReport = z.infer<typeof replicaReportSchema>;

export interface UpstreamReport {
  version: string;
  is_physical_replica: boolean;
  timeline: number;
  /** When the server was started. While that stays the same, its history can only have grown. */
  started_at?: string;
  /** It has stopped answering, so its position and these figures are the last known. */
  is_silent?: true;
  retained_wal_bytes: number | null;
  /** `max_slot_wal_keep_size`; null when nothing bounds the WAL that the slot keeps. */
  retained_wal_bytes_max: number | null;
  /** The estimated size of the source's tables, on which the default of `wal_bytes_max` rests. */
  table_bytes?: number;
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

export const sourceEventSchema = z.object({
  level: z.enum(["info", "warning", "error"]),
  code: z.string(),
  message: z.string(),
  table: z.string().optional(),
  actor: z.string().optional().describe("The token that asked for it. Absent from what Tidemark did by itself."),
});
/** Only what is no trouble has codes of its own. */
export type SourceEvent = z.infer<typeof sourceEventSchema> &
  ({ level: "info" } | { code: ProblemCode }) & {
    /** Those that a request was about. They are stored only to find a table's events by. */
    tables?: readonly string[] | "all";
  };
