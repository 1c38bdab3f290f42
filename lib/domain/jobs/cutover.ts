import * as z from "zod";
import type { LsnText } from "../lsn";
import type { Problem } from "../problem";
import type { ProblemCode } from "../problem-codes";
import { problemCodeSchema } from "../problem-schema";
import type { UpstreamIdentity } from "../source/upstream-identity";
import type { Definition } from "../source/definition";
import type { NamedCheck } from "../source/move";
import type { TableChoices } from "../source/selection";
import { lsnTextSchema, timeSchema } from "../value-schemas";

export const cutoverRequestSchema = z.object({
  rehearse: z.boolean(),
  stop_writers: z.boolean(),
  upstream_lost: z.boolean(),
  accept: z.array(z.string()),
  reverse: z.boolean(),
  pgbouncer: z
    .object({ urls: z.array(z.string()).describe("Without their secrets."), database: z.string() })
    .nullable(),
  pause_seconds_max: z.number().nullable(),
});
export type CutoverRequest = z.infer<typeof cutoverRequestSchema>;

/** In their order. The upstream's writes are paused from `stop_writers` until `finish_schema` is done. */
export const CUTOVER_STEPS = [
  "pgbouncer",
  "inspect",
  "writers",
  "verify",
  "way_back",
  "prepare_schema",
  "prepare_way_back",
  "stop_writers",
  "drain",
  "sequences",
  "finish_schema",
  "resume",
  "validate",
] as const;

export type CutoverStepName = (typeof CUTOVER_STEPS)[number];

export function stepsOf({ reverse, pgbouncer }: Pick<CutoverRequest, "reverse" | "pgbouncer">): CutoverStepName[] {
  const unwanted = [
    ...(reverse ? [] : ["way_back", "prepare_way_back"]),
    ...(pgbouncer ? [] : ["pgbouncer", "resume"]),
  ];
  return CUTOVER_STEPS.filter((step) => !unwanted.includes(step));
}

const cutoverStepSchema = z.object({
  step: z.enum(CUTOVER_STEPS),
  status: z
    .enum(["pending", "running", "done", "skipped", "blocked"])
    .describe("`blocked`: it stopped the cutover or, in a rehearsal, would have."),
  detail: z.string().nullable(),
});
export type CutoverStep = z.infer<typeof cutoverStepSchema>;

const remedySchema = z.object({
  text: z.string(),
  command: z.string().optional().describe("For a shell."),
  request: z
    .object({ method: z.enum(["POST", "PATCH"]), path: z.string(), body: z.record(z.string(), z.unknown()) })
    .optional()
    .describe("Does the same as `command`."),
});
export type Remedy = z.infer<typeof remedySchema>;

export const notCarriedSchema = z.object({
  code: problemCodeSchema,
  message: z.string(),
  sql: z.string().nullable().describe("To run in the destination, unless its first line says otherwise."),
  remedy: remedySchema.optional().describe("What mends it where `sql` cannot, or not alone."),
  blocks: z.boolean().describe("It stops a cutover whose request does not `accept` its code."),
});
export type ListedNotCarried = z.infer<typeof notCarriedSchema>;

/** Any other code blocks. These follow from the user's own choice, or change no row, right or result. */
export const HARMLESS_CODES = [
  "tables_not_chosen",
  "rows_not_published",
  "columns_not_published",
  "foreign_key",
  "needs_table",
  "kept_rows",
  "publications",
  "subscriptions",
  "search_path",
  "statistics",
  "not_validated",
] as const satisfies readonly ProblemCode[];

export type Mending = { sql: string; remedy?: Remedy } | { sql: string | null; remedy: Remedy };

/**
 * Something in which the destination will differ from the upstream. Without `blocks`, its code decides that. One that
 * may block must say what mends it.
 */
export type NotCarried = Omit<ListedNotCarried, "blocks"> & { blocks?: boolean } & (
    Mending | { blocks: false } | { code: (typeof HARMLESS_CODES)[number] }
  );

const writerSchema = z.object({
  pid: z.number().nullable().describe("Null for a prepared transaction."),
  role: z.string(),
  application: z.string(),
});
export type Writer = z.infer<typeof writerSchema>;

const pauseEstimateSchema = z.object({
  seconds: z.number().describe("The sum of the parts that could be timed."),
  parts: z
    .array(z.object({ cause: z.string(), seconds: z.number().nullable().describe("Null where it cannot be tried.") }))
    .describe("What lengthens the pause, the longest first."),
});
export type PauseEstimate = z.infer<typeof pauseEstimateSchema>;

/** A cutover's checklist, which its job shows from the start and keeps if it fails. */
export const cutoverResultSchema = z.object({
  rehearsal: z.boolean(),
  ready: z.boolean().nullable().describe("Of a rehearsal that has ended: nothing stands in the way. Otherwise null."),
  safe_to_switch: z.boolean(),
  pause_started_at: timeSchema.nullable(),
  pause_seconds: z.number().nullable(),
  pause_estimate: pauseEstimateSchema.nullable().describe("From what the first steps have timed."),
  offset: lsnTextSchema.nullable().describe("The destination holds every upstream commit below this."),
  reverse_source: z.string().nullable().describe("The name of the source that is the way back, once it exists."),
  steps: z.array(cutoverStepSchema),
  writers: z.array(writerSchema),
  not_carried: z.array(notCarriedSchema),
});
export type CutoverResult = z.infer<typeof cutoverResultSchema>;

