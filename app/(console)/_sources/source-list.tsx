"use client";

import clsx from "clsx";
import { Waves } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import { DASHBOARD } from "@/app/_client/api";
import { sourcePath, STATUS_POLL_MS, useLive } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { StatusBadge } from "@/app/_ui/badge";
import { buttonClass } from "@/app/_ui/button";
import { formatCompact } from "@/app/_ui/format";
import { CARD_CLASS } from "@/app/_ui/section";
import { Sparkline } from "@/app/_ui/sparkline";
import { Loaded, StaleBanner } from "@/app/_ui/states";
import type { SourceSummary, Trend, TrendsView } from "@/lib/domain/views/dashboard-view";
import { LagFigure, RetainedWalFigure, Route, SnapshotFigure } from "./figures";
import { findingsOf, verdictOf } from "./health";
import { Leftovers } from "./leftovers";
import { useLastRemoval } from "./removal";
import { RemovalNotice } from "./removal-notice";
import { VerdictLine } from "./verdict-line";

const TRENDS_POLL_MS = 2500;

export function SourceList(): ReactNode {
  const query = useLive<SourceSummary[]>(`${DASHBOARD}/sources`, STATUS_POLL_MS);
  const trends = new Map(Object.entries(useLive<TrendsView>(`${DASHBOARD}/trends`, TRENDS_POLL_MS).data ?? {}));
  const removal = useLastRemoval();
  const removed = [removal?.answer.deleted].flat();
  return (
    <>
      <StaleBanner query={query} />
      {removal && !query.data?.some(({ name }) => removed.includes(name)) && <RemovalNotice removal={removal} />}
      <Leftovers />
      <Loaded query={query} loading="Loading sources…">
        {(sources) =>
          sources.length === 0 ? (
            <NoSources />
          ) : (
            <ul className="space-y-3">
              {sources.map((source) => (
                <SourceCard key={source.id} source={source} trend={trends.get(source.name)} />
              ))}
            </ul>
          )
        }
      </Loaded>
    </>
  );
}

function SourceCard({ source, trend }: { source: SourceSummary; trend: Trend | undefined }): ReactNode {
  const [worst, ...others] = findingsOf(source);
  return (
    <li className={clsx(CARD_CLASS, "relative hover:border-edge")}>
      <div className="grid items-center gap-4 p-4 lg:grid-cols-[2fr_5fr]">
        <div className="min-w-0 space-y-1">
          <div className="flex flex-wrap items-center gap-x-2.5">
            <h2 className="text-base font-semibold wrap-anywhere">
              <Link href={sourcePath(source.name)} className="after:absolute after:inset-0 after:z-10">
                {source.name}
              </Link>
            </h2>
            <StatusBadge status={source.status} />
          </div>
          <Route source={source} />
        </div>
        <dl className="grid grid-cols-2 gap-x-6 gap-y-4 sm:grid-cols-3 xl:grid-cols-5">
          <LagFigure source={source} />
          <Trends name={source.name} trend={trend} />
          <SnapshotFigure source={source} />
          <RetainedWalFigure source={source} />
        </dl>
      </div>
      <p className="flex flex-wrap gap-x-2 border-t px-4 py-2.5 text-[13px] leading-5">
        <VerdictLine verdict={verdictOf(source)} />
        {worst && (
          <span className="wrap-anywhere">
            {worst.problem.message}
            {others.length > 0 && <span className="text-muted"> And {others.length} more.</span>}
          </span>
        )}
      </p>
    </li>
  );
}

const NO_TREND: Trend = { lag_seconds: [], changes_per_second: [] };

function Trends({ name, trend = NO_TREND }: { name: string; trend: Trend | undefined }): ReactNode {
  const rate = trend.changes_per_second.at(-1) ?? null;
  return (
    <>
      <div className="min-w-0">
        <dt className="text-xs font-medium text-muted">Recent lag</dt>
        <dd className="mt-2.5">
          <Sparkline label={`Lag of ${name} over the last five minutes`} values={trend.lag_seconds} topMin={5} />
        </dd>
      </div>
      <div className="min-w-0 max-sm:hidden">
        <dt className="text-xs font-medium text-muted tabular-nums">
          Changes{rate !== null && `, ${formatCompact(rate)}/s`}
        </dt>
        <dd className="mt-2.5">
          <Sparkline
            label={`Changes of ${name} over the last five minutes`}
            values={trend.changes_per_second}
            topMin={10}
          />
        </dd>
      </div>
    </>
  );
}

function NoSources(): ReactNode {
  return (
    <div className={clsx(CARD_CLASS, "flex flex-col items-center gap-2 px-4 py-16 text-center")}>
      <Waves aria-hidden className="size-8 text-accent" />
      <h2 className="text-base font-semibold">No sources yet</h2>
      <p className="mb-3 max-w-sm text-muted">
        A source copies tables from one PostgreSQL database to another, and then keeps them current. You need a
        connection string for each side.
      </p>
      <AdminOnly>
        <Link href="/new" className={buttonClass("secondary")}>
          Create the first source
        </Link>
      </AdminOnly>
    </div>
  );
}
