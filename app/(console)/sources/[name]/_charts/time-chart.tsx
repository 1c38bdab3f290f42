"use client";

import type { ReactNode } from "react";
import { CartesianGrid, DefaultZIndexes, Line, LineChart, ReferenceLine, Tooltip, XAxis, YAxis } from "recharts";
import { formatBytes, formatMoment } from "@/app/_ui/format";
import { type Mark, MARK_LOOKS, MARK_WIDTH_FRACTION } from "./marks";
import { binaryTicks, timeTicks, type Values } from "./series";

export interface Series {
  label: string;
  color: string;
  /** Drawn wide and pale, so that it shows beneath the lines that follow it. */
  isReference?: boolean;
  /** One for each moment. */
  values: Values;
  /** What the readout adds to each value. */
  notes?: (string | null)[];
}

export interface Timeline {
  fromMs: number;
  untilMs: number;
  momentsMs: number[];
}

export interface Scale {
  format: (value: number) => string;
  /** `position` spans just the values; the others start at zero. */
  kind: "position" | "bytes" | "seconds" | "decimal";
  /** The axis reaches at least this far, so that a trifle does not look like a mountain. */
  topMin?: number;
}

interface TimeChartProps {
  title: string;
  timeline: Timeline;
  series: Series[];
  scale: Scale;
  marks?: Mark[];
  /** Sets the height. */
  className: string;
}

const AXIS = { tickLine: false, axisLine: false, tick: { fill: "var(--color-muted)", fontSize: 11 } };
const TIME_TICKS_MAX = 6;

function ticksOf(series: Series[], scale: Scale): number[] {
  const drawn = series.flatMap(({ values }) => values.filter((value) => value !== null));
  const greatest = Math.max(scale.topMin ?? 0, ...drawn);
  const least = scale.kind === "position" ? Math.min(greatest, ...drawn) : 0;
  return scale.kind === "position" || scale.kind === "bytes"
    ? binaryTicks(least, greatest)
    : ticksFromZero(greatest, scale);
}

/** Offsets are hexadecimal, so the distance between two lines of the grid is also given as a size. */
function describeStep(series: Series[], scale: Scale): string {
  const [first = 0, second = 0] = ticksOf(series, scale);
  return `${formatBytes(second - first)} between grid lines`;
}

export function TimeChart({ title, timeline, series, scale, marks = [], className }: TimeChartProps): ReactNode {
  const { fromMs, untilMs, momentsMs } = timeline;
  const ticks = ticksOf(series, scale);
  return (
    // An open readout stays where it was when the window narrows, and would widen the page.
    <div className={className} style={{ overflowX: "clip" }}>
      <LineChart
        responsive
        width="100%"
        height="100%"
        aria-label={title}
        data={momentsMs.map((atMs, index) => ({ atMs, index }))}
        margin={{ top: marks.length > 0 || scale.kind === "position" ? 16 : 8, right: 6, bottom: 0, left: 0 }}
      >
        <CartesianGrid vertical={false} stroke="var(--color-line)" />
        <XAxis
          {...AXIS}
          dataKey="atMs"
          type="number"
          height={22}
          minTickGap={20}
          allowDataOverflow
          domain={[fromMs, untilMs]}
          ticks={timeTicks(fromMs, untilMs, TIME_TICKS_MAX)}
          tickFormatter={(atMs: number) => formatTick(atMs, untilMs - fromMs)}
        />
        <YAxis
          {...AXIS}
          width={Math.max(54, 7.2 * scale.format(Math.max(...ticks)).length + 12)}
          ticks={ticks}
          domain={[Math.min(...ticks), Math.max(...ticks)]}
          tickFormatter={(value: number) => scale.format(value).replace(" ", "\u00a0")}
        />
        <Tooltip
          isAnimationActive={false}
          cursor={{ stroke: "var(--color-edge)" }}
          wrapperStyle={{ zIndex: 10 }}
          content={({ label }) => (
            <Readout
              marks={marks.filter(
                ({ atMs }) =>
                  Math.abs(atMs - Number(label)) <= Math.max(1000, (untilMs - fromMs) * MARK_WIDTH_FRACTION),
              )}
              atMs={Number(label)}
              index={momentsMs.lastIndexOf(Number(label))}
              series={series}
              scale={scale}
            />
          )}
        />
        {marks.map(({ atMs, kind }) => (
          <ReferenceLine
            key={`${kind} ${String(atMs)}`}
            name={MARK_LOOKS[kind].label}
            x={Math.min(untilMs, Math.max(fromMs, atMs))}
            stroke="var(--color-edge)"
            strokeDasharray="3 3"
            label={{
              value: MARK_LOOKS[kind].symbol,
              position: "top",
              offset: 2,
              fill: "var(--color-muted)",
              fontSize: 11,
            }}
          />
        ))}
        {series.map(({ label, color, isReference, values }, place) => (
          <Line
            key={label}
            name={label}
            zIndex={DefaultZIndexes.line + place}
            dataKey={({ index }: { index: number }) => values[index]}
            stroke={color}
            strokeWidth={isReference ? 6 : 1.75}
            strokeOpacity={isReference ? 0.55 : 1}
            strokeLinejoin="round"
            dot={false}
            activeDot={false}
            isAnimationActive={false}
          />
        ))}
      </LineChart>
    </div>
  );
}

