/**
 * The source has a sample for each second in which its progress was reported. An export has one only when it changed,
 * and that one holds until the next. Thinning keeps the last sample of each step for both, so what holds for an export
 * at each remaining sample of the source is still what was stored then.
 */
import { and, eq, sql } from "drizzle-orm";
import { whyLagIsUnknown } from "../../domain/views/lag";
import type { HolderSample } from "../../domain/views/standby-view";
import { snapshotOf } from "../../domain/views/tally";
import type { ExportSample, SourceSample } from "../../domain/views/view";
import { samples, sources, type Relative, type StoredExport } from "../schema";
import type { Database } from "../store";
import type { ReportChanges } from "./report-changes";

export const HISTORY_SECONDS_MAX = 7 * 24 * 3600;
export const EXPORT_SAMPLES_PER_SOURCE_MAX = 250_000;

/** Oldest first. Each step is a multiple of the next, and younger samples are all kept. */
const TIERS = [
  { ageSeconds: 24 * 3600, stepSeconds: 600 },
  { ageSeconds: 2 * 3600, stepSeconds: 60 },
  { ageSeconds: 600, stepSeconds: 10 },
];

const SOURCE_ITSELF = "";

export interface Sampled<Figures> {
  second: number;
  figures: Figures;
}

export type SourceFigures = SourceSample & { holders?: HolderSample[] };
export type ExportFigures = Relative<ExportSample> | null;

export function stepSecondsAtAge(ageSeconds: number): number {
  return TIERS.find((tier) => ageSeconds > tier.ageSeconds)?.stepSeconds ?? 1;
}

export async function readStoreSecond(db: Database): Promise<number> {
  const { rows } = await db.execute<{ second: number }>(sql`SELECT floor(extract(epoch FROM now()))::float8 AS second`);
  return Number(rows[0]?.second);
}

/** Gives the number written. A later report of the same second replaces the earlier. */
export async function writeSamples(
  db: Database,
  sourceId: string,
  second: number,
  report: ReportChanges,
): Promise<number> {
  const byTable = new Map<string, SourceSample | ExportFigures>([[SOURCE_ITSELF, sampleOfSource(report)]]);
  for (const table of [...report.vacatedTables, ...report.changed.map(({ table }) => table)]) byTable.set(table, null);
  // A dropped table may share its name with the one that took its place.
  for (const entry of byTable.size > 1 ? report.exports.values() : [])
    if (byTable.has(entry.table) && (entry.status !== "dropped" || !byTable.get(entry.table)))
      byTable.set(entry.table, sampleOfExport(entry));
  await db.execute(sql`
    INSERT INTO ${samples} (source_id, second, table_name, figures)
    SELECT ${sourceId}, ${second}, * FROM unnest(
      ${sql.param([...byTable.keys()])}::text[],
      ${sql.param([...byTable.values()].map((figures) => figures && JSON.stringify(figures)))}::json[])
    ON CONFLICT (source_id, table_name, second) DO UPDATE SET figures = excluded.figures`);
  return byTable.size;
}

export function sampleOfSource({ progress: { upstream, ...figures }, tally, holders }: ReportChanges): SourceFigures {
  return {
    ...figures,
    holders,
    ...snapshotOf(tally),
    table_lag_seconds: tally.lag_seconds,
    lag_unknown: whyLagIsUnknown({ upstream }),
    retained_wal_bytes: upstream.retained_wal_bytes,
    replay_lag_bytes: upstream.replica?.replay_lag_bytes ?? null,
    replay_lag_seconds: upstream.replica?.replay_lag_seconds ?? null,
  };
}

function sampleOfExport(entry: StoredExport): ExportFigures {
  return {
    position: entry.position,
    messages_received: entry.messages_received,
    bytes_received: entry.bytes_received,
    updates_staged: entry.updates_staged,
    updates_committed: entry.updates_committed,
    snapshot_records_known: entry.snapshot_records_known,
    snapshot_records_staged: entry.snapshot_records_staged,
    snapshot_committed: entry.snapshot_committed,
  };
}

