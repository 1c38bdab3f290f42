/** Sources as a terminal shows them. No I/O. */
import { countOf, formatBytes, formatCount, formatSeconds } from "../../domain/format";
import type { ExportStatus, SourceStatus } from "../../domain/source/report";
import { lagSecondsOf } from "../../domain/views/lag";
import { isBusy, isStopped } from "../../domain/views/tally";
import type { Endpoint } from "../../domain/views/endpoint";
import type { ExportView, PreflightCheck, SourceView } from "../../domain/views/view";
import { arrivalNotes } from "./rule-lines";
import { columns, problemLines, progressBar, toned, type Line, type Span, type Tone } from "./text";

const TONES: Record<SourceStatus | ExportStatus, Tone> = {
  starting: "cyan",
  running: "green",
  paused: "yellow",
  stalled: "yellow",
  failed: "red",
  cut_over: "dim",
  pending: "dim",
  snapshotting: "cyan",
  catching_up: "cyan",
  streaming: "green",
  held: "yellow",
  dropped: "dim",
};

type Copy = Pick<ExportView, "snapshot_records_known" | "snapshot_records_staged">;

export function describeEndpoint({ role, host, port, database }: Endpoint): string {
  return `${role}@${host}:${port}/${database}`;
}

/** Work is under way that will end by itself. */
export function isCopying({ status, exports }: SourceView): boolean {
  return status === "starting" || (status === "running" && exports.some(isBusy));
}

export function isHealthy(source: SourceView): boolean {
  const isFollowing = source.status === "running" && lagSecondsOf(source) !== null;
  return (isFollowing || source.status === "cut_over") && !source.exports.some(isStopped);
}

export function listLines(sources: SourceView[]): Line[] {
  if (sources.length === 0) return ["There are no sources. Make one with tidemark create, or tidemark apply."];
  return columns(
    ["SOURCE", "STATUS", "TABLES", "LAG", "WAL KEPT", "COPY", "PROBLEM"],
    sources.map((source) => [
      source.name,
      statusSpan(source.status),
      formatCount(source.exports.length),
      lagOf(source),
      source.upstream.retained_wal_bytes === null ? "" : formatBytes(source.upstream.retained_wal_bytes),
      source.snapshot_committed ? "" : copyProgress(source),
      worstProblem(source),
    ]),
  );
}

/** Tables in trouble come first and busy ones next, since those that do not fit in `rows` lines are left out. */
export function statusLines(source: SourceView, rows = Infinity): Line[] {
  const { definition, upstream } = source;
  const lag = lagOf(source);
  const lagBytes = source.lag_bytes + (upstream.replica?.replay_lag_bytes ?? 0);
  const figures = [
    lag && `lag ${lag}${lagSecondsOf(source) === null ? "" : ` (${formatBytes(lagBytes)})`}`,
    `offset ${source.offset_committed}`,
    upstream.retained_wal_bytes !== null && `WAL kept ${formatBytes(upstream.retained_wal_bytes)}`,
  ];
  const head: Line[] = [
    [toned("bold", source.name), "  ", statusSpan(source.status), "  ", figures.filter(Boolean).join(", ")],
    [toned("dim", `${describeEndpoint(definition.upstream)} → ${describeEndpoint(definition.destination)}`)],
    ...(source.snapshot_committed ? [] : [`Copy  ${copyProgress(source)}`]),
    ...(source.error ? problemLines(toned("red", "Error:"), source.error) : []),
    ...source.warnings.flatMap((warning) => problemLines(toned("yellow", "Warning:"), warning)),
    "",
  ];
  const sorted = source.exports.toSorted((a, b) => urgencyOf(b) - urgencyOf(a));
  const shown = sorted.slice(0, Math.max(1, rows - head.length - 2));
  if (shown.length === 0) return [...head, "No tables."];
  const table = columns(
    ["TABLE", "STATUS", "PROGRESS", "LAG", "CHANGES", "NOTES"],
    shown.map((entry) => [
      entry.table,
      // "Streaming" is only what a worker last said.
      source.status !== "running" && entry.status === "streaming" ? toned("dim", "stopped") : statusSpan(entry.status),
      progressOf(entry),
      hasLag(entry) ? lagOf(source, [entry]) : "",
      formatCount(entry.updates_committed),
      notesOf(entry),
    ]),
  );
  if (shown.length < sorted.length)
    return [...head, ...table, [toned("dim", `and ${countOf(sorted.length - shown.length, "more table")}`)]];
  const problems = sorted.flatMap(({ table, error, warnings }) => [
    ...(error ? problemLines(toned("red", `${table}:`), error) : []),
    ...warnings.flatMap((warning) => problemLines(toned("yellow", `${table}:`), warning)),
  ]);
  return [...head, ...table, ...(problems.length > 0 ? ["", ...problems] : [])];
}

