import * as z from "zod";
import type { HorizonHistoryView } from "../../domain/views/standby-view";
import type { HistoryMark, HistoryPoint, HistoryView } from "../../domain/views/view";
import {
  HISTORY_SECONDS_MAX,
  readExportSamples,
  readSourceSamples,
  readStoreSecond,
  stepSecondsAtAge,
  type Sampled,
  type SourceFigures,
} from "../../store/reports/samples";
import { readEventsWithCodes } from "../../store/sources/dashboard";
import { withPosition } from "../../store/sources/exports";
import type { Database, Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { findSource } from "../sources/find-source";

const SAMPLES_MAX = 600;
const TABLES_MAX = 50;

/** Each divides the next, and the store's own steps are among them, so that thinned samples stay evenly spaced. */
const STEPS_SECONDS = [1, 2, 10, 30, 60, 300, 600, 1200];

/** A report that comes this much late is not a gap. */
const LATE_SECONDS = 2;

const tableName = z.string().regex(/^[^\0]+$/, "Expected a table's name");

export const requestSchema = z.strictObject({
  seconds: z.coerce.number().int().min(1).max(HISTORY_SECONDS_MAX).default(300),
  until: z.iso.datetime({ offset: true }).optional(),
  tables: z.preprocess((given) => [given].flat(), z.array(tableName).max(TABLES_MAX)).default([]),
});

type Span = Omit<HistoryView, "points" | "marks">;

const MARKS_MAX = 200;

/** By an event's code. */
const MARK_KINDS: Record<string, HistoryMark["kind"]> = {
  worker_restarted: "restart",
  reconnected: "restart",
  table_refreshed: "refresh",
  schema_changed: "schema_change",
  schema_followed: "schema_change",
  table_dropped: "schema_change",
};

async function readMarks(
  db: Database,
  sourceId: string,
  span: Span,
  tables: readonly string[],
): Promise<HistoryMark[]> {
  const [from, until] = [new Date(span.from), new Date(Date.parse(span.until) + 999)];
  const marks = (await readEventsWithCodes(db, sourceId, Object.keys(MARK_KINDS), { from, until })).flatMap(
    ({ at, event: { code, table = null, message } }) => {
      const kind = MARK_KINDS[code];
      return kind ? { at: at.toISOString(), kind, table, message } : [];
    },
  );
  const isAsked = ({ table }: HistoryMark): number => Number(table === null || tables.includes(table));
  const kept = new Set(marks.toSorted((a, b) => isAsked(a) - isAsked(b)).slice(-MARKS_MAX));
  return marks.filter((mark) => kept.has(mark));
}

/** The source's samples, with a null between two that are too far apart. */
async function readSamples(
  db: Database,
  sourceId: string,
  request: { seconds: number; until?: string },
): Promise<{ span: Span; samples: Sampled<SourceFigures | null>[] }> {
  const now = await readStoreSecond(db);
  const until = request.until ? Math.floor(Date.parse(request.until) / 1000) : now;
  const from = until - request.seconds;
  const fitting = STEPS_SECONDS.find((step) => request.seconds <= step * SAMPLES_MAX) ?? HISTORY_SECONDS_MAX;
  const stepSeconds = Math.max(fitting, stepSecondsAtAge(now - until));
  const stored = (await readSourceSamples(db, sourceId, { from, until, stepSeconds })).slice(-SAMPLES_MAX);
  return {
    span: { from: timeOf(from), until: timeOf(until), step_seconds: stepSeconds },
    samples: stored.flatMap((sample, at): Sampled<SourceFigures | null>[] => {
      const { second } = sample;
      const spacing = Math.max(stepSeconds, stepSecondsAtAge(now - second));
      const isBeforeGap = (stored[at + 1]?.second ?? second) - second > 1.5 * spacing + LATE_SECONDS;
      return isBeforeGap ? [sample, { second: second + spacing, figures: null }] : [sample];
    }),
  };
}

export async function getHistory(store: Store, name: string, query?: unknown): Promise<HistoryView> {
  const request = parseBody(requestSchema, query);
  return store.read(async (db) => {
    const source = await findSource(db, name);
    const { span, samples } = await readSamples(db, source.id, request);
    const bySecond = new Map<number, HistoryPoint>();
    const points = samples.map(({ second, figures }): HistoryPoint => {
      if (!figures) return { at: timeOf(second), source: null, exports: {} };
      const { holders: _holders, ...own } = figures;
      const point = { at: timeOf(second), source: own, exports: {} };
      if (second >= source.exportSamplesFrom) bySecond.set(second, point);
      return point;
    });
    for (const { second, table, figures } of await readExportSamples(db, source.id, request.tables, [
      ...bySecond.keys(),
    ])) {
      const point = bySecond.get(second);
      if (point?.source) point.exports[table] = withPosition(figures, point.source);
    }
    return { ...span, points, marks: await readMarks(db, source.id, span, request.tables) };
  });
}

export async function getHorizonHistory(store: Store, name: string, query?: unknown): Promise<HorizonHistoryView> {
  const request = parseBody(requestSchema.omit({ tables: true }), query);
  const { span, samples } = await store.read(async (db) => readSamples(db, (await findSource(db, name)).id, request));
  return {
    ...span,
    points: samples.map(({ second, figures }) => ({ at: timeOf(second), holders: figures?.holders ?? null })),
  };
}

function timeOf(second: number): string {
  return new Date(second * 1000).toISOString();
}