/** Thins by age, then discards the oldest samples of exports beyond their bound. The source's own stay few by age alone. */
export async function thinSamples(
  db: Database,
  sourceId: string,
  exportSamplesMax = EXPORT_SAMPLES_PER_SOURCE_MAX,
): Promise<void> {
  const now = await readStoreSecond(db);
  const expired = now - HISTORY_SECONDS_MAX;
  const step = sql`CASE ${sql.join(
    TIERS.map((tier) => sql`WHEN second < ${now - tier.ageSeconds} THEN ${tier.stepSeconds}::int`),
    sql` `,
  )} ELSE 1 END`;
  const withSuccessor = sql`
    SELECT ctid AS address, table_name, second, figures IS NULL AS vacated,
           lead(second) OVER (PARTITION BY table_name ORDER BY second) AS successor
    FROM ${samples} WHERE source_id = ${sourceId}`;

  await db.execute(sql`
    DELETE FROM ${samples} WHERE ctid = ANY (ARRAY(
      SELECT address FROM (${withSuccessor}) sample
      WHERE second / ${step} = successor / ${step}
         OR second < ${expired} AND (table_name = ${SOURCE_ITSELF} OR vacated OR successor <= ${expired})))`);

  const { rows } = await db.execute<{ second: string }>(sql`
    SELECT second FROM ${samples} WHERE source_id = ${sourceId} AND table_name <> ${SOURCE_ITSELF}
    ORDER BY second DESC OFFSET ${exportSamplesMax} LIMIT 1`);
  if (!rows[0]) return;
  // Each export keeps the one sample that still holds at the cut.
  const cut = Number(rows[0].second);
  await db.execute(sql`
    DELETE FROM ${samples} WHERE ctid = ANY (ARRAY(
      SELECT address FROM (${withSuccessor}) sample
      WHERE table_name <> ${SOURCE_ITSELF} AND second <= ${cut} AND (vacated OR successor <= ${cut})))`);
  await db
    .update(sources)
    .set({ exportSamplesFrom: cut })
    .where(and(eq(sources.id, sourceId), sql`${sources.exportSamplesFrom} < ${cut}`));
}

/** The last sample of each step after `from` and up to `until`, oldest first. */
export async function readSourceSamples(
  db: Database,
  sourceId: string,
  { from, until, stepSeconds }: { from: number; until: number; stepSeconds: number },
): Promise<Sampled<SourceFigures>[]> {
  const { rows } = await db.execute<{ second: number; figures: SourceFigures }>(sql`
    SELECT DISTINCT ON (step) second::float8, figures
    FROM (SELECT *, second / ${stepSeconds} AS step FROM ${samples}
          WHERE source_id = ${sourceId} AND table_name = ${SOURCE_ITSELF} AND second > ${from} AND second <= ${until}) s
    ORDER BY step, second DESC`);
  return rows;
}

/** What held for each table at each of the seconds, where it was an export. */
export async function readExportSamples(
  db: Database,
  sourceId: string,
  tables: readonly string[],
  seconds: readonly number[],
): Promise<(Sampled<Relative<ExportSample>> & { table: string })[]> {
  const { rows } = await db.execute<{ table: string; second: number; figures: Relative<ExportSample> }>(sql`
    SELECT asked.name AS "table", moment.second::float8, holding.figures
    FROM unnest(${sql.param(tables)}::text[]) asked (name), unnest(${sql.param(seconds)}::bigint[]) moment (second),
      LATERAL (SELECT figures FROM ${samples} s
               WHERE source_id = ${sourceId} AND table_name = asked.name AND s.second <= moment.second
               ORDER BY s.second DESC LIMIT 1) holding
    WHERE holding.figures IS NOT NULL`);
  return rows;
}
