import { formatBytes, formatCompact, formatSeconds } from "@/app/_ui/format";
import { formatLsn } from "@/lib/domain/lsn";
import type { ExportSample, HistoryPoint } from "@/lib/domain/view";
import { positionOf, ratesOf } from "./series";
import type { Scale, Series } from "./time-chart";

export interface Plot {
  series: Series[];
  scale: Scale;
}

export type Plotter = (points: HistoryPoint[], tables: readonly string[]) => Plot;

/** As many as the style sheet has colours. */
export const DRAWN_TABLES_MAX = 8;

const REFERENCE = { color: "var(--color-edge)", isReference: true };
const ACCENT = "var(--color-accent)";
const LAG_BYTES: Scale = { kind: "bytes", format: formatBytes, topMin: 64 * 1024 };
const LAG_SECONDS: Scale = { kind: "seconds", format: formatSeconds, topMin: 1 };

/** The source's line comes last, and so covers the lines of the tables that are level with it. */
function exportSeries(
  points: HistoryPoint[],
  tables: readonly string[],
  valueOf: (sample: ExportSample) => number | null,
): Series[] {
  const valuesOf = (sampleOf: (point: HistoryPoint) => ExportSample | null | undefined): Series["values"] =>
    points.map(sampleOf).map((sample) => (sample ? valueOf(sample) : null));
  return [
    ...tables.map((table, index) => ({
      label: table,
      color: `var(--series-${String(index)})`,
      values: valuesOf(({ exports }) => exports[table]),
    })),
    { label: "Source", color: ACCENT, values: valuesOf(({ source }) => source) },
  ];
}

export const plotPositions: Plotter = (points, tables) => ({
  series: [
    { ...REFERENCE, label: "Known upstream", values: points.map(({ source }) => positionOf(source?.offset_known)) },
    ...exportSeries(points, tables, (sample) => positionOf(sample.offset_committed)),
  ],
  scale: { kind: "position", format: (position) => formatLsn(BigInt(Math.round(position))) },
});

export const plotLagBytes: Plotter = (points, tables) => ({
  series: exportSeries(points, tables, (sample) => sample.lag_bytes),
  scale: LAG_BYTES,
});

export const plotLagSeconds: Plotter = (points, tables) => ({
  series: exportSeries(points, tables, (sample) => sample.lag_seconds),
  scale: LAG_SECONDS,
});

function legSeries(points: HistoryPoint[], unit: "seconds" | "bytes"): Series[] {
  return [
    {
      label: "Primary to standby",
      color: "var(--series-1)",
      values: points.map(({ source }) => source?.[`replay_lag_${unit}`] ?? null),
    },
    {
      label: "Standby to destination",
      color: ACCENT,
      values: points.map(({ source }) => source?.[`lag_${unit}`] ?? null),
    },
  ];
}

export const plotLegSeconds: Plotter = (points) => ({ series: legSeries(points, "seconds"), scale: LAG_SECONDS });
export const plotLegBytes: Plotter = (points) => ({ series: legSeries(points, "bytes"), scale: LAG_BYTES });

const PER_SECOND: Scale = { kind: "decimal", format: (rate) => `${formatCompact(rate)}/s`, topMin: 10 };

export const plotChanges: Plotter = (points) => ({
  series: [
    { ...REFERENCE, label: "Changes received", values: ratesOf(points, (sample) => sample.updates_staged) },
    { color: ACCENT, label: "Changes committed", values: ratesOf(points, (sample) => sample.updates_committed) },
  ],
  scale: PER_SECOND,
});

export const plotBytes: Plotter = (points) => ({
  series: [{ color: ACCENT, label: "Bytes received", values: ratesOf(points, (sample) => sample.bytes_received) }],
  scale: { kind: "bytes", format: (rate) => `${formatBytes(rate)}/s`, topMin: 1024 },
});

export const plotCopy: Plotter = (points) => ({
  series: [
    { color: ACCENT, label: "Rows copied", values: ratesOf(points, (sample) => sample.snapshot_records_staged) },
  ],
  scale: PER_SECOND,
});
