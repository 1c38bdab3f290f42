import { and, eq, sql } from "drizzle-orm";
import type { ReportChanges } from "../reports/report-changes";
import { sourceExports, type Position, type StoredExport } from "../schema";
import type { Database } from "../store";

/** Fills in the position of an export, or of its sample, that follows the source. */
export function withPosition<Stored extends { position: Position | null }>(
  { position, ...figures }: Stored,
  source: Position,
): Omit<Stored, "position"> & Position {
  const { offset_committed, lag_bytes, lag_seconds } = position ?? source;
  return { ...figures, offset_committed, lag_bytes, lag_seconds };
}

export async function readExports(
  db: Database,
  sourceId: string,
  only?: { settled: boolean },
): Promise<StoredExport[]> {
  const rows = await db
    .select({ state: sourceExports.state })
    .from(sourceExports)
    .where(and(eq(sourceExports.sourceId, sourceId), only && eq(sourceExports.settled, only.settled)));
  return rows.map(({ state }) => state);
}

/** Of every source. */
export function readUnsettledExports(db: Database): Promise<{ sourceId: string; state: StoredExport }[]> {
  return db
    .select({ sourceId: sourceExports.sourceId, state: sourceExports.state })
    .from(sourceExports)
    .where(eq(sourceExports.settled, false));
}

/** By name. The states are searched as text, since PostgreSQL's JSON operators refuse some strings that they may hold. */
export async function readAppendOnlyTables(db: Database, sourceId: string): Promise<string[]> {
  const rows = await db
    .select({ state: sourceExports.state })
    .from(sourceExports)
    .where(
      and(eq(sourceExports.sourceId, sourceId), sql`strpos(${sourceExports.state}::text, '"append_only":true') > 0`),
    );
  return rows.flatMap(({ state }) => (state.status === "dropped" ? [] : state.table)).sort();
}

export async function writeExports(
  db: Database,
  sourceId: string,
  { changed, stillWaiting, removed }: Pick<ReportChanges, "changed" | "stillWaiting" | "removed">,
): Promise<void> {
  if (removed.length > 0)
    await db
      .delete(sourceExports)
      .where(
        and(
          eq(sourceExports.sourceId, sourceId),
          sql`${sourceExports.id} = ANY(${sql.param(removed.map(({ id }) => id))})`,
        ),
      );
  if (changed.length > 0)
    await db.execute(sql`
      INSERT INTO ${sourceExports} (source_id, id, settled, state)
      SELECT ${sourceId}, * FROM unnest(
        ${sql.param(changed.map(({ id }) => id))}::text[],
        ${sql.param(changed.map(isSettled))}::boolean[],
        ${sql.param(changed.map((state) => JSON.stringify(state)))}::json[])
      ON CONFLICT (source_id, id) DO UPDATE SET settled = excluded.settled, state = excluded.state,
        revision = CASE WHEN excluded.id = ANY(${sql.param(stillWaiting)}::text[]) THEN ${sourceExports.revision} ELSE excluded.revision END`);
}

function isSettled({ position, snapshot_committed, refreshing }: StoredExport): boolean {
  return position === null && snapshot_committed && !refreshing;
}
