import type { JobKind } from "../../domain/jobs/job";
import { isReverse } from "../../domain/source/move";
import { savedRowsWarnings } from "../../domain/source/saved-rows";
import type { SourceHead } from "../../domain/views/dashboard-view";
import { byTableName } from "../../domain/views/table-order";
import { snapshotOf, tallyTables } from "../../domain/views/tally";
import type { JobView, SourceView, WorkerStatus } from "../../domain/views/view";
import { readRecentRefreshes, type JobRow } from "../../store/jobs/jobs";
import { withPosition } from "../../store/sources/exports";
import { isWorkerAlive, type SourceRow, type SourceState } from "../../store/sources/sources";
import type { Database } from "../../store/store";
import { walBytesMaxOf } from "../monitoring/wal-limit";
import { NO_POSITION, NO_TRAFFIC, readCurrentExports, tablesBeingRefreshed } from "../tables/current-exports";

/** How long a source may be `starting` with no word from a worker. */
const LAUNCH_SECONDS_MAX = 60;

export async function readSourceView(db: Database, source: SourceRow): Promise<SourceView> {
  const exports = await readCurrentExports(db, source);
  const jobs = await readRecentRefreshes(db, source.id);
  const refreshing = tablesBeingRefreshed(jobs);
  const head = headOf(source);
  const snapshots = snapshotOf(tallyTables(exports));
  return {
    ...head,
    ...snapshots,
    snapshot_committed: source.progress !== null && snapshots.snapshot_committed,
    definition: source.definition,
    saved_rows: source.savedRows,
    exports: exports.sort(byTableName).map((entry) => ({
      ...withPosition(entry, head),
      refreshing: entry.refreshing || refreshing.has(entry.table),
    })),
    jobs: jobs.map((job) => jobView(job, source.name)),
  };
}

export function headOf(source: SourceRow): SourceHead {
  const { upstream, ...figures } = source.progress ?? {
    ...NO_POSITION,
    ...NO_TRAFFIC,
    offset_known: "0/0",
    upstream: null,
  };
  const workerStatus = workerStatusOf(source);

  return {
    id: source.id,
    name: source.name,
    created_at: source.createdAt.toISOString(),
    ...conditionOf(source),
    warnings: [...source.warnings, ...savedRowsWarnings(source.savedRows)],
    is_reverse: isReverse(source.move),
    generation: source.generation,
    ...figures,
    offset_regressions: source.offsetRegressions,
    upstream: {
      slot: source.slot,
      version: null,
      is_physical_replica: source.upstreamIdentity?.isPhysicalReplica ?? false,
      timeline: source.upstreamIdentity?.timeline ?? null,
      retained_wal_bytes: null,
      retained_wal_bytes_max: null,
      replica: null,
      ...upstream,
      wal_bytes_max: walBytesMaxOf(source.definition, upstream),
    },
    worker: {
      status: workerStatus,
      pid: source.workerPid,
      host: source.workerHost,
      restarts: source.workerRestarts,
      rss_bytes: workerStatus === "ready" ? source.workerRssBytes : null,
      reported_at: source.reportedAt?.toISOString() ?? null,
    },
  };
}

/** A worker's last word counts only while it keeps reporting. */
export function conditionOf(source: SourceState): Pick<SourceView, "status" | "error"> {
  const { intent, status, error, workerQuietSeconds } = source;
  if (source.cutoverStage === "complete") return { status: "cut_over", error: null };
  if (intent !== "run") return { status: "paused", error: status === "failed" ? error : null };
  if (status === "failed" || source.workerStatus === "crashed") return { status, error };
  const launching = status === "starting" && workerQuietSeconds < LAUNCH_SECONDS_MAX;
  if (launching || isWorkerAlive(source)) return { status, error };
  return {
    status: "stalled",
    error: {
      code: "worker_silent",
      message: `No worker has reported for ${Math.round(workerQuietSeconds)} seconds, so these figures are out of date.`,
      hint: "Check that Tidemark is running and can reach its store, and read its log.",
    },
  };
}

function workerStatusOf(source: SourceState): WorkerStatus {
  return source.workerStatus === "ready" && !isWorkerAlive(source) ? "silent" : source.workerStatus;
}

export function jobView<Kind extends JobKind>(job: JobRow<Kind>, sourceName: string): JobView<Kind> {
  return {
    id: job.id,
    source: sourceName,
    kind: job.kind,
    status: job.status,
    phase: job.phase,
    request: job.request,
    cancel_requested: job.cancelRequested,
    result: job.result,
    error: job.error,
    created_at: job.createdAt.toISOString(),
    ended_at: job.endedAt?.toISOString() ?? null,
  };
}
