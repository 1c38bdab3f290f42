/** Decides what a report changes in the store. No I/O. */
import { isDeepStrictEqual } from "node:util";
import { parseLsn, type LsnText } from "../../domain/lsn";
import type { ExportReport, ProgressReport, TrafficCounters } from "../../domain/source/report";
import { tallyTables, type TableTally } from "../../domain/views/tally";
import type { StoredExport, StoredProgress } from "../schema";

export interface Regression {
  /** Null for the source's own offset. */
  table: string | null;
  from: LsnText;
  to: LsnText;
}

export interface StoredState {
  progress: StoredProgress | null;
  /** By id. */
  exports: ReadonlyMap<string, StoredExport>;
}

/** What the counters stood at before this run of the worker. Exports are by id. */
export interface CounterBases {
  source: TrafficCounters | null;
  exports: ReadonlyMap<string, TrafficCounters>;
}

export interface ReportChanges extends StoredState {
  progress: StoredProgress;
  holders: ProgressReport["holders"];
  tally: TableTally;
  changed: StoredExport[];
  /** The ids of those changed that still wait for their copy, and differ only in their lag. */
  stillWaiting: string[];
  removed: StoredExport[];
  /** Names that an export has given up, by being removed or renamed. */
  vacatedTables: string[];
  regressions: Regression[];
}

/** The lag of tables that wait for their copy grows for all at once. Of more than these, the stalest are written in turn. */
const WAITING_WRITES_MAX = 100;

/** `elapsedSeconds` have passed since `stored` was reported. */
export function changesOfReport(
  stored: StoredState,
  bases: CounterBases,
  report: ProgressReport,
  elapsedSeconds: number,
): ReportChanges {
  const { exports: reported, sync_completed: _sync, holders, ...own } = report;
  const before = stored.progress?.generation === report.generation ? stored.progress : null;
  const regressions: Regression[] = [];

  function regressed(table: string | null, from: LsnText, to: LsnText): boolean {
    if (from === to || parseLsn(to) >= parseLsn(from)) return false;
    regressions.push({ table, from, to });
    return true;
  }

  const sourceRegressed = before !== null && regressed(null, before.offset_committed, report.offset_committed);
  const exports = new Map<string, StoredExport>();
  const lags = greatestLags(stored.exports.values());
  const changed: StoredExport[] = [];
  const waiting: { next: StoredExport; staleSeconds: number }[] = [];
  for (const entry of reported) {
    const last = stored.exports.get(entry.id);
    const next = toStored(entry, report, bases.exports.get(entry.id), last?.offset_regressions ?? 0);
    // One that followed the source and still does can only have gone back with it, which spares parsing thousands.
    if (before && last && (sourceRegressed || last.position || next.position)) {
      const from = (last.position ?? before).offset_committed;
      if (regressed(entry.table, from, entry.offset_committed)) next.offset_regressions++;
    }
    if (before && last) keepLagRising(last, next, lags, elapsedSeconds);
    // The old one is kept where it will do, so that the new one is garbage while that is still cheap.
    const isSame = last !== undefined && isSameExport(last, next);
    const isWaiting = last !== undefined && !isSame && isStillWaiting(last, next);
    exports.set(entry.id, isSame || isWaiting ? last : next);
    if (isWaiting) waiting.push({ next, staleSeconds: lagSecondsOf(next) - lagSecondsOf(last) });
    else if (!isSame) changed.push(next);
  }
  const inTurn = waiting.sort((a, b) => b.staleSeconds - a.staleSeconds).slice(0, WAITING_WRITES_MAX);
  for (const { next } of inTurn) {
    exports.set(next.id, next);
    changed.push(next);
  }

  const isUnchanged = changed.length === 0 && exports.size === stored.exports.size;
  const previous = isUnchanged ? [] : [...stored.exports.values()];
  return {
    progress: { ...own, ...addCounters(own, bases.source) },
    holders,
    tally: tallyTables(exports.values()),
    exports,
    changed,
    stillWaiting: inTurn.map(({ next }) => next.id),
    removed: previous.filter(({ id }) => !exports.has(id)),
    vacatedTables: previous.filter(({ id, table }) => exports.get(id)?.table !== table).map(({ table }) => table),
    regressions,
  };
}