function statusSpan(status: SourceStatus | ExportStatus): Span {
  return toned(TONES[status], status);
}

function hasLag({ snapshot_committed, status }: ExportView): boolean {
  return snapshot_committed && status !== "dropped";
}

/** Of the slowest of `tables`. Only a running worker's figure is current. */
function lagOf(source: SourceView, tables = source.exports): string {
  if (source.status !== "running") return "";
  const slowest = tables.filter(hasLag).reduce((most, { lag_seconds }) => Math.max(most, lag_seconds), 0);
  const seconds = lagSecondsOf(source, slowest);
  return seconds === null ? "unknown" : formatSeconds(seconds);
}

function urgencyOf(entry: ExportView): number {
  if (isStopped(entry)) return 3;
  return isBusy(entry) ? (entry.phase ? 2 : 1) : 0;
}

/** The total is the planner's estimate until the copy ends, so the bar stops short of full. */
function copyProgress({ snapshot_records_known: known, snapshot_records_staged: staged }: Copy): string {
  if (known <= staged) return `${progressBar(staged > 0 ? 0.99 : 0)} ${countOf(staged, "row")}`;
  return `${progressBar(staged / known)} ${Math.floor((100 * staged) / known)}% of ~${countOf(known, "row")}`;
}

function progressOf(entry: ExportView): string {
  if (entry.phase !== "copy") return entry.phase?.replace("_", " ") ?? "";
  const { snapshot_records_per_second: rate, snapshot_records_known: known, snapshot_records_staged: staged } = entry;
  const parts = [
    copyProgress(entry),
    rate && `${formatCount(rate)}/s`,
    rate && known > staged && `~${formatSeconds(Math.ceil((known - staged) / rate))} left`,
  ];
  return parts.filter(Boolean).join(", ");
}

function notesOf({ table, arrival, refreshing, append_only, keeps_rows, drift, parked_bytes }: ExportView): string {
  const notes = [
    refreshing && "refreshing",
    append_only && "append-only",
    keeps_rows && "keeps rows",
    ...(arrival ? arrivalNotes(table, arrival) : []),
    drift > 0 && `drift ${formatCount(drift)}`,
    parked_bytes > 0 && `${formatBytes(parked_bytes)} parked`,
  ];
  return notes.filter(Boolean).join(", ");
}

function worstProblem({ error, warnings, exports }: SourceView): Span {
  if (error) return toned("red", error.code);
  const troubled = exports.filter(isStopped).length;
  return toned("yellow", troubled > 0 ? `${countOf(troubled, "table")} held or failed` : (warnings[0]?.code ?? ""));
}

/** Checks that passed are left out: dozens of them would push an error off the screen. */
export function checkLines(checks: PreflightCheck[]): Line[] {
  return checks.flatMap((check): Line[] => {
    if (check.level === "ok") return check.notable ? [[toned("cyan", "Note: "), check.message]] : [];
    const label = check.level === "error" ? toned("red", "Error:") : toned("yellow", "Warning:");
    return problemLines(label, { ...check, hint: remedyOf(check) });
  });
}

export function remedyOf({ fix, fix_on }: PreflightCheck): string {
  return (fix_on ? `Run on the ${fix_on}:\n` : "") + (fix ?? "");
}
