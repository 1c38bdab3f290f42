"use client";

import clsx from "clsx";
import { RefreshCw, TriangleAlert, X } from "lucide-react";
import type { ReactNode } from "react";
import { Badge, badgeClass, StatusBadge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { Copyable } from "@/app/_ui/copyable";
import { countOf, formatBytes, formatCompact, formatCount, formatSeconds, labelOf } from "@/app/_ui/format";
import { Checkbox } from "@/app/_ui/inputs";
import { Meter } from "@/app/_ui/meter";
import { type Level, Notice, ProblemNotice } from "@/app/_ui/notice";
import { PopoverPanel } from "@/app/_ui/popover";
import type { ExportView } from "@/lib/domain/view";
import { copiedFraction, NO_OFFSET } from "../../../_sources/health";

/** Columns on a wide screen. On a narrow one a row wraps, and each cell carries its own label. */
const ROW_CLASS =
  "grid grid-cols-3 items-center gap-x-3 gap-y-2 px-4 sm:grid-cols-4 xl:grid-cols-[minmax(0,1fr)_10.5rem_9rem_6rem_7rem_4.25rem_3.5rem_8.25rem]";
const COLUMNS = ["Status", "Snapshot", "Offset", "Lag", "Parked", "Changes"];

/** A table that is catching up has an error only while its schema change is being followed. */
const ERROR_LEVELS: Partial<Record<ExportView["status"], Level>> = { failed: "error", catching_up: "info" };

export function HeaderRow({ children }: { children: ReactNode }): ReactNode {
  return (
    <div
      role="row"
      aria-rowindex={1}
      className={clsx(
        ROW_CLASS,
        "overflow-hidden border-t bg-sunken/50 py-2 text-xs font-medium text-muted [scrollbar-gutter:stable]",
      )}
    >
      <div role="columnheader" className="flex items-center gap-3">
        {children}
        Table
      </div>
      {COLUMNS.map((column) => (
        <div key={column} role="columnheader" className="max-xl:sr-only">
          {column}
        </div>
      ))}
      <div role="columnheader" className="sr-only">
        Actions
      </div>
    </div>
  );
}

interface TableRowProps {
  row: ExportView;
  rowNumber: number;
  /** False when the row shows what a worker last said, and not how things are. */
  isLive: boolean;
  isSelected: boolean;
  onSelect: (isSelected: boolean) => void;
  onAsk: (action: "refresh" | "remove") => void;
}

export function TableRow({ row, rowNumber, isLive, isSelected, onSelect, onAsk }: TableRowProps): ReactNode {
  const { table } = row;
  const refresh = (): void => {
    onAsk("refresh");
  };
  return (
    <div
      role="row"
      aria-rowindex={rowNumber}
      className={clsx(ROW_CLASS, "py-3 text-[13px] tabular-nums xl:py-2", isSelected && "bg-accent/5")}
    >
      <div role="rowheader" className="flex items-center gap-3 max-xl:col-span-full">
        <Checkbox
          aria-label={`Select ${table}`}
          checked={isSelected}
          onCheckedChange={(checked) => {
            onSelect(checked === true);
          }}
        />
        <div className="flex min-w-0 flex-wrap items-center gap-x-2 gap-y-1">
          <span className="text-sm font-medium wrap-anywhere">{table}</span>
          <Warnings row={row} />
        </div>
      </div>
      <div role="cell" className="flex flex-wrap items-center gap-x-2">
        <StatusBadge status={row.status} tone={isLive || row.error ? undefined : "idle"} />
        <span className="text-xs text-muted">{describeActivity(row)}</span>
      </div>
      <Cell label="Snapshot">
        <Snapshot row={row} />
      </Cell>
      <Cell label="Offset">
        <span className="font-mono text-xs">{row.offset_committed === NO_OFFSET ? "–" : row.offset_committed}</span>
      </Cell>
      <Cell label="Lag">
        {isLive && row.snapshot_committed ? (
          <>
            {formatSeconds(row.lag_seconds)}{" "}
            <span className="ml-1 text-xs whitespace-nowrap text-muted">{formatBytes(row.lag_bytes)}</span>
          </>
        ) : (
          "–"
        )}
      </Cell>
      <Cell label="Parked">{row.parked_bytes > 0 ? formatBytes(row.parked_bytes) : "–"}</Cell>
      <Cell label="Changes">{formatCompact(row.updates_committed)}</Cell>
      <div role="cell" className="flex gap-1 max-sm:col-span-full sm:max-xl:col-span-2 sm:justify-end">
        <Button
          small
          icon={RefreshCw}
          aria-label={`Refresh ${table}`}
          disabled={row.status === "dropped"}
          onClick={refresh}
        >
          Refresh
        </Button>
        <Button
          small
          variant="quiet"
          icon={X}
          aria-label={`Remove ${table}`}
          title="Remove"
          className="xl:px-2"
          onClick={() => {
            onAsk("remove");
          }}
        >
          <span className="xl:hidden">Remove</span>
        </Button>
      </div>
      {(row.error !== null || row.drift > 0) && (
        <div role="cell" className="col-span-full space-y-2 pb-1 xl:pl-7">
          {row.error && <ProblemNotice level={ERROR_LEVELS[row.status] ?? "warning"} problem={row.error} />}
          {row.drift > 0 && (
            <Notice level="warning" title={`Drift: ${countOf(row.drift, "change")} found no row, or a row in the way.`}>
              Something else may have written to this table in the destination.{" "}
              <button type="button" className="font-medium text-accent underline underline-offset-2" onClick={refresh}>
                Refresh to repair it
              </button>
            </Notice>
          )}
        </div>
      )}
    </div>
  );
}

function describeActivity({ refreshing, phase }: ExportView): string {
  const step = phase === null ? "" : labelOf(phase);
  return refreshing ? ["Refresh", step.toLowerCase()].filter(Boolean).join(": ") : step;
}

function Cell({ label, children }: { label: string; children: ReactNode }): ReactNode {
  return (
    <div role="cell" className="min-w-0">
      <div aria-hidden className="text-xs text-muted xl:hidden">
        {label}
      </div>
      {children}
    </div>
  );
}

function Snapshot({ row }: { row: ExportView }): ReactNode {
  const { snapshot_records_staged: staged, snapshot_records_known: known } = row;
  if (row.snapshot_committed && row.phase !== "copy") return countOf(staged, "row");
  return (
    <div className="space-y-1">
      <div className="text-xs">
        {formatCompact(staged)} {known > 0 && `of about ${formatCompact(known)}`} rows
      </div>
      <Meter label={`Snapshot of ${row.table}`} fraction={copiedFraction(staged, known)} />
    </div>
  );
}

/** Behind a badge, since hundreds of tables may have the same warning. */
function Warnings({ row }: { row: ExportView }): ReactNode {
  const { table, append_only, offset_regressions } = row;
  // Drift has a notice of its own.
  const warnings = row.warnings.filter(({ code }) => code !== "drift");
  const label = append_only ? "Append-only" : countOf(warnings.length, "warning");
  return (
    <>
      {offset_regressions > 0 && <Badge tone="bad">Offset went back {formatCount(offset_regressions)}×</Badge>}
      {warnings.length === 0 && append_only && <Badge tone="warn">{label}</Badge>}
      {warnings.length > 0 && (
        <PopoverPanel
          label={`Warnings of ${table}`}
          trigger={
            <button type="button" className={clsx(badgeClass("warn"), "hover:underline")}>
              <TriangleAlert aria-hidden className="size-3" />
              {label}
            </button>
          }
        >
          {warnings.map((warning, index) => (
            <Notice key={index} level="warning" title={warning.message}>
              {warning.hint.startsWith("ALTER ") ? <Copyable text={warning.hint} /> : warning.hint}
            </Notice>
          ))}
        </PopoverPanel>
      )}
    </>
  );
}