/** The destination is ready for writes, but is known to lack some of the upstream's. */
export function isCutOverUnsafely({ safe_to_switch, steps }: CutoverResult): boolean {
  return (
    !safe_to_switch &&
    steps.some(({ step, status }) => step === "validate" && status !== "pending" && status !== "skipped")
  );
}

/** `sealed`: replication has ended for good. `complete`: the destination is also ready for writes. */
export type CutoverStage = "sealed" | "complete";

/** Roles go by their plain names here, and null is PUBLIC. */
export interface Grant {
  grantee: string | null;
  grantor: string;
  privilege: string;
  grantable: boolean;
}

/** What is set and granted on a database itself. */
export interface DatabaseProperties {
  name: string;
  owner: string;
  /** The role that read them. */
  reader: string;
  /** One with no role is for every role. One that `isServerWide` is a role's for all databases. */
  settings: { role: string | null; name: string; value: string; isServerWide: boolean }[];
  grants: Grant[];
  /** -1 for none. */
  connectionLimit: number;
}

/** What the destination gets only after the seal, when the upstream is no longer asked. */
export interface DeferredContents {
  database: DatabaseProperties;
  /** The ids of pg_cron's jobs that are to be switched on. */
  activeJobs: string[];
}

/** What the upstream holds beside its replicated rows and its dumped schema. */
export interface ContentsSummary {
  database: DatabaseProperties;
  largeObjects: number;
  /** Those that may hold rows of the user's, in SQL spelling. */
  extensionTables: string[];
}

export interface WritersStop {
  /** The database's own setting before the first of its sources changed it. */
  previous: string | null;
  /** Of `readDatabaseKey`. */
  databaseKey?: string;
}

export interface PoolerState {
  sealedUrls: string;
  database: string;
  /**
   * `checked`: the destination is kept read-only for them. `resuming`: it takes writes. `withheld`: so it does, but it
   * differs, and the user resumes them. `undoing`: the upstream takes writes again.
   */
  phase: "untouched" | "checked" | "paused" | "reloading" | "resuming" | "withheld" | "undoing";
  /** Otherwise a pause is not ours to end. */
  hasPaused: boolean;
  /** By address. They are left alone from then on. */
  resumed: string[];
}

/** What the store needs of a reverse source, beside its forerunner's definition. */
export interface ReverseSeed {
  keylessTables: Definition["keyless_tables"];
  tableChoices: TableChoices;
  tables: string[];
  identity: UpstreamIdentity;
  destinationKey: string;
  checks: NamedCheck[];
}

/** A reverse source that is not in the store yet. */
export interface WayBackState {
  id: string;
  name: string;
  slot: string;
  seed: ReverseSeed | null;
  /** Set once replication has ended. */
  startsAt: LsnText | null;
}

/** What a source remembers from one cutover job to the next, and after the last. */
export interface CutoverState {
  /** Stored before the upstream is made read-only. */
  writersStopped: WritersStop | null;
  /** Its keys mark the objects that a cutover made, which a later one may remove. */
  installed: Record<string, string>;
  /** Where replication ended. */
  offset: LsnText | null;
  upstreamWrittenAt: string | null;
  /** Stored before the seal. */
  deferred?: DeferredContents | null;
  /** By OID: the versions of the upstream's tables whose writes no stream shows, as the pause copied them. */
  unstreamedVersions?: Record<string, string> | null;
  /** Those of them that a reverse source would write to. */
  appendOnlyOids?: number[];
  pgbouncer?: PoolerState | null;
  wayBack?: WayBackState | null;
  /** Stored before a cutover is undone, so that the worker after a crash does not go on with it. */
  givenUp?: { jobId: string; problem: Problem } | null;
}

export const NO_CUTOVER: CutoverState = {
  writersStopped: null,
  installed: {},
  offset: null,
  upstreamWrittenAt: null,
};

/** One entry of a schema dump. */
export interface SchemaObject {
  id: number;
  /** As pg_dump names it: `VIEW`, `FK CONSTRAINT`. */
  type: string;
  /** Its type, schema and name, which are the same in every database that has it. */
  label: string;
  catalogOid: number;
  oid: number;
  sql: string;
  needs: number[];
  /** The role in SQL spelling, and the statement that makes it the owner. */
  owner: { role: string; sql: string } | null;
}

export interface UpstreamObject extends SchemaObject {
  /** In SQL spelling: the relation that it is, or that it belongs to. */
  relation: string | null;
  /** Of that relation, where it is a table. `empty`: chosen, but with no rows that could be replicated. */
  choice: "replicated" | "empty" | "unchosen" | null;
  /** Of a foreign key. Its name is in SQL spelling, and `leaves` is null unless its table is partitioned. */
  foreignKey: { name: string; leaves: string[] | null; meetsForcedRowSecurity: boolean } | null;
  /** Of a table. */
  forcesRowSecurity: boolean;
  /** Of a materialized view. */
  populated: boolean;
}

/** The upstream's schema as it was last read, which is all there is to go by once the upstream is lost. */
export interface UpstreamSchema {
  readAt: string;
  /** Differs once the schema or the choice of tables does. */
  fingerprint: string;
  /** The role that read it, in SQL spelling. */
  role: string;
  objects: UpstreamObject[];
  /** A dump that an earlier release stored has these among `notCarried`. */
  contents?: ContentsSummary;
  notCarried: NotCarried[];
}
