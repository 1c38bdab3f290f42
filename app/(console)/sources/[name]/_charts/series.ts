/** From a source's history to what the charts draw. A null value breaks a line. */
import { parseLsn } from "@/lib/domain/lsn";
import type { ExportView, HistoryPoint, SourceSample } from "@/lib/domain/views/view";

export type Values = (number | null)[];

/** Offsets of different generations do not compare, so no line joins them. */
export function breakAtGenerations(points: readonly HistoryPoint[]): HistoryPoint[] {
  return points.flatMap((point, index) => {
    const previous = points[index - 1]?.source;
    const isNew = previous && point.source && previous.generation !== point.source.generation;
    return isNew ? [{ at: point.at, source: null, exports: {} }, point] : [point];
  });
}

/** `0/0` stands for no offset, and would flatten every other line. */
export function positionOf(offset: string | undefined): number | null {
  const position = offset === undefined ? 0 : Number(parseLsn(offset));
  return position === 0 ? null : position;
}

/** Reports are not evenly spaced within their seconds, so the rise from one to the next alone is mostly noise. */
const RATE_STEPS = 5;

/** The rise of a counter each second. There is none across a gap, or where the counter fell because it began anew. */
export function ratesOf(points: readonly HistoryPoint[], counter: (sample: SourceSample) => number): Values {
  let run: { atMs: number; total: number }[] = [];
  return points.map(({ at, source }) => {
    const latest = source && { atMs: Date.parse(at), total: counter(source) };
    if (!latest || latest.total < (run.at(-1)?.total ?? 0)) run = [];
    if (!latest) return null;
    run = [...run.slice(-RATE_STEPS), latest];
    const [first = latest] = run;
    return latest.atMs > first.atMs ? (1000 * (latest.total - first.total)) / (latest.atMs - first.atMs) : null;
  });
}

/** Multiples of a power of two that span the values: they are round both as LSNs and as sizes. */
export function binaryTicks(least: number, greatest: number): number[] {
  const step = 2 ** Math.ceil(Math.log2(Math.max(4, greatest - least) / 4));
  const first = Math.floor(least / step);
  const count = Math.max(1, Math.ceil(greatest / step) - first) + 1;
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

const TIME_STEPS_SECONDS = [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 172_800];

/** Round local times. They stay with their moments as the chart moves, so that their labels hold still. */
export function timeTicks(fromMs: number, untilMs: number, countMax: number): number[] {
  const stepMs = 1000 * (TIME_STEPS_SECONDS.find((step) => step * 1000 * countMax >= untilMs - fromMs) ?? 345_600);
  const zoneMs = new Date(untilMs).getTimezoneOffset() * 60_000;
  const first = Math.ceil((fromMs - zoneMs) / stepMs) * stepMs + zoneMs;
  return Array.from({ length: Math.floor((untilMs - first) / stepMs) + 1 }, (_, index) => first + index * stepMs);
}

/**
 * The tables to draw until the user picks some. One that falls behind takes the place of one that streams, and stays
 * after it has caught up. A table keeps its place, and so its colour.
 */
export function pickDrawnTables(
  drawn: readonly string[],
  exports: readonly Pick<ExportView, "table" | "status">[],
  countMax: number,
): string[] {
  const urgency = new Map(exports.map(({ table, status }) => [table, URGENCY[status]]));
  const urgencyOf = (table: string): number => urgency.get(table) ?? 0;
  const picked = drawn.filter((table) => urgency.has(table));
  const candidates = [...urgency.keys()]
    .filter((table) => !picked.includes(table))
    .sort((a, b) => urgencyOf(b) - urgencyOf(a));
  for (const table of candidates.slice(0, countMax)) {
    const leastUrgency = Math.min(...picked.map(urgencyOf));
    if (picked.length < countMax) picked.push(table);
    else if (urgencyOf(table) > leastUrgency)
      picked[picked.findLastIndex((other) => urgencyOf(other) === leastUrgency)] = table;
  }
  return picked;
}

const URGENCY: Record<ExportView["status"], number> = {
  held: 2,
  failed: 2,
  snapshotting: 1,
  catching_up: 1,
  pending: 0,
  streaming: 0,
  dropped: -1,
};
