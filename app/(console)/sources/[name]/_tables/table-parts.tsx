/** What a table's row in the grid and its own page both show. */
import Link from "next/link";
import type { ReactNode } from "react";
import { rulesPath, tablePath } from "@/app/_client/queries";
import { StatusBadge } from "@/app/_ui/badge";
import { buttonClass } from "@/app/_ui/button";
import { Copyable } from "@/app/_ui/copyable";
import { countOf, formatBytes, formatCompact, formatSeconds, labelOf } from "@/app/_ui/format";
import { Meter } from "@/app/_ui/meter";
import { type Level, Notice } from "@/app/_ui/notice";
import type { SourceHead, TableRow } from "@/lib/domain/views/dashboard-view";
import type { Problem } from "@/lib/domain/problem";
import { measuredLagSeconds, whyLagIsUnknown } from "@/lib/domain/views/lag";
import { copiedFraction, isLive, secondsLeft } from "../../../_sources/health";

interface Props {
  source: SourceHead;
  row: TableRow;
}

/** A table that is catching up has an error only while its schema change is being followed. */
const ERROR_LEVELS: Partial<Record<TableRow["status"], Level>> = { failed: "error", catching_up: "info" };

export function TableLink({ name, table }: { name: string; table: string }): ReactNode {
  return (
    <Link
      href={tablePath(name, table)}
      prefetch={false}
      className="rounded py-0.5 text-sm font-medium wrap-anywhere hover:text-accent hover:underline"
    >
      {table}
    </Link>
  );
}

/** Grey where it is what a worker last said, and not how things are. */
export function TableStatus({ source, row: { status, error, refreshing, phase } }: Props): ReactNode {
  const step = phase === null ? "" : labelOf(phase);
  return (
    <span className="flex flex-wrap items-center gap-x-2">
      {!isLive(source) && status === "streaming" ? (
        <StatusBadge status="stopped" />
      ) : (
        <StatusBadge status={status} tone={isLive(source) || error ? undefined : "idle"} />
      )}
      <span className="text-xs text-muted">
        {refreshing ? ["Refresh", step.toLowerCase()].filter(Boolean).join(": ") : step}
      </span>
    </span>
  );
}

/** With a standby's own, like the source's. Null where a lag would mean nothing. */
export function describeLag(source: SourceHead, row: TableRow): { seconds: string; bytes: string | null } | null {
  if (!isLive(source) || !row.snapshot_committed || row.status === "dropped") return null;
  if (whyLagIsUnknown(source)) return { seconds: "Unknown", bytes: null };
  const { lag_seconds, lag_bytes } = row.position ?? source;
  return {
    seconds: formatSeconds(measuredLagSeconds(source, lag_seconds)),
    bytes: formatBytes(lag_bytes + (source.upstream.replica?.replay_lag_bytes ?? 0)),
  };
}

export function CopyProgress({ source, row }: Props): ReactNode {
  const { snapshot_records_staged: staged, snapshot_records_known: known, phase } = row;
  if (row.snapshot_committed && phase !== "copy")
    return row.keeps_rows && staged === 0 ? "Rows kept, none copied" : `${countOf(staged, "row")} copied`;
  const perSecond = isLive(source) ? row.snapshot_records_per_second : undefined;
  const left = secondsLeft(staged, known, perSecond ?? 0);
  const isRead = phase === "index" || phase === "catch_up" || phase === "merge";
  return (
    <div className="space-y-1 text-xs">
      <div>
        {formatCompact(staged)} {known > 0 && !isRead && `of about ${formatCompact(known)}`} rows
      </div>
      <Meter label={`Snapshot of ${row.table}`} fraction={copiedFraction(staged, known)} />
      {perSecond !== undefined && (
        <div className="text-muted">
          {formatCompact(perSecond)} rows/s{left !== null && `, about ${formatSeconds(left)} left`}
        </div>
      )}
    </div>
  );
}

/** The table's error, and its drift. */
export function troublesOf({ error, status, drift }: TableRow): { level: Level; problem: Problem }[] {
  const message = `Drift: ${countOf(drift, "change")} found no row, or a row in the way.`;
  const hint = "Something else may have written to this table in the destination. Refresh repairs it.";
  return [
    ...(error ? [{ level: ERROR_LEVELS[status] ?? "warning", problem: error }] : []),
    ...(drift > 0 ? [{ level: "warning" as const, problem: { code: "drift" as const, message, hint } }] : []),
  ];
}

/** Drift has a notice of its own. */
export function warningsOf({ warnings }: TableRow): Problem[] {
  return warnings.filter(({ code }) => code !== "drift");
}

export function RuleLink({ source, row, children }: Props & { children: ReactNode }): ReactNode {
  return (
    <Link href={rulesPath(source.name, row.table)} prefetch={false} className={buttonClass("secondary", true)}>
      {children}
    </Link>
  );
}

export function TableWarnings({ source, row }: Props): ReactNode {
  return warningsOf(row).map(({ code, message, hint }, index) => (
    <Notice
      key={index}
      level="warning"
      title={message}
      actions={
        code === "new_columns" && (
          <RuleLink source={source} row={row}>
            Open the rule
          </RuleLink>
        )
      }
    >
      {hint.startsWith("ALTER ") ? <Copyable text={hint} /> : hint}
    </Notice>
  ));
}
