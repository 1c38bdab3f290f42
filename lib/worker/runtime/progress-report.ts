import { someNames } from "../../domain/format";
import { bytesBehind, formatLsn, type Lsn } from "../../domain/lsn";
import type { Problem } from "../../domain/problem";
import type { Arrival, ExportPhase, ExportReport, ExportStatus, ProgressReport } from "../../domain/source/report";
import { KEPT_ROWS_CAUTION } from "../../domain/source/saved-rows";
import { arrivalOf } from "../../export/arrival";
import type { Baseline } from "../../export/record";
import { offsetOf } from "../../export/states";
import { isDueForRefresh, problemOf, statusOf } from "../../export/status";
import { rowsOf, type Export, type RowCounts } from "../ledger/export";
import { dueToLeavePlace } from "../ledger/successors";
import { RateWindow } from "./rate-window";
import type { Session } from "./session";

type Gauges = Pick<ExportReport, "offset_committed" | "lag_bytes" | "lag_seconds">;

/** A copy that waits for its next snapshot is still the same copy. */
function shownPhaseOf({ record: { copy, state }, progress: { phase } }: Export): ExportPhase | null {
  const isBetweenSlices = phase === null ? state.name !== "failed" : phase === "publish" || phase === "snapshot";
  return copy && isBetweenSlices ? (copy.isWhole ? "index" : "copy") : phase;
}

function shownStatusOf({ record, refusal }: Export, phase: ExportPhase | null): ExportStatus {
  if (refusal.haltedBy) return "held";
  const isCopying = phase !== null && phase !== "publish" && phase !== "snapshot";
  return record.baseline === null && isCopying ? "snapshotting" : statusOf(record);
}

function appendOnlyWarning({ upstream: { appendOnly } }: Export, ownsPublications: boolean): Problem {
  const [cause, hint] = !ownsPublications
    ? ["its publication leaves them out", "Give every table of the publication a key, and have it publish them."]
    : appendOnly
      ? [`it has no key, and ${appendOnly.obstacle}`, appendOnly.fix ?? "Give it a primary key that is not deferrable."]
      : ["it waits for its replica identity", "Tidemark refreshes it once it has one."];
  return { code: "append_only", message: `This table's updates and deletes are not replicated: ${cause}.`, hint };
}

/** Many remedies are a refresh, and one that the user asks for deletes kept rows. */
function withKeptRowsCaution({ record }: Export, problem: Problem): Problem {
  if (
    !record.keepsRows ||
    record.baseline?.mapping.keepsDeleted ||
    !/refresh/i.test(problem.hint) ||
    /Tidemark refreshes it|you ask for/.test(problem.hint)
  )
    return problem;
  return { ...problem, hint: `${problem.hint} ${KEPT_ROWS_CAUTION}` };
}

const arrivals = new WeakMap<Baseline, Arrival | undefined>();

function shownArrivalOf({ record: { baseline } }: Export): Arrival | undefined {
  if (!baseline || (!baseline.restriction && baseline.destination === baseline.definition)) return undefined;
  if (!arrivals.has(baseline)) arrivals.set(baseline, arrivalOf(baseline));
  return arrivals.get(baseline);
}

function warningsOf({ ownsPublications, worker }: Session, table: Export): Problem[] {
  const { record, obstacle } = table;
  const warnings = obstacle ? [obstacle] : [];
  const stall = worker.copyStalls.warningOf(record.id);
  if (stall) warnings.push(stall);
  if (record.baseline?.appendOnly && record.state.name !== "dropped")
    warnings.push(appendOnlyWarning(table, ownsPublications));
  const unnamed = record.state.name === "dropped" ? [] : (shownArrivalOf(table)?.new_columns ?? []);
  if (unnamed.length > 0)
    warnings.push({
      code: "new_columns",
      message: `These columns are newer than the table's rule, and are left out: ${someNames(unnamed)}.`,
      hint: 'Name each in the rule: "copy" or a mask lets it arrive, and "omit" keeps it out.',
    });
  if (record.drift > 0)
    warnings.push({
      code: "drift",
      message: `Changes that found no row, or a row in their way: ${record.drift}. Something else has written to this table.`,
      hint: "Refresh the table to find and repair every difference.",
    });
  return warnings.map((warning) => withKeptRowsCaution(table, warning));
}

