import type { LsnText } from "./lsn";

export interface CutoverRequest {
  rehearse: boolean;
  stop_writers: boolean;
  upstream_lost: boolean;
}

/** In their order. The upstream's writes are paused from `stop_writers` until `finish_schema` is done. */
export const CUTOVER_STEPS = [
  "inspect",
  "writers",
  "verify",
  "prepare_schema",
  "stop_writers",
  "drain",
  "sequences",
  "finish_schema",
  "validate",
] as const;

export type CutoverStepName = (typeof CUTOVER_STEPS)[number];

export interface CutoverStep {
  step: CutoverStepName;
  /** `blocked`: it stopped the cutover or, in a rehearsal, would have. */
  status: "pending" | "running" | "done" | "skipped" | "blocked";
  detail: string | null;
}

/** Something that the upstream has and the destination will not. */
export interface NotCarried {
  code: string;
  message: string;
  /** To run in the destination. */
  sql: string | null;
}

export interface Writer {
  /** Null for a prepared transaction. */
  pid: number | null;
  role: string;
  application: string;
}

/** A cutover's checklist, which its job shows from the start and keeps if it fails. */
export interface CutoverResult {
  rehearsal: boolean;
  /** Of a rehearsal that has ended: nothing stands in the way. Otherwise null. */
  ready: boolean | null;
  safe_to_switch: boolean;
  pause_started_at: string | null;
  pause_seconds: number | null;
  /** The destination holds every upstream commit below this. */
  offset: LsnText | null;
  steps: CutoverStep[];
  writers: Writer[];
  not_carried: NotCarried[];
}

/** `sealed`: replication has ended for good. `complete`: the destination is also ready for writes. */
export type CutoverStage = "sealed" | "complete";

/** What a source remembers from one cutover job to the next, and after the last. */
export interface CutoverState {
  /** Stored before the upstream is made read-only, with the database's own setting until then. */
  writersStopped: { previous: string | null } | null;
  /** Digests of the SQL that was installed ahead of the pause, by object. */
  installed: Record<string, string>;
  /** Where replication ended. */
  offset: LsnText | null;
  /** Updates and deletes counted on append-only tables, by OID, once the upstream had come to rest. */
  rewriteCounts: Record<string, number> | null;
  upstreamWrittenAt: string | null;
}

export const NO_CUTOVER: CutoverState = {
  writersStopped: null,
  installed: {},
  offset: null,
  rewriteCounts: null,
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
  notCarried: NotCarried[];
}
