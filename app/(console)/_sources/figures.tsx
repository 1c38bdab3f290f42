import { ArrowRight } from "lucide-react";
import type { ReactNode } from "react";
import { countOf, formatBytes, formatCompact, formatCount, formatSeconds } from "@/app/_ui/format";
import { Meter } from "@/app/_ui/meter";
import type { SourceSummary } from "@/lib/domain/views/dashboard-view";
import { measuredLagSeconds, whyLagIsUnknown, type LagUnknown } from "@/lib/domain/views/lag";
import type { Endpoint } from "@/lib/domain/views/endpoint";
import { copiedFraction, isLive, NO_OFFSET } from "./health";

const RETAINED_WAL_ALARM_FRACTION = 0.8;

interface FigureProps {
  label: string;
  value: ReactNode;
  meter?: ReactNode;
  children: ReactNode;
}

/** One term of a `<dl>`: a headline and the line that explains it. */
export function Figure({ label, value, meter, children }: FigureProps): ReactNode {
  return (
    <div className="min-w-0">
      <dt className="text-xs font-medium text-muted">{label}</dt>
      <dd className="mt-0.5 space-y-0.5 tabular-nums">
        <div className="flex min-h-7 items-center gap-3 text-lg font-semibold tracking-tight">
          {value}
          {meter && <div className="max-w-28 flex-1">{meter}</div>}
        </div>
        <div className="text-xs wrap-anywhere text-muted">{children}</div>
      </dd>
    </div>
  );
}

export const UNKNOWN_LAG_CAUSES: Record<LagUnknown, string> = {
  upstream_silent: "The upstream does not answer",
  standby_cut_off: "The standby is cut off",
  replay_paused: "Replay is paused",
};

export function LagFigure({ source }: { source: SourceSummary }): ReactNode {
  if (!isLive(source)) {
    return (
      <Figure label="Lag" value="–">
        Not streaming now
      </Figure>
    );
  }
  const { replica } = source.upstream;
  const unknown = whyLagIsUnknown(source);
  if (unknown)
    return (
      <Figure label="Lag" value={<span className="text-warn">Unknown</span>}>
        {UNKNOWN_LAG_CAUSES[unknown]}
      </Figure>
    );
  const lagSeconds = measuredLagSeconds(source);
  const tableLagSeconds = measuredLagSeconds(source, source.tables.lag_seconds);
  return tableLagSeconds >= lagSeconds + 1 ? (
    <Figure label="Lag" value={<span className="text-warn">{formatSeconds(tableLagSeconds)}</span>}>
      Of the slowest table
    </Figure>
  ) : (
    <Figure label="Lag" value={formatSeconds(lagSeconds)}>
      {formatBytes(source.lag_bytes + (replica?.replay_lag_bytes ?? 0))} behind
    </Figure>
  );
}

export function OffsetText({ offset, className }: { offset: string; className: string }): ReactNode {
  return <span className={`font-mono ${className}`}>{offset === NO_OFFSET ? "–" : offset}</span>;
}

export function SnapshotFigure({ source }: { source: SourceSummary }): ReactNode {
  const { snapshot_records_staged: staged, snapshot_records_known: known, snapshot_committed, total } = source.tables;
  if (source.offset_known === NO_OFFSET)
    return (
      <Figure label="Snapshot" value="–">
        Not started
      </Figure>
    );
  if (snapshot_committed)
    return (
      <Figure label="Snapshot" value="Complete">
        {countOf(total, "table")}, {staged > 0 ? countOf(staged, "row") : "no rows"} copied
      </Figure>
    );
  const fraction = copiedFraction(staged, known);
  return (
    <Figure
      label="Snapshot"
      value={`${formatCount(Math.floor(fraction * 100))}%`}
      meter={<Meter label={`Snapshot of ${source.name}`} fraction={fraction} />}
    >
      {formatCompact(staged)} of about {formatCompact(known)} rows
    </Figure>
  );
}

export function RetainedWalFigure({ source }: { source: SourceSummary }): ReactNode {
  const { retained_wal_bytes: bytes, retained_wal_bytes_max, wal_bytes_max } = source.upstream;
  const limits = [retained_wal_bytes_max, wal_bytes_max].filter((limit) => limit !== null);
  const bytesMax = limits.length > 0 ? Math.min(...limits) : null;
  if (bytes === null)
    return (
      <Figure label="Retained WAL" value="–">
        Not known
      </Figure>
    );
  const fraction = bytesMax === null ? null : bytes / Math.max(1, bytesMax);
  return (
    <Figure
      label="Retained WAL"
      value={formatBytes(bytes)}
      meter={
        fraction !== null && (
          <Meter
            label={`WAL retained for ${source.name}`}
            fraction={fraction}
            alarming={fraction >= RETAINED_WAL_ALARM_FRACTION}
          />
        )
      }
    >
      {bytesMax === null ? "No limit" : `Limit ${formatBytes(bytesMax)}`}
      {(!isLive(source) || source.upstream.is_silent) && "; as last measured"}
    </Figure>
  );
}

export function Route({ source }: { source: SourceSummary }): ReactNode {
  const { upstream, destination } = source.definition;
  return (
    <p className="flex flex-wrap items-center gap-x-1.5 text-[13px] wrap-anywhere text-muted">
      <span>{addressOf(upstream)}</span>
      <ArrowRight role="img" aria-label="to" className="size-3.5" />
      <span>{addressOf(destination)}</span>
    </p>
  );
}

export function addressOf({ host, port, database }: Endpoint): string {
  return `${host.includes(":") ? `[${host}]` : host}:${String(port)}/${database}`;
}
