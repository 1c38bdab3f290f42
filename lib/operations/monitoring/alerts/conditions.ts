/**
 * Says what is wrong with a source now. No I/O.
 *
 * Each condition has three answers: trouble, none, and no telling. The third keeps an alert as it is while a source
 * restarts or a table is tried again, so that one fault is announced once and its end only when it has really ended.
 */
import type { AlertKind, AlertLimits } from "../../../domain/alerts";
import { formatBytes, formatSeconds } from "../../../domain/format";
import type { TableVerification } from "../../../domain/jobs/verify";
import { parseLsn } from "../../../domain/lsn";
import type { Problem } from "../../../domain/problem";
import type { SourceStatus } from "../../../domain/source/report";
import { KEPT_ROWS_CAUTION } from "../../../domain/source/saved-rows";
import { lagSecondsOf, measuredLagSeconds } from "../../../domain/views/lag";
import type { AlertRow } from "../../../store/alerts/alerts";
import type { StoredExport, StoredProgress } from "../../../store/schema";

export interface WatchedSource {
  id: string;
  name: string;
  status: SourceStatus;
  error: Problem | null;
  warnings: readonly Problem[];
  /** By the store, which outlasts a worker and its warnings. */
  hasPausedPoolers: boolean;
  progress: StoredProgress | null;
  /** What its `wal_bytes_max` comes to. */
  walBytesMax: number | null;
  /** Those that are not simply streaming. */
  unsettledExports: readonly StoredExport[];
  /** The exports whose last comparison did not find them equal. */
  unequalTables: readonly TableVerification[];
}

export interface Reading {
  /** What is wrong, by table. The source itself is the empty name. */
  trouble: ReadonlyMap<string, string>;
  /** How long it must last before it is announced. */
  graceSeconds: number;
  isUndecided: (table: string) => boolean;
}

/** `open` are this source's alerts of the kind. Null when the alert is turned off. */
type Condition = (source: WatchedSource, limits: AlertLimits, open: readonly AlertRow[]) => Reading | null;

/** A figure that hovers about its limit would otherwise fire and clear without end. */
const CLEARS_BELOW_SHARE = 0.8;
/** Of `max_slot_wal_keep_size`, past which the slot is lost and an alert comes too late. */
const SLOT_BOUND_SHARE = 0.8;
const WAL_LIMIT_SHARE = 0.5;

function ofSource(trouble: string | false, isUndecided: boolean, graceSeconds = 0): Reading {
  return { trouble: new Map(trouble ? [["", trouble]] : []), graceSeconds, isUndecided: () => isUndecided };
}

function explain(problem: Problem | null): string {
  return problem ? `${problem.message} (${problem.code}) ${problem.hint}` : "No cause was reported.";
}

const sourceFailed: Condition = ({ status, error }) =>
  ofSource(status === "failed" && explain(error), status !== "running");

const sourceStalled: Condition = ({ status, error }, { stalled_seconds }) =>
  stalled_seconds === null
    ? null
    : ofSource(status === "stalled" && explain(error), status !== "running", stalled_seconds);

const tableHeld: Condition = ({ status, unsettledExports }, { held_seconds }) => {
  if (held_seconds === null) return null;
  const isWatched = status === "running" || status === "stalled";
  const notBack = unsettledExports.filter(({ status }) => status !== "streaming" && status !== "dropped");
  const held = isWatched ? notBack.filter(({ status }) => status === "held" || status === "failed") : [];
  const undecided = new Set(notBack.map(({ table }) => table));
  return {
    trouble: new Map(held.map(({ table, error }) => [table, explain(error)])),
    graceSeconds: held_seconds,
    isUndecided: (table) => undecided.has(table),
  };
};

const copyStalled: Condition = ({ status, unsettledExports }) => ({
  trouble: new Map(
    unsettledExports.flatMap(({ table, warnings }) =>
      warnings.filter(({ code }) => code === "copy_stalled").map((warning) => [table, explain(warning)]),
    ),
  ),
  graceSeconds: 0,
  isUndecided: () => status !== "running",
});

