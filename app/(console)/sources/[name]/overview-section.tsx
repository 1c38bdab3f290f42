import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { StatusBadge } from "@/app/_ui/badge";
import { countOf, formatBytes, formatMoment } from "@/app/_ui/format";
import { CARD_CLASS } from "@/app/_ui/section";
import type { UpstreamView, WorkerView } from "@/lib/domain/views/view";
import { Figure, LagFigure, OffsetText, RetainedWalFigure, SnapshotFigure } from "../../_sources/figures";
import { verdictOf } from "../../_sources/health";
import { VerdictLine } from "../../_sources/verdict-line";
import { ProblemsSection } from "./problems-section";

export function OverviewSection({ source }: { source: LiveSource }): ReactNode {
  const { worker, upstream } = source;
  return (
    <section aria-label="Overview" className={CARD_CLASS}>
      <div className="flex flex-col gap-3 border-b px-4 py-3">
        <VerdictLine large verdict={verdictOf(source)} />
        <ProblemsSection source={source} />
      </div>
      <dl className="grid grid-cols-2 gap-4 p-4 sm:gap-x-7 sm:grid-cols-3 xl:grid-cols-6">
        <LagFigure source={source} />
        <Figure label="Committed offset" value={<OffsetText offset={source.offset_committed} className="text-base" />}>
          {countOf(source.offset_regressions, "regression")}
        </Figure>
        <SnapshotFigure source={source} />
        <RetainedWalFigure source={source} />
        <Figure label="Upstream" value={upstream.is_physical_replica ? "Standby" : "Primary"}>
          {describeUpstream(upstream)}
        </Figure>
        <Figure
          label="Worker"
          value={
            <span className="flex tracking-normal">
              <StatusBadge status={worker.status} />
            </span>
          }
        >
          {describeWorker(worker)}
        </Figure>
      </dl>
    </section>
  );
}

function describeUpstream({ version, timeline }: UpstreamView): string {
  return version === null ? "Not reached yet" : `PostgreSQL ${version}, timeline\u00a0${String(timeline)}`;
}

function describeWorker({ status, restarts, rss_bytes, reported_at }: WorkerView): string {
  if (status === "ready" && rss_bytes !== null) return `${countOf(restarts, "restart")}, ${formatBytes(rss_bytes)} RSS`;
  return `${countOf(restarts, "restart")}; ${reported_at ? `last report ${formatMoment(reported_at)}` : "no report yet"}`;
}
