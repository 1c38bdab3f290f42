/**
 * After a change here, run `npx drizzle-kit generate`. Documents are `json`, which keeps any string that a server's
 * error message may hold, where `jsonb` refuses some.
 */
import {
  bigint,
  boolean,
  index,
  integer,
  json,
  pgSchema,
  primaryKey,
  text,
  timestamp,
  uuid,
} from "drizzle-orm/pg-core";
import type { CutoverStage } from "../domain/jobs/cutover";
import type { AnyJob, JobKind, JobStatus } from "../domain/jobs/job";
import type { Problem } from "../domain/problem";
import type { BoundRule } from "../domain/source/rules";
import type { UpstreamIdentity } from "../domain/source/upstream-identity";
import type { MoveLeg } from "../domain/source/move";
import type { ProgressReport, SourceEvent, SourceStatus } from "../domain/source/report";
import type { SavedRows } from "../domain/source/saved-rows";
import type { TableChoices } from "../domain/source/selection";
import type { TableTally } from "../domain/views/tally";
import type { DefinitionView, ExportSample, ExportView, SourceSample, WorkerStatus } from "../domain/views/view";

export const STORE_SCHEMA = "tidemark_store";

// Not exported, so that migrations do not create it: the migrator has by then, for its own table.
const store = pgSchema(STORE_SCHEMA);

export type Intent = "run" | "pause" | "recover" | "delete";

/** The last progress reported, with its counters added to those of earlier runs. */
export type StoredProgress = Omit<ProgressReport, "exports" | "sync_completed">;

/** Exports that users have added and removed, which the worker's reports show once they complete `sync`. */
export interface Announcement {
  sync: number;
  added: string[];
  removed: string[];
}

export type Position = Pick<ExportSample, "offset_committed" | "lag_bytes" | "lag_seconds">;

/** A null position is the source's own. So an idle streaming export never changes, and costs no write. */
export type Relative<Figures extends Position> = Omit<Figures, keyof Position> & { position: Position | null };

export type StoredExport = Relative<ExportView>;

const moment = { withTimezone: true } as const;
const safeInteger = { mode: "number" } as const;

export const sources = store.table("sources", {
  id: uuid("id").primaryKey(),
  name: text("name").notNull().unique(),
  createdAt: timestamp("created_at", moment).notNull().defaultNow(),

  // Written by operations.
  definition: json("definition").$type<DefinitionView>().notNull(),
  sealedUrls: text("sealed_urls").notNull(),
  /** One for each of the definition's `table_rules`. */
  boundRules: json("bound_rules").$type<BoundRule[]>().notNull().default([]),
  tableChoices: json("table_choices").$type<TableChoices>().notNull().default({}),
  choiceRevision: integer("choice_revision").notNull().default(0),
  announcement: json("announcement").$type<Announcement>().notNull(),
  slot: text("slot").notNull().unique(),
  upstreamIdentity: json("upstream_identity").$type<UpstreamIdentity>(),
  /** Equal for two sources that wrote to one database when they were last checked, however they address it. */
  destinationKey: text("destination_key").notNull(),
  intent: text("intent").$type<Intent>().notNull().default("run"),
  generation: integer("generation").notNull().default(1),
  savesRows: boolean("saves_rows").notNull().default(false),
  launchRevision: integer("launch_revision").notNull().default(1),
  syncRequested: bigint("sync_requested", safeInteger).notNull().default(1),

  // Written by the worker and its supervisor.
  status: text("status").$type<Exclude<SourceStatus, "paused" | "cut_over">>().notNull().default("starting"),
  cutoverStage: text("cutover_stage").$type<CutoverStage>(),
  move: json("move").$type<MoveLeg>(),
  error: json("error").$type<Problem>(),
  warnings: json("warnings").$type<Problem[]>().notNull().default([]),
  progress: json("progress").$type<StoredProgress>(),
  progressAt: timestamp("progress_at", moment),
  tableTally: json("table_tally").$type<TableTally>(),
  /** As the destination last showed them. */
  savedRows: json("saved_rows").$type<SavedRows[]>().notNull().default([]),
  syncCompleted: bigint("sync_completed", safeInteger).notNull().default(0),
  offsetRegressions: bigint("offset_regressions", safeInteger).notNull().default(0),
  /** Changes with each write of the source's exports, so that a worker knows whether its copy of them is current. */
  exportsStamp: uuid("exports_stamp"),
  /** Before this second, samples of exports have been discarded to bound the history. */
  exportSamplesFrom: bigint("export_samples_from", safeInteger).notNull().default(0),
  reportedAt: timestamp("reported_at", moment),
  workerStatus: text("worker_status").$type<Exclude<WorkerStatus, "silent">>().notNull().default("stopped"),
  /** The last sign of life, or the last time that a worker was asked for. */
  workerSeenAt: timestamp("worker_seen_at", moment).notNull().defaultNow(),
  workerRun: integer("worker_run").notNull().default(0),
  workerPid: integer("worker_pid"),
  workerHost: text("worker_host"),
  workerRssBytes: bigint("worker_rss_bytes", safeInteger),
  workerRestarts: integer("worker_restarts").notNull().default(0),
  /** Null while no worker holds the source. */
  leaseToken: uuid("lease_token"),
  leaseIsForked: boolean("lease_is_forked").notNull().default(false),
  leaseTakenAt: timestamp("lease_taken_at", moment),
});

