import { backoffMs, type Backoff } from "../../domain/backoff";
import type { Lsn } from "../../domain/lsn";
import type { Problem } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import type { ExportPhase, TrafficCounters } from "../../domain/source/report";
import type { ExportRecord } from "../../export/record";
import type { AppendOnly } from "../../upstream/publishing/publishing-plan";
import { isRefreshedUnasked } from "../common/errors";

/** Work beside the stream. An export has at most one task, and only that task reads or discards its parked changes. */
export interface Task {
  kind: "load" | "drain" | "refresh" | "preview" | "reshape" | "clean";
  jobId?: string;
  controller: AbortController;
  /** Never rejects. */
  done: Promise<void>;
}

export function zeroCounters(): TrafficCounters {
  return { messages_received: 0, bytes_received: 0, updates_staged: 0, updates_committed: 0 };
}

export class Retry {
  atMs = 0;
  /** In a row. */
  failures = 0;

  get isDue(): boolean {
    return this.atMs <= performance.now();
  }

  /** `notSoonerMs` keeps an attempt that was costly from being repeated at once. */
  later(backoff: Backoff, notSoonerMs = 0): void {
    this.atMs = performance.now() + Math.max(backoffMs(backoff, ++this.failures), notSoonerMs);
  }

  reset(): void {
    this.atMs = this.failures = 0;
  }
}

/** One replicated table in a running worker: its stored record, and what lasts only as long as the session. */
export class Export {
  /** Its present name upstream. */
  name: string;
  /** The present names of the partitioned tables above it. */
  ancestors: readonly string[] = [];
  /** It was dropped upstream below this position, and is still to be retired. */
  goneAt: Lsn | null = null;
  estimatedRows = 0;
  estimatedBytes = 0;
  /** Set where the source's own publications are not to send its updates and deletes. */
  appendOnly: AppendOnly | null = null;
  task: Task | null = null;
  /** While above zero, no task starts for it. */
  reservations = 0;
  phase: ExportPhase | null = null;
  /** A copy is under way, so its changes are parked whatever its status. */
  isCapturing = false;
  copyProgress: { known: number; staged: number } | null = null;
  parkedBytes = 0;
  /** A hidden or staging table may be left. */
  hasScratch = false;

  /** What its task waits for, or why the last one did not finish. */
  obstacle: Problem | null = null;
  /** Why it stops the whole source, under `on_table_trouble: "halt"`. */
  haltedBy: Problem | null = null;
  /** The commit at which it was held. Released before that is parked, it would only fail the stream again. */
  failedAtCommit = 0n;
  /** Copies and drains back off apart, so that a refresh that keeps failing does not keep the table from draining. */
  readonly copyRetry = new Retry();
  readonly drainRetry = new Retry();
  readonly reshapeRetry = new Retry();
  readonly cleanRetry = new Retry();

  /** Its first copy found rows in the destination, and the user chose to merge. */
  wantsMerge = false;
  /** Tables refreshed together catch up together. */
  catchUpGroup: string | null = null;

  constructor(
    /** Replaced by the ledger alone, after a commit. */
    public record: ExportRecord,
    readonly counters: TrafficCounters,
  ) {
    this.name = record.baseline?.shape.sqlName ?? record.chosenAs.sqlName;
  }

  get id(): string {
    return this.record.id;
  }

  get isFree(): boolean {
    return this.task === null && this.reservations === 0;
  }

  /** It is behind the stream, and its parked changes will bring it up. */
  get isBehind(): boolean {
    const { status, needsRefresh } = this.record;
    return (status === "catching_up" || status === "held") && !needsRefresh;
  }

  /** Its schema changed upstream. It parks until that has been followed in place, or found to need a refresh. */
  get isReshaping(): boolean {
    const code = this.record.error?.code;
    return this.isBehind && (code === "schema_changed" || code === "cannot_reshape");
  }

  /** Its publication sends no deletes, so its parked changes may be the last copy of rows that the upstream has deleted. */
  get isArchive(): boolean {
    return this.record.keepsRows && this.record.baseline?.appendOnly === true;
  }

  get isParking(): boolean {
    // A table that may be kept gets no copy, so it needs every change since it was added.
    const mayBeKept = this.record.baseline === null && this.record.existingRows === "keep" && !this.record.needsRefresh;
    const { status, error } = this.record;
    const mayBeSaved =
      this.isArchive && status === "held" && error?.code !== "parked_limit" && error?.code !== "replication_loop";
    return this.isCapturing || this.isBehind || mayBeKept || mayBeSaved;
  }

  /** Whether Tidemark is to refresh it unasked. */
  isDueForRefresh(definition: Pick<Definition, "schema_changes">): boolean {
    const { status, needsRefresh, kept, error } = this.record;
    if (this.wantsMerge) return true;
    return status === "held" && needsRefresh && isRefreshedUnasked(error, kept) && !this.awaitsApproval(definition);
  }

  isDueForReshape(definition: Pick<Definition, "schema_changes">): boolean {
    return this.isReshaping && this.reshapeRetry.isDue && !this.awaitsApproval(definition);
  }

  awaitsApproval({ schema_changes }: Pick<Definition, "schema_changes">): boolean {
    return schema_changes === "hold" && this.record.status === "held" && Boolean(this.record.proposal);
  }
}
