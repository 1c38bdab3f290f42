"use client";

import clsx from "clsx";
import { Check } from "lucide-react";
import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { Badge, StatusBadge } from "@/app/_ui/badge";
import { formatCompact, formatMoment, formatSeconds, labelOf, nameSome } from "@/app/_ui/format";
import { Meter } from "@/app/_ui/meter";
import { ProblemNotice } from "@/app/_ui/notice";
import type { RefreshPhase } from "@/lib/domain/jobs/job";
import type { JobView } from "@/lib/domain/views/view";
import { copiedFraction } from "../../../_sources/health";
import { CancelButton } from "./cancel-button";
import { RefreshReport } from "./refresh-report";

const PHASES: RefreshPhase[] = ["queued", "snapshot", "copy", "catch_up", "merge"];

export function JobCard({ job, source }: { job: JobView<"refresh">; source: LiveSource }): ReactNode {
  const isRunning = job.status === "running";
  const wasCancelled = job.error?.code === "cancelled";
  return (
    <div className="space-y-2.5">
      <div className="flex flex-wrap items-center gap-x-2.5 gap-y-1">
        <span role="status">
          {wasCancelled ? (
            <Badge tone="idle">Cancelled</Badge>
          ) : (
            <StatusBadge status={job.status} tone={isRunning ? "busy" : undefined} />
          )}
        </span>
        <span className="mr-auto font-medium wrap-anywhere">
          {job.request.preview ? "Preview" : "Refresh"} of {nameSome(job.request.tables)}
          {job.request.automatic && <span className="font-normal text-muted">, started by Tidemark</span>}
        </span>
        <span className="text-[13px] text-muted tabular-nums">
          {formatMoment(job.created_at)}
          {job.ended_at && `, took ${formatSeconds((Date.parse(job.ended_at) - Date.parse(job.created_at)) / 1000)}`}
        </span>
        {isRunning && <CancelButton job={job} />}
      </div>
      {isRunning && (
        <>
          <Phases current={job.phase ?? "queued"} />
          {job.phase === "copy" && <CopyProgress job={job} source={source} />}
          {source.status !== "running" && (
            <p className="text-[13px] text-muted">It goes on once the source is running.</p>
          )}
        </>
      )}
      {job.result && <RefreshReport result={job.result} />}
      {job.error && !wasCancelled && <ProblemNotice level="error" problem={job.error} />}
    </div>
  );
}

function Phases({ current }: { current: RefreshPhase }): ReactNode {
  const reached = PHASES.indexOf(current);
  return (
    <ol aria-label="Phases" className="grid grid-cols-5 gap-1 text-xs">
      {PHASES.map((phase, index) => (
        <li
          key={phase}
          aria-current={phase === current && "step"}
          className={clsx(
            "flex items-center gap-1 border-t-4 pt-1.5 whitespace-nowrap",
            index <= reached && "border-busy",
            phase === current ? "font-semibold text-busy" : "text-muted",
          )}
        >
          {labelOf(phase)}
          {index < reached && <Check aria-hidden className="size-3 max-sm:hidden" />}
        </li>
      ))}
    </ol>
  );
}

function CopyProgress({ job, source }: { job: JobView<"refresh">; source: LiveSource }): ReactNode {
  const named = new Set(job.request.tables);
  const tables = source.exports.filter(({ table }) => named.has(table));
  const staged = tables.reduce((sum, table) => sum + table.snapshot_records_staged, 0);
  const known = tables.reduce((sum, table) => sum + table.snapshot_records_known, 0);
  return (
    <div className="grid grid-cols-[1fr_auto] items-center gap-3 text-[13px] text-muted tabular-nums">
      <Meter label="Rows copied" fraction={copiedFraction(staged, known)} />
      {formatCompact(staged)} of about {formatCompact(known)} rows
    </div>
  );
}