export const ofSource = {
  sourceId: uuid("source_id")
    .notNull()
    .references(() => sources.id, { onDelete: "cascade" }),
};

export const sourceExports = store.table(
  "exports",
  {
    ...ofSource,
    id: text("id").notNull(),
    /** Streaming at the source's offset, copied, and not being refreshed: `wait` need not read it. */
    settled: boolean("settled").notNull(),
    state: json("state").$type<StoredExport>().notNull(),
    /**
     * Rises with each write of the row, so that a page can ask for what has changed. The exception is the lag of a table
     * that is not copied yet: no page shows it, and it grows for thousands at once.
     */
    revision: bigint("revision", safeInteger).generatedByDefaultAsIdentity(),
  },
  (table) => [primaryKey({ columns: [table.sourceId, table.id] })],
);

export const samples = store.table(
  "samples",
  {
    ...ofSource,
    /** Empty for the source itself. */
    table: text("table_name").notNull(),
    /** Since 1970, by the store's clock. */
    second: bigint("second", safeInteger).notNull(),
    /** Null from when a table stopped being an export. */
    figures: json("figures").$type<SourceSample | Relative<ExportSample>>(),
  },
  (table) => [primaryKey({ columns: [table.sourceId, table.table, table.second] })],
);

export const events = store.table(
  "events",
  {
    id: bigint("id", safeInteger).primaryKey().generatedAlwaysAsIdentity(),
    ...ofSource,
    at: timestamp("at", moment).notNull().defaultNow(),
    event: json("event").$type<SourceEvent>().notNull(),
  },
  (table) => [index("events_by_source").on(table.sourceId, table.id)],
);

export const jobs = store.table(
  "jobs",
  {
    id: uuid("id").primaryKey().defaultRandom(),
    ...ofSource,
    kind: text("kind").$type<JobKind>().notNull(),
    request: json("request").$type<AnyJob["request"]>().notNull(),
    status: text("status").$type<JobStatus>().notNull().default("running"),
    phase: text("phase").$type<AnyJob["phase"]>().default("queued"),
    cancelRequested: boolean("cancel_requested").notNull().default(false),
    result: json("result").$type<AnyJob["result"]>(),
    error: json("error").$type<Problem>(),
    createdAt: timestamp("created_at", moment).notNull().defaultNow(),
    endedAt: timestamp("ended_at", moment),
  },
  (table) => [index("jobs_by_source").on(table.sourceId, table.createdAt)],
);
