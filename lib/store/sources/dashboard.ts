/**
 * What the pages poll. Documents are searched as text, since PostgreSQL's JSON operators refuse some strings that a
 * message or a key may hold.
 */
import { and, between, eq, gt, sql } from "drizzle-orm";
import type { SourceEvent } from "../../domain/source/report";
import { verifications } from "../jobs/verify-cutover-schema";
import type { SourceFigures } from "../reports/samples";
import { events, samples, sourceExports, sources, type StoredExport } from "../schema";
import type { Database } from "../store";

export interface ExportsVersion {
  /** Changes when an export comes or goes, or is verified. */
  digest: string;
  /** A source's writers take turns, so a later write has a higher one. */
  revision: number;
}

export async function readExportsVersion(db: Database, sourceId: string): Promise<ExportsVersion> {
  const [version] = await db
    .select({
      digest: sql<string>`concat(sum(hashtextextended(${sourceExports.id}, 0)), ' ',
        (SELECT max(at) FROM ${verifications} v WHERE v.source_id = ${sourceId}))`,
      revision: sql<number>`coalesce(max(${sourceExports.revision}), 0)::float8`,
    })
    .from(sourceExports)
    .where(eq(sourceExports.sourceId, sourceId));
  return version ?? { digest: "", revision: 0 };
}

export async function readExportsAfter(db: Database, sourceId: string, revision: number): Promise<StoredExport[]> {
  const rows = await db
    .select({ state: sourceExports.state })
    .from(sourceExports)
    .where(and(eq(sourceExports.sourceId, sourceId), gt(sourceExports.revision, revision)));
  return rows.map(({ state }) => state);
}

export interface Comparison {
  table: string;
  at: Date;
  isEqual: boolean;
  isCompared: boolean;
  isAppendOnly: boolean;
}

/** The outcome of each table's last verification: of those named, of those that differed, or of all. */
export function readComparisons(
  db: Database,
  sourceId: string,
  only?: readonly string[] | "differing",
): Promise<Comparison[]> {
  const holds = (member: string): ReturnType<typeof sql<boolean>> =>
    sql<boolean>`strpos(${verifications.result}::text, ${member}) > 0`;
  return db
    .select({
      table: verifications.table,
      at: verifications.at,
      isEqual: holds('"equal":true'),
      isCompared: holds('"error":null'),
      isAppendOnly: holds('"append_only":true'),
    })
    .from(verifications)
    .where(
      and(
        eq(verifications.sourceId, sourceId),
        only === "differing" ? holds('"equal":false') : only && sql`${verifications.table} = ANY(${sql.param(only)})`,
      ),
    );
}

/** Oldest first. */
export function readEventsWithCodes(
  db: Database,
  sourceId: string,
  codes: readonly string[],
  span?: { from: Date; until: Date },
): Promise<{ at: Date; event: SourceEvent }[]> {
  const patterns = codes.map((code) => `%"code":"${code}"%`);
  return db
    .select({ at: events.at, event: events.event })
    .from(events)
    .where(
      and(
        eq(events.sourceId, sourceId),
        span && between(events.at, span.from, span.until),
        sql`${events.event}::text LIKE ANY (${sql.param(patterns)})`,
      ),
    )
    .orderBy(events.id);
}

/** For each source, the last sample of each step that ends at one of `seconds`, in their order. */
export async function readLastSamples(
  db: Database,
  seconds: readonly number[],
  stepSeconds: number,
): Promise<{ name: string; samples: ({ second: number; figures: SourceFigures } | null)[] }[]> {
  const { rows } = await db.execute<Awaited<ReturnType<typeof readLastSamples>>[number]>(sql`
    SELECT name, (
      SELECT json_agg(last ORDER BY step.second)
      FROM unnest(${sql.param(seconds)}::bigint[]) step (second)
      LEFT JOIN LATERAL (
        SELECT s.second, figures FROM ${samples} s
        WHERE source_id = source.id AND table_name = '' AND s.second <= step.second AND s.second > step.second - ${stepSeconds}
        ORDER BY s.second DESC LIMIT 1) last ON true) AS samples
    FROM ${sources} source`);
  return rows;
}