const lag: Condition = ({ status, progress, unsettledExports }, { lag_seconds: limit }, [open]) => {
  if (limit === null) return null;
  if (!progress || (status !== "running" && status !== "stalled")) return ofSource(false, true);
  const positions = [
    { subject: "The source", ...progress },
    ...unsettledExports.flatMap(({ table, status, snapshot_committed, position }) =>
      position && snapshot_committed && status !== "dropped" ? [{ subject: table, ...position }] : [],
    ),
  ];
  const worst = positions.reduce((a, b) => (b.lag_seconds > a.lag_seconds ? b : a));
  const seconds = measuredLagSeconds(progress, worst.lag_seconds);
  if (seconds <= limit && lagSecondsOf(progress) === null)
    return ofSource(
      `The ${progress.upstream.is_silent ? "upstream does not answer" : "standby is not following its primary"}, so the copy may be behind by any amount.`,
      true,
      limit,
    );
  const standbySeconds = progress.upstream.replica?.replay_lag_seconds ?? 0;
  const share = standbySeconds >= 1 ? `, of which ${formatSeconds(standbySeconds)} is the standby's own` : "";
  // A new worker times lag from its own start. So the copy must also have reached what was known when the alert fired.
  const isStillBehind =
    open?.lagLimitSeconds === limit &&
    positions.some(({ offset_committed }) => parseLsn(offset_committed) < parseLsn(open.offsetKnown));
  return ofSource(
    seconds > limit &&
      `${worst.subject} is ${formatSeconds(seconds)} behind${share}. The limit is ${formatSeconds(limit)}.`,
    status !== "running" || isStillBehind || seconds > limit * CLEARS_BELOW_SHARE,
  );
};

const retainedWal: Condition = ({ progress, walBytesMax }, { retained_wal_bytes: chosenLimit }) => {
  if (chosenLimit === null) return null;
  const { retained_wal_bytes: bytes = null, retained_wal_bytes_max: bound = null } = progress?.upstream ?? {};
  if (bytes === null) return ofSource(false, true);
  const limit = Math.min(
    chosenLimit,
    (bound ?? Infinity) * SLOT_BOUND_SHARE,
    (walBytesMax ?? Infinity) * WAL_LIMIT_SHARE,
  );
  const danger = bound === null ? "Nothing bounds it in the upstream." : `The slot is lost at ${formatBytes(bound)}.`;
  const own = walBytesMax === null ? "" : ` The source's wal_bytes_max is ${formatBytes(walBytesMax)}.`;
  return ofSource(
    bytes > limit && `Its slot keeps ${formatBytes(bytes)}. The limit is ${formatBytes(limit)}. ${danger}${own}`,
    bytes > limit * CLEARS_BELOW_SHARE,
  );
};

/** The differing keys are users' data, and stay out of a message to a third party. */
const verifyDifference: Condition = ({ unequalTables }) => {
  const describe = ({ upstream_rows, destination_rows, append_only }: TableVerification): string =>
    `Rows: ${upstream_rows ?? 0} in the upstream, ${destination_rows ?? 0} in the destination.` +
    `${append_only ? " It is append-only." : ""} Refresh it, then verify again.` +
    (append_only && (destination_rows ?? 0) > (upstream_rows ?? 0) ? ` ${KEPT_ROWS_CAUTION}` : "");
  const undecided = new Set(unequalTables.map(({ table }) => table));
  return {
    trouble: new Map(unequalTables.filter(({ equal }) => equal === false).map((each) => [each.table, describe(each)])),
    graceSeconds: 0,
    isUndecided: (table) => undecided.has(table),
  };
};

const pgbouncerPaused: Condition = ({ warnings, hasPausedPoolers }) => {
  const warning = warnings.find(({ code }) => code === "pgbouncer_paused");
  return ofSource(warning !== undefined && explain(warning), hasPausedPoolers);
};

export const CONDITIONS: Record<AlertKind, Condition> = {
  source_failed: sourceFailed,
  source_stalled: sourceStalled,
  table_held: tableHeld,
  copy_stalled: copyStalled,
  lag,
  retained_wal: retainedWal,
  verify_difference: verifyDifference,
  pgbouncer_paused: pgbouncerPaused,
};
