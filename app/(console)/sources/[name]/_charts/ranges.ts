import type { Timeline } from "./time-chart";

/** By their length in seconds. */
export const RANGES = { "300": "5 min", "3600": "1 h", "21600": "6 h", "86400": "1 d", "604800": "7 d" };
export type Range = keyof typeof RANGES;

/** A source that is younger than the range gets a shorter axis, but no shorter than this. */
const SPAN_MS_MIN = 30_000;

export function timelineOf(
  { from, until }: { from: string; until: string },
  points: readonly { at: string }[],
  createdAt: string,
): Timeline {
  const untilMs = Date.parse(until);
  const fromMs = Math.max(Date.parse(from), Math.min(Date.parse(createdAt), untilMs - SPAN_MS_MIN));
  return { fromMs, untilMs, momentsMs: points.map(({ at }) => Date.parse(at)) };
}
