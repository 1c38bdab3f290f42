import clsx from "clsx";
import { Circle, CircleAlert, CircleCheck, CircleMinus, LoaderCircle } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import { migrationPath } from "@/app/_client/queries";
import { Copyable } from "@/app/_ui/copyable";
import { formatMoment, formatSeconds, labelOf } from "@/app/_ui/format";
import { Notice, ProblemNotice } from "@/app/_ui/notice";
import { pageText } from "@/app/_ui/problem-text";
import {
  isCutOverUnsafely,
  type CutoverStep,
  type CutoverStepName,
  type ListedNotCarried,
} from "@/lib/domain/jobs/cutover";
import type { MoveSide } from "@/lib/domain/views/move-view";
import type { JobView } from "@/lib/domain/views/view";
import { blockerTitle } from "./blocker-titles";

const TITLES: Record<CutoverStepName, string> = {
  pgbouncer: "Check each PgBouncer",
  inspect: "Find what would not be carried",
  writers: "Look for live writers",
  verify: "Verify every table",
  way_back: "Check the way back",
  prepare_schema: "Install views, functions, comments and grants",
  prepare_way_back: "Prepare the way back",
  stop_writers: "Stop the writers",
  drain: "Drain, and read append-only tables",
  sequences: "Set and release sequences",
  finish_schema: "Install triggers, rules and foreign keys",
  resume: "Resume each PgBouncer",
  validate: "Validate foreign keys, and analyze",
};

const MARKS = {
  pending: { Icon: Circle, tone: "text-edge" },
  running: { Icon: LoaderCircle, tone: "text-busy motion-safe:animate-spin" },
  done: { Icon: CircleCheck, tone: "text-good" },
  skipped: { Icon: CircleMinus, tone: "text-muted" },
  blocked: { Icon: CircleAlert, tone: "text-bad" },
};

interface CutoverReportProps {
  job: JobView<"cutover">;
  destination: MoveSide;
  /** A later cutover has moved the writes on. */
  isOvertaken: boolean;
  /** The upstream is read-only by this source's doing. */
  areWritersStopped: boolean;
  /** Those of the move that still exist. */
  sources: readonly string[];
}

export function CutoverReport(props: CutoverReportProps): ReactNode {
  const { job, destination, sources, isOvertaken, areWritersStopped } = props;
  const { result } = job;
  // These details speak of the present.
  const isStale = ({ step, status }: CutoverStep): boolean =>
    status === "done" && (step === "stop_writers" ? !areWritersStopped : step === "resume" && isOvertaken);
  return (
    <div className="space-y-3">
      <h3 className="font-medium">
        {job.request.rehearse ? "Rehearsal of" : destination === "old" ? "Going back, begun" : "Cutover of"}{" "}
        {formatMoment(job.created_at)}
      </h3>
      <div role="status">
        <Outcome {...props} />
      </div>
      {result?.reverse_source && <ReverseSource name={result.reverse_source} sources={sources} />}
      <ol aria-label="Checklist" className="space-y-2">
        {result?.steps.map((step) => (
          <Step key={step.step} step={isStale(step) ? { ...step, detail: null } : step} />
        ))}
      </ol>
      {result && result.not_carried.length > 0 && (
        <NotCarriedList items={result.not_carried} accept={job.request.accept} />
      )}
    </div>
  );
}

function Outcome({ job: { request, result, error }, destination, isOvertaken }: CutoverReportProps): ReactNode {
  const pause = result?.pause_seconds == null ? "" : `Writes were paused for ${formatSeconds(result.pause_seconds)}. `;
  if (result && isOvertaken && (result.safe_to_switch || isCutOverUnsafely(result)))
    return (
      <Notice level="info" title="The move has gone on since this cutover.">
        {pause}The top of this page says which database takes writes now.
      </Notice>
    );
  const resume = result?.steps.find(({ step }) => step === "resume");
  if (result?.safe_to_switch && resume?.status === "blocked")
    return (
      <Notice level="warning" title="Cut over, but a PgBouncer was not resumed">
        {resume.detail}
      </Notice>
    );
  if (result?.safe_to_switch)
    return (
      <Notice level="ok" title="Safe to switch">
        {pause}
        {request.pgbouncer ? "Point any client that does not use PgBouncer" : "Point your application"} at the{" "}
        {destination} database. Tidemark watches the other one for writes until you finish.
      </Notice>
    );
  if (error) return <ProblemNotice level={error.code === "cancelled" ? "info" : "error"} problem={error} />;
  if (result && isCutOverUnsafely(result))
    return (
      <Notice level="warning" title="Cut over, but not safe to switch">
        The destination takes writes, but differs from the upstream as listed below.
      </Notice>
    );
  if (!result) return <Notice level="info" title="Waiting for the worker…" />;
  if (result.ready === null) return null;
  return result.ready ? (
    <Notice level="ok" title="Nothing stands in the way of a cutover. Nothing was changed." />
  ) : (
    <Notice level="warning" title="A cutover would be stopped. Nothing was changed." />
  );
}

function ReverseSource({ name, sources }: { name: string; sources: readonly string[] }): ReactNode {
  if (!sources.includes(name)) return <p className="wrap-anywhere">Its reverse source, {name}, has been deleted.</p>;
  return (
    <p className="wrap-anywhere">
      Its reverse source is{" "}
      <Link href={migrationPath(name)} prefetch={false} className="font-medium text-accent underline">
        {name}
      </Link>
      .
    </p>
  );
}

function Step({ step: { step, status, detail } }: { step: CutoverStep }): ReactNode {
  const { Icon, tone } = MARKS[status];
  return (
    <li aria-current={status === "running" && "step"} className="flex gap-2.5">
      <Icon role="img" aria-label={labelOf(status)} className={clsx("mt-0.5 size-4 shrink-0", tone)} />
      <div className="flex min-w-0 flex-wrap items-baseline gap-x-3 wrap-anywhere">
        <span className={clsx(status === "pending" || status === "skipped" ? "text-muted" : "font-medium")}>
          {TITLES[step]}
        </span>
        {detail && <span className="text-[13px] text-muted">{pageText(detail)}</span>}
      </div>
    </li>
  );
}

function NotCarriedList({ items, accept }: { items: readonly ListedNotCarried[]; accept: string[] }): ReactNode {
  return (
    <div className="space-y-2">
      <h3 className="font-medium">Not carried</h3>
      {items.map(({ code, message, sql, remedy, blocks }) => (
        <Notice key={message} level={blocks && !accept.includes(code) ? "error" : "warning"} title={message}>
          {blocks && code !== "no_way_back" && (
            <p>
              {accept.includes(code) ? "Accepted as" : "Blocks until it is mended, or accepted as"} “
              {blockerTitle(code)}”.
            </p>
          )}
          {sql && (
            <div className="max-h-48 overflow-y-auto">
              <Copyable text={sql} />
            </div>
          )}
          {remedy && <p>{remedy.text}</p>}
          {remedy?.command && (
            <div className="max-h-48 overflow-y-auto">
              <Copyable text={remedy.command} />
            </div>
          )}
        </Notice>
      ))}
    </div>
  );
}
