import type { CopyProgress } from "../../destination/progress/copies";
import type { Lsn } from "../../domain/lsn";
import { countPages } from "../../domain/page-ranges";
import type { Problem } from "../../domain/problem";
import type { ExportPhase, TrafficCounters } from "../../domain/source/report";
import { lastKnownName, type Baseline, type ExportRecord, type StoredCopy } from "../../export/record";
import type { ExportState } from "../../export/states";
import { parksChanges } from "../../export/status";
import type { Restriction } from "../../rules/restriction";
import type { AppendOnly } from "../../upstream/publishing/publishing-plan";

export type TaskKind = "copy" | "catch_up" | "schema_change" | "refresh" | "preview" | "align" | "retire" | "clean";

/** Work beside the stream. An export has at most one task, and only that task reads or discards its parked changes. */
export interface Task {
  kind: TaskKind;
  /** The refresh job that it runs. */
  job: { id: string; isAutomatic: boolean } | null;
  controller: AbortController;
  /** Since when it has done what a retry must do again, which earns the servers a rest. Null while it only waits. */
  workingSinceMs: number | null;
}

/** A copy's changes are parked whatever the table's state: those from a commit on, under that copy's restriction. */
export interface Capture {
  from: Lsn;
  restriction: Restriction | undefined;
  /** Set where the copy may leave its snapshot, so that the keys of those changes are noted too. */
  keyColumns?: readonly string[];
}

export interface RowCounts {
  known: number;
  staged: number;
}

/** What a task has got to with one of its tables. */
interface TaskProgress {
  phase: ExportPhase | null;
  /** While it has a snapshot at an exact position. */
  capture: Capture | null;
  rows: RowCounts | null;
}

/** As the upstream's catalog had it at the last look. */
interface Description {
  name: string;
  /** The names of the partitioned tables above it. */
  ancestors: readonly string[];
  estimatedRows: number;
  estimatedBytes: number;
  keyColumns: readonly string[];
  /** Set where the source's own publications are not to send its updates and deletes. */
  appendOnly: AppendOnly | null;
}

export function zeroCounters(): TrafficCounters {
  return { messages_received: 0, bytes_received: 0, updates_staged: 0, updates_committed: 0 };
}

export function noProgress(): TaskProgress {
  return { phase: null, capture: null, rows: null };
}

/** One replicated table in a running worker: its stored record, and beside it what each part of a session knows of it. */
export class Export {
  /** The ledger's, like the record. */
  parkedBytes = 0;

  /** The catalog watcher's. */
  readonly upstream: Description;

  /** The stream's. */
  readonly refusal = {
    /** The commit at which it was held. Released before that is parked, it would only fail the stream again. */
    atCommit: 0n,
    /** Why it stops the whole source, under `on_table_trouble: "halt"`. */
    haltedBy: null as Problem | null,
  };

  /** The task runner's. While it has reservations, no task starts for it. */
  task: Task | null = null;
  reservations = 0;

  /** Its task's, and reset when that ends. */
  progress = noProgress();
  /** What its task waits for, or why the last one did not finish. */
  obstacle: Problem | null = null;
  /** It may have a hidden or a staging table, or notes of keys. */
  hasScratch = false;
  /** Of its stored copy, as last committed. */
  copyProgress: CopyProgress | null = null;
  /** It has proved too large to be copied in one piece. */
  isSlowToCopy = false;
  /** It has proved not to fit a parent that waits for it. */
  misfits = false;

  constructor(
    /** Replaced by the ledger alone, after a commit. */
    public record: ExportRecord,
    readonly counters: TrafficCounters,
  ) {
    this.upstream = {
      name: lastKnownName(record),
      ancestors: [],
      estimatedRows: 0,
      estimatedBytes: 0,
      keyColumns: [],
      appendOnly: null,
    };
  }

  get id(): string {
    return this.record.id;
  }

  /** Its present name upstream. */
  get name(): string {
    return this.upstream.name;
  }

  get state(): ExportState {
    return this.record.state;
  }

  get isFree(): boolean {
    return this.task === null && this.reservations === 0;
  }

  get capture(): Capture | null {
    const { copy } = this.record;
    return (
      this.progress.capture ?? (copy?.isWhole ? { from: copy.position, restriction: copy.baseline.restriction } : null)
    );
  }

  get isParking(): boolean {
    return this.capture !== null || parksChanges(this.record);
  }

  /** Which of its changes' keys the stream is to note. */
  get noting(): { from: Lsn; keyColumns: readonly string[] } | null {
    const [{ copy }, { capture }] = [this.record, this.progress];
    if (copy) return copy.isWhole ? null : { from: copy.notesFrom, keyColumns: copy.baseline.shape.keyColumns };
    return capture?.keyColumns ? { from: capture.from, keyColumns: capture.keyColumns } : null;
  }
}

/** The rows that are copied stand to those that are known as the pages do, so their share never falls. */
export function rowsOf({ pages, rows }: Pick<StoredCopy, "pages" | "rows">, progress: CopyProgress): RowCounts {
  const readPages = pages - countPages(progress.left);
  const known = progress.rows > 0 ? Math.round((progress.rows * pages) / readPages) : rows;
  return { known, staged: progress.rows };
}

export function baselineOf({ record }: Export): Baseline {
  if (!record.baseline) throw new TypeError("a table that was never copied has no baseline");
  return record.baseline;
}

export function largestFirst(a: Export, b: Export): number {
  return b.upstream.estimatedBytes - a.upstream.estimatedBytes;
}
