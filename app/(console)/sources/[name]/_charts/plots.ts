import { formatBytes, formatCompact, formatSeconds } from "@/app/_ui/format";
import { formatLsn } from "@/lib/domain/lsn";
import type { ExportSample, HistoryPoint, SourceSample } from "@/lib/domain/views/view";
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
  valueOf: (sample: ExportSample, source: SourceSample) => number | null,
  noteOf?: (sample: ExportSample) => string | null,
): Series[] {
  const lineOf = (
    sampleOf: (point: HistoryPoint) => ExportSample | null | undefined,
  ): Pick<Series, "values" | "notes"> => {
    const samples = points.map(sampleOf);
    return {
      values: points.map(({ source }, at) => (source && samples[at] ? valueOf(samples[at], source) : null)),
      notes: noteOf && samples.map((sample) => (sample ? noteOf(sample) : null)),
    };
  };
  return [
    ...tables.map((table, index) => ({
      label: table,
      color: `var(--series-${String(index)})`,
      ...lineOf(({ exports }) => exports[table]),
    })),
    { label: "Source", color: ACCENT, ...lineOf(({ source }) => source) },
  ];
}

/** With a standby's own. A table that has no copy yet has no offset to be behind from. */
function lagIn(unit: "seconds" | "bytes"): (sample: ExportSample, source: SourceSample) => number | null {
  return (sample, source) =>
    source.lag_unknown || positionOf(sample.offset_committed) === null
      ? null
      : sample[`lag_${unit}`] + (source[`replay_lag_${unit}`] ?? 0);
}

function describeBehind({ lag_bytes, offset_committed }: ExportSample): string | null {
  return lag_bytes > 0 && positionOf(offset_committed) !== null ? `${formatBytes(lag_bytes)} behind` : null;
}

export const plotPositions: Plotter = (points, tables) => ({
  series: [
    { ...REFERENCE, label: "Known upstream", values: points.map(({ source }) => positionOf(source?.offset_known)) },
    ...exportSeries(points, tables, (sample) => positionOf(sample.offset_committed), describeBehind),
  ],
  scale: { kind: "position", format: (position) => formatLsn(BigInt(Math.round(position))) },
});

export const plotLagBytes: Plotter = (points, tables) => ({
  series: exportSeries(points, tables, lagIn("bytes")),
  scale: LAG_BYTES,
});

export const plotLagSeconds: Plotter = (points, tables) => ({
  series: exportSeries(points, tables, lagIn("seconds")),
  scale: LAG_SECONDS,
});

function legSeries(points: HistoryPoint[], unit: "seconds" | "bytes"): Series[] {
  const answered = points.map(({ source }) => (source?.lag_unknown === "upstream_silent" ? null : source));
  return [
    {
      label: "Primary to standby",
      color: "var(--series-1)",
      values: answered.map((source) => source?.[`replay_lag_${unit}`] ?? null),
    },
    {
      label: "Standby to destination",
      color: ACCENT,
      values: answered.map((source) => source?.[`lag_${unit}`] ?? null),
    },
  ];
}

export const plotLegSeconds: Plotter = (points) => ({ series: legSeries(points, "seconds"), scale: LAG_SECONDS });
export const plotLegBytes: Plotter = (points) => ({ series: legSeries(points, "bytes"), scale: LAG_BYTES });

const PER_SECOND: Scale = { kind: "decimal", format: (rate) => `${formatCompact(rate)}/s`, topMin: 10 };

const plotChanges: Plotter = (points) => ({
  series: [
    { ...REFERENCE, label: "Changes received", values: ratesOf(points, (sample) => sample.updates_staged) },
    { color: ACCENT, label: "Changes committed", values: ratesOf(points, (sample) => sample.updates_committed) },
  ],
  scale: PER_SECOND,
});

const plotBytes: Plotter = (points) => ({
  series: [{ color: ACCENT, label: "Bytes received", values: ratesOf(points, (sample) => sample.bytes_received) }],
  scale: { kind: "bytes", format: (rate) => `${formatBytes(rate)}/s`, topMin: 1024 },
});

const plotCopy: Plotter = (points) => ({
  series: [
    { color: ACCENT, label: "Rows copied", values: ratesOf(points, (sample) => sample.snapshot_records_staged) },
  ],
  scale: PER_SECOND,
});

/** Makes a plotter of the source's counters draw those of the first table instead. */
function ofTable(plot: Plotter): Plotter {
  return (points, tables) =>
    plot(
      points.map((point) => {
        const sample = point.exports[tables[0] ?? ""];
        return { ...point, source: point.source && sample ? { ...point.source, ...sample } : null };
      }),
      tables,
    );
}

export const THROUGHPUT_PLOTS = { changes: plotChanges, bytes: plotBytes, copy: plotCopy };
export const TABLE_THROUGHPUT_PLOTS = {
  changes: ofTable(plotChanges),
  bytes: ofTable(plotBytes),
  copy: ofTable(plotCopy),
};
