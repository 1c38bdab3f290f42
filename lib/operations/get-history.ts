import { z } from "zod";
import type { HistoryPoint, HistoryView } from "../domain/view";
import { withPosition } from "../store/exports";
import {
  HISTORY_SECONDS_MAX,
  readExportSamples,
  readSourceSamples,
  readStoreSecond,
  stepSecondsAtAge,
} from "../store/samples";
import type { Store } from "../store/store";
import { findSource } from "./support/find-source";
import { parseBody } from "./support/parse-body";

const SAMPLES_MAX = 600;
const TABLES_MAX = 50;

/** Each divides the next, and the store's own steps are among them, so that thinned samples stay evenly spaced. */
const STEPS_SECONDS = [1, 2, 10, 30, 60, 300, 600, 1200];

/** A report that comes this much late is not a gap. */
const LATE_SECONDS = 2;

const tableName = z.string().regex(/^[^\0]+$/, "Expected a table's name");

const requestSchema = z.strictObject({
  seconds: z.coerce.number().int().min(1).max(HISTORY_SECONDS_MAX).default(300),
  until: z.iso.datetime({ offset: true }).optional(),
  tables: z.preprocess((given) => [given].flat(), z.array(tableName).max(TABLES_MAX)).default([]),
});

export async function getHistory(store: Store, name: string, query?: unknown): Promise<HistoryView> {
  const request = parseBody(requestSchema, query);
  return store.read(async (db) => {
    const source = await findSource(db, name);
    const now = await readStoreSecond(db);
    const until = request.until ? Math.floor(Date.parse(request.until) / 1000) : now;
    const from = until - request.seconds;
    const fitting = STEPS_SECONDS.find((step) => request.seconds <= step * SAMPLES_MAX) ?? HISTORY_SECONDS_MAX;
    const stepSeconds = Math.max(fitting, stepSecondsAtAge(now - until));
    const samples = (await readSourceSamples(db, source.id, { from, until, stepSeconds })).slice(-SAMPLES_MAX);

    const points: HistoryPoint[] = [];
    const bySecond = new Map<number, HistoryPoint>();
    for (const [at, { second, figures }] of samples.entries()) {
      const point = { at: timeOf(second), source: figures, exports: {} };
      points.push(point);
      if (second >= source.exportSamplesFrom) bySecond.set(second, point);
      const spacing = Math.max(stepSeconds, stepSecondsAtAge(now - second));
      const next = samples[at + 1]?.second ?? second;
      if (next - second > 1.5 * spacing + LATE_SECONDS)
        points.push({ at: timeOf(second + spacing), source: null, exports: {} });
    }
    for (const { second, table, figures } of await readExportSamples(db, source.id, request.tables, [
      ...bySecond.keys(),
    ])) {
      const point = bySecond.get(second);
      if (point?.source) point.exports[table] = withPosition(figures, point.source);
    }
    return { from: timeOf(from), until: timeOf(until), step_seconds: stepSeconds, points };
  });
}

function timeOf(second: number): string {
  return new Date(second * 1000).toISOString();
}
