/** The moments that a chart points out: restarts, refreshes and schema changes. */
import type { HistoryMark } from "@/lib/domain/views/view";

export const MARK_LOOKS: Record<HistoryMark["kind"], { label: string; symbol: string }> = {
  restart: { label: "Restart", symbol: "■" },
  refresh: { label: "Refresh", symbol: "●" },
  schema_change: { label: "Schema change", symbol: "◆" },
};

export interface Mark {
  atMs: number;
  kind: HistoryMark["kind"];
  /** Of the first event that it stands for. */
  text: string;
  count: number;
}

/** The part of a chart's width within which two marks could not be told apart. */
export const MARK_WIDTH_FRACTION = 1 / 80;

/** Marks of one kind that would be drawn on top of each other become one. They come, and stay, oldest first. */
export function gatherMarks(events: readonly HistoryMark[], spanMs: number): Mark[] {
  const marks: Mark[] = [];
  for (const { at, kind, table, message } of events) {
    const atMs = Date.parse(at);
    const last = marks.findLast((mark) => mark.kind === kind);
    if (last && atMs - last.atMs < spanMs * MARK_WIDTH_FRACTION) last.count++;
    else marks.push({ atMs, kind, text: table === null ? message : `${table}: ${message}`, count: 1 });
  }
  return marks;
}