/** In seconds, by offset. Tables at one offset have one lag, but for some of them an older one may be stored. */
function greatestLags(exports: Iterable<StoredExport>): Map<LsnText, number> {
  const lags = new Map<LsnText, number>();
  for (const { position } of exports)
    if (position)
      lags.set(position.offset_committed, Math.max(position.lag_seconds, lags.get(position.offset_committed) ?? 0));
  return lags;
}

/** A new worker dates a lag from its own start, but a table that has not moved is as far behind as it was, and more. */
function keepLagRising(
  { position: was }: StoredExport,
  { position: now, status }: StoredExport,
  lags: ReadonlyMap<LsnText, number>,
  elapsedSeconds: number,
): void {
  if (!was || !now || status === "streaming" || status === "dropped") return;
  if (was.offset_committed !== now.offset_committed || was.lag_seconds === 0 || now.lag_bytes === 0) return;
  const risenSeconds = (lags.get(was.offset_committed) ?? 0) + elapsedSeconds;
  now.lag_seconds = Math.max(now.lag_seconds, Math.round(risenSeconds * 1000) / 1000);
}

function toStored(
  entry: ExportReport,
  source: ProgressReport,
  base: TrafficCounters | undefined,
  regressionCount: number,
): StoredExport {
  const { offset_committed, lag_bytes, lag_seconds } = entry;
  const counters = addCounters(entry, base);
  const followsSource = entry.status === "streaming" && offset_committed === source.offset_committed;
  return {
    id: entry.id,
    table: entry.table,
    status: entry.status,
    phase: entry.phase,
    error: entry.error,
    warnings: [...entry.warnings],
    refreshing: entry.refreshing,
    append_only: entry.append_only,
    keeps_rows: entry.keeps_rows,
    arrival: entry.arrival,
    upstream_oid: entry.upstream_oid,
    snapshot_records_known: entry.snapshot_records_known,
    snapshot_records_staged: entry.snapshot_records_staged,
    snapshot_records_per_second: entry.snapshot_records_per_second,
    snapshot_committed: entry.snapshot_committed,
    parked_bytes: entry.parked_bytes,
    drift: entry.drift,
    offset_regressions: regressionCount,
    position: followsSource ? null : { offset_committed, lag_bytes, lag_seconds },
    messages_received: counters.messages_received,
    bytes_received: counters.bytes_received,
    updates_staged: counters.updates_staged,
    updates_committed: counters.updates_committed,
  };
}

function addCounters(run: TrafficCounters, base: TrafficCounters | null | undefined): TrafficCounters {
  return {
    messages_received: run.messages_received + (base?.messages_received ?? 0),
    bytes_received: run.bytes_received + (base?.bytes_received ?? 0),
    updates_staged: run.updates_staged + (base?.updates_staged ?? 0),
    updates_committed: run.updates_committed + (base?.updates_committed ?? 0),
  };
}

function lagSecondsOf({ position }: StoredExport): number {
  return position?.lag_seconds ?? 0;
}

function isStillWaiting(last: StoredExport, next: StoredExport): boolean {
  return (
    !next.snapshot_committed &&
    last.position?.offset_committed === next.position?.offset_committed &&
    isSameExport(last, next, "position")
  );
}

/** Runs for every export of every report, so the deep comparison is kept for the fields that need it. */
function isSameExport(last: StoredExport, next: StoredExport, except?: keyof StoredExport): boolean {
  let field: keyof StoredExport;
  for (field in next) {
    if (last[field] === next[field] || field === except) continue;
    if (field === "warnings" && last.warnings.length + next.warnings.length === 0) continue;
    if (!isDeepStrictEqual(last[field], next[field])) return false;
  }
  return true;
}