/** Of a stored copy only what is stored counts, so that it never goes back. */
function copiedRowsOf({ record: { copy }, copyProgress, progress }: Export): RowCounts | null {
  if (copy?.isWhole) return { known: copy.rows, staged: copy.rows };
  return copy && copyProgress ? rowsOf(copy, copyProgress) : progress.rows;
}

/** By a task's progress, so that each has a rate of its own. */
const copyRates = new WeakMap<object, RateWindow>();

function copyRateOf({ record, progress, copyProgress }: Export, rows: RowCounts | null): number | undefined {
  const stored = record.copy && !record.copy.isWhole && copyProgress?.left.length ? copyProgress : null;
  if (!rows || (record.copy ? !stored : progress.phase !== "copy")) return undefined;
  const window = copyRates.get(progress) ?? new RateWindow();
  copyRates.set(progress, window);
  const rate = window.perSecond(rows.staged, performance.now());
  // Until it has been at work for a while, the rate is the one from before.
  return stored?.rowsPerSecond && (!rate || !window.isSettled) ? stored.rowsPerSecond : rate;
}

function exportReport(session: Session, table: Export, gauges: Gauges): ExportReport {
  const { record, counters } = table;
  const copyProgress = copiedRowsOf(table);
  const phase = shownPhaseOf(table);
  const status = shownStatusOf(table, phase);
  const awaitsIdentity =
    status === "streaming" &&
    session.ownsPublications &&
    record.baseline?.appendOnly === true &&
    !table.upstream.appendOnly;
  const error = table.refusal.haltedBy ?? (status === "snapshotting" ? null : problemOf(record));
  return {
    id: record.id,
    table: table.name,
    status,
    phase,
    error: error && withKeptRowsCaution(table, error),
    warnings: warningsOf(session, table),
    refreshing: table.task?.kind === "refresh" || isDueForRefresh(record) || awaitsIdentity,
    append_only: record.baseline?.appendOnly ?? table.upstream.appendOnly !== null,
    keeps_rows: record.keepsRows,
    arrival: shownArrivalOf(table),
    upstream_oid: record.relationOid,
    snapshot_records_known: copyProgress
      ? Math.max(copyProgress.known, copyProgress.staged)
      : record.baseline
        ? record.snapshotRecords
        : table.upstream.estimatedRows,
    snapshot_records_staged: copyProgress?.staged ?? record.snapshotRecords,
    snapshot_records_per_second: copyRateOf(table, copyProgress),
    snapshot_committed: record.baseline !== null,
    parked_bytes: table.parkedBytes,
    drift: record.drift,
    // Spelled out, since a spread takes several times as long, and this runs for every table each second.
    offset_committed: gauges.offset_committed,
    lag_bytes: gauges.lag_bytes,
    lag_seconds: gauges.lag_seconds,
    messages_received: counters.messages_received,
    bytes_received: counters.bytes_received,
    updates_staged: counters.updates_staged,
    updates_committed: counters.updates_committed,
  };
}

/** Every offset here comes from the ledger, and is durable. */
export function progressReport(session: Session): ProgressReport {
  const { ledger, worker } = session;
  const { exports, durablePosition: position } = ledger;
  // A snapshot or the stream may have seen a position that the last poll had not.
  const { furthestOffset } = ledger;
  const known = session.stream.knownPosition > furthestOffset ? session.stream.knownPosition : furthestOffset;
  const nowMs = Date.now();
  const gaugesAt = (offset: Lsn): Gauges => ({
    offset_committed: formatLsn(offset),
    lag_bytes: bytesBehind(offset, known),
    lag_seconds: worker.lagClock.lagSeconds(offset, nowMs),
  });
  const stream = gaugesAt(position);
  const leaving = new Set(dueToLeavePlace(exports));
  return {
    generation: session.generation,
    offset_known: formatLsn(known),
    ...stream,
    ...worker.counters,
    upstream: {
      ...session.readings.upstream,
      table_bytes: exports.reduce((sum, table) => sum + table.upstream.estimatedBytes, 0),
    },
    holders: session.readings.holders,
    sync_completed: session.readings.syncCompleted ?? 0,
    exports: exports.map((table) => {
      const offset = offsetOf(table.state, position);
      const report = exportReport(session, table, offset === position ? stream : gaugesAt(offset));
      // Its parent still shows rows that the upstream's does not, and no successor is there for a wait to wait for.
      return leaving.has(table) ? { ...report, status: "catching_up" } : report;
    }),
  };
}
