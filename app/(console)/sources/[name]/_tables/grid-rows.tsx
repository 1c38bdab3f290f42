"use client";

import type { Column } from "@tanstack/react-table";
import clsx from "clsx";
import { RefreshCw, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { Badge, badgeClass } from "@/app/_ui/badge";
import { countOf, formatCount, formatMoment } from "@/app/_ui/format";
import { Checkbox } from "@/app/_ui/inputs";
import { LevelIcon } from "@/app/_ui/notice";
import { PopoverPanel } from "@/app/_ui/popover";
import { ariaSortOf, SortButton } from "@/app/_ui/sort-button";
import type { SourceHead, TableRow } from "@/lib/domain/views/dashboard-view";
import { OffsetText } from "../../../_sources/figures";
import { verdictLook } from "../migration/verification";
import { AskButton } from "../source-dialogs";
import { arrivalNotes } from "./arrival";
import {
  CopyProgress,
  describeLag,
  TableLink,
  TableStatus,
  TableWarnings,
  troublesOf,
  warningsOf,
} from "./table-parts";

/** Columns on a wide screen. On a narrow one a row wraps, and each cell carries its own label. */
const WIDE_COLUMNS = "xl:grid-cols-[minmax(0,1fr)_9rem_11rem_6.25rem_6.75rem_3.25rem_7rem_5.75rem]";

/** The checkbox of one row, or of all that are shown. */
export interface Tick {
  checked: boolean | "indeterminate";
  onCheckedChange: (checked: boolean | "indeterminate") => void;
}

export function HeaderRow({ columns, tick }: { columns: Column<TableRow>[]; tick: Tick | null }): ReactNode {
  return (
    <div
      role="row"
      aria-rowindex={1}
      className={clsx(
        WIDE_COLUMNS,
        "flex flex-wrap items-center gap-x-3 overflow-hidden border-t bg-sunken/50 px-4 py-1.5 text-xs font-medium text-muted [scrollbar-gutter:stable] xl:grid",
      )}
    >
      {columns.map((column, index) => (
        <div
          key={column.id}
          role="columnheader"
          aria-sort={ariaSortOf(column)}
          className={clsx("flex items-center gap-3", !column.getCanSort() && "max-xl:sr-only")}
        >
          {index === 0 && tick && <Checkbox aria-label="Select all tables shown" {...tick} />}
          <SortButton column={column} />
        </div>
      ))}
      <div role="columnheader" className="sr-only">
        Actions
      </div>
    </div>
  );
}

interface BodyRowProps {
  source: SourceHead;
  row: TableRow;
  tick: Tick | null;
  rowNumber: number;
}

export function BodyRow({ source, row, tick, rowNumber }: BodyRowProps): ReactNode {
  const { table } = row;
  const troubles = troublesOf(row);
  const lag = describeLag(source, row);
  const notes = row.arrival ? arrivalNotes(table, row.arrival) : [];
  return (
    <div
      role="row"
      aria-rowindex={rowNumber}
      className={clsx(
        WIDE_COLUMNS,
        "grid grid-cols-3 gap-x-3 gap-y-2 px-4 py-3 text-[13px] tabular-nums sm:max-xl:grid-cols-6 xl:min-h-12 xl:items-center xl:py-2",
        tick?.checked && "bg-accent/5",
      )}
    >
      <div role="rowheader" className="flex items-center gap-3 max-sm:col-span-2 sm:max-xl:col-span-5">
        {tick && <Checkbox aria-label={`Select ${table}`} {...tick} />}
        <div className="flex min-w-0 flex-wrap items-center gap-x-2 gap-y-1">
          <TableLink name={source.name} table={table} />
          <WarningBadges source={source} row={row} />
          {notes.length > 0 && <span className="basis-full text-xs wrap-anywhere text-muted">{notes.join(" · ")}</span>}
        </div>
      </div>
      <div role="cell" className="self-center">
        <TableStatus source={source} row={row} />
      </div>
      <Cell label="Progress">
        <CopyProgress source={source} row={row} />
      </Cell>
      <Cell label="Offset">
        <OffsetText offset={(row.position ?? source).offset_committed} className="text-xs" />
      </Cell>
      <Cell label="Lag">
        <span className="mr-1">{lag?.seconds ?? "–"}</span>{" "}
        <span className="text-xs whitespace-nowrap text-muted">{lag?.bytes}</span>
      </Cell>
      <Cell label="Drift">
        <span className={row.drift > 0 ? "font-medium text-warn" : "text-muted"}>{formatCount(row.drift)}</span>
      </Cell>
      <Cell label="Last verified">
        <Verified row={row} />
      </Cell>
      <div role="cell" className="flex items-start justify-end max-xl:-col-end-1 max-xl:row-start-1">
        {source.status !== "cut_over" && (
          <AskButton
            small
            icon={RefreshCw}
            aria-label={`Refresh ${table}`}
            disabled={row.status === "dropped"}
            question={{ kind: "refresh", tables: [table] }}
          >
            Refresh
          </AskButton>
        )}
      </div>
      {troubles.length > 0 && (
        <div role="cell" className="col-span-full space-y-1 pb-0.5 xl:pl-7">
          {troubles.map(({ level, problem: { code, message, hint } }) => (
            <p key={code} className="flex gap-2 leading-5 wrap-anywhere">
              <LevelIcon level={level} />
              <span>
                {message} <span className="whitespace-pre-line text-muted">{hint}</span>
              </span>
            </p>
          ))}
        </div>
      )}
    </div>
  );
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

function Verified({ row }: { row: TableRow }): ReactNode {
  if (!row.verified) return <span className="text-muted">Never</span>;
  const { label, tone } = verdictLook(row);
  return (
    <div className="text-xs">
      <div
        className={clsx("font-medium", {
          "text-good": tone === "good",
          "text-warn": tone === "warn",
          "text-bad": tone === "bad",
        })}
      >
        {label}
      </div>
      <time dateTime={row.verified.at} className="text-muted">
        {formatMoment(row.verified.at)}
      </time>
    </div>
  );
}

/** Behind a badge, since hundreds of tables may have the same warning. */
function WarningBadges({ source, row }: Pick<BodyRowProps, "source" | "row">): ReactNode {
  const { table, append_only, offset_regressions } = row;
  const { length: count } = warningsOf(row);
  const hasNewColumns = row.warnings.some(({ code }) => code === "new_columns");
  const named = [append_only && "Append-only", hasNewColumns && "New columns left out"].filter(Boolean);
  const label = named.join(" · ") || countOf(count, "warning");
  return (
    <>
      {offset_regressions > 0 && <Badge tone="bad">Offset went back {formatCount(offset_regressions)}×</Badge>}
      {count === 0 && append_only && <Badge tone="warn">{label}</Badge>}
      {count > 0 && (
        <PopoverPanel
          label={`Warnings of ${table}`}
          trigger={
            <button type="button" className={clsx(badgeClass("warn"), "hover:underline")}>
              <TriangleAlert aria-hidden className="size-3" />
              {label}
            </button>
          }
        >
          <TableWarnings source={source} row={row} />
        </PopoverPanel>
      )}
    </>
  );
}