function Readout({
  marks,
  atMs,
  index,
  series,
  scale,
}: {
  marks: Mark[];
  atMs: number;
  index: number;
  series: Series[];
  scale: Scale;
}): ReactNode {
  if (index < 0) return null;
  return (
    <div
      role="status"
      className="max-w-[min(22rem,60vw)] space-y-1 rounded-lg border bg-surface px-3 py-2 text-xs shadow-lg"
    >
      <p className="text-muted">{formatMoment(atMs)}</p>
      {series.map((line) => {
        const value = line.values[index] ?? null;
        return (
          <p key={line.label} className="flex items-center gap-2">
            <Swatch series={line} />
            <span className="truncate">{line.label}</span>
            <span className="ml-auto pl-2 font-medium whitespace-nowrap tabular-nums">
              <span className="mr-2 font-normal text-muted empty:hidden">{line.notes?.[index]}</span>
              {value === null ? "–" : scale.format(value)}
            </span>
          </p>
        );
      })}
      {marks.map(({ atMs, kind, text, count }) => (
        <p key={`${kind} ${String(atMs)}`} className="line-clamp-3 border-t pt-1 wrap-anywhere">
          {MARK_LOOKS[kind].symbol} {text}
          {count > 1 && <span className="text-muted"> And {count - 1} more.</span>}
        </p>
      ))}
    </div>
  );
}

export function Legend({ series, scale, marks = [] }: { series: Series[]; scale?: Scale; marks?: Mark[] }): ReactNode {
  return (
    <ul className="mt-2 flex flex-wrap gap-x-4 gap-y-1 text-xs text-muted">
      {series.map((line) => (
        <li key={line.label} className="flex items-center gap-1.5 wrap-anywhere">
          <Swatch series={line} />
          {line.label}
        </li>
      ))}
      {[...new Set(marks.map(({ kind }) => MARK_LOOKS[kind]))].map(({ label, symbol }) => (
        <li key={label}>
          <span aria-hidden>{symbol}</span> {label}
        </li>
      ))}
      {scale?.kind === "position" && <li className="ml-auto">{describeStep(series, scale)}</li>}
    </ul>
  );
}

function Swatch({ series: { color, isReference } }: { series: Series }): ReactNode {
  return (
    <span
      aria-hidden
      className="w-3 shrink-0 rounded-full"
      style={{ background: color, height: isReference ? 6 : 3 }}
    />
  );
}

/** Up to the next 1, 2, 4, 6 or 10 times a power of ten, in the unit that the labels use. */
function ticksFromZero(greatest: number, { kind }: Scale): number[] {
  const unit = kind === "seconds" ? ([86_400, 3600, 60].find((seconds) => greatest > seconds) ?? 1) : 1;
  const magnitude = unit * 10 ** Math.floor(Math.log10(greatest / unit));
  const top = magnitude * ([1, 2, 4, 6].find((factor) => factor * magnitude >= greatest) ?? 10);
  return [0, top / 2, top];
}

// Made once: a chart formats its ticks many times at each drawing, and making a formatter costs far more than using it.
const DAY_FORMAT = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const MINUTE_FORMAT = new Intl.DateTimeFormat("en", { timeStyle: "short", hourCycle: "h23" });
const SECOND_FORMAT = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

function formatTick(atMs: number, spanMs: number): string {
  if (spanMs > 72 * 3_600_000) return DAY_FORMAT.format(atMs);
  return (spanMs > 180_000 ? MINUTE_FORMAT : SECOND_FORMAT).format(atMs);
}
