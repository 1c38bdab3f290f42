/** The limits of alerts, and the trouble that has been seen. */
import { and, eq, sql } from "drizzle-orm";
import { DEFAULT_ALERT_LIMITS, type AlertLimits } from "../../domain/alerts";
import { chunksOf } from "../../domain/chunks";
import type { TableVerification } from "../../domain/jobs/verify";
import { verifications } from "../jobs/verify-cutover-schema";
import type { Database } from "../store";
import { alertLimits, alerts } from "./alert-schema";

export type AlertRow = typeof alerts.$inferSelect;

/** A statement binds at most 65,535 values. */
const ROWS_PER_STATEMENT_MAX = 5000;

/** Until the transaction ends, no other changes alerts, their limits or the set of webhooks. Gives the store's time. */
export async function lockAlerts(db: Database): Promise<Date> {
  const { rows } = await db.execute<{ ms: number }>(sql`
    SELECT extract(epoch FROM clock_timestamp())::float8 * 1000 AS ms
    FROM pg_advisory_xact_lock(hashtextextended('tidemark alerts', 0))`);
  return new Date(Number(rows[0]?.ms));
}

export async function readAlertLimits(db: Database): Promise<AlertLimits> {
  return { ...DEFAULT_ALERT_LIMITS, ...(await db.select().from(alertLimits))[0]?.limits };
}

export async function writeAlertLimits(db: Database, limits: AlertLimits): Promise<void> {
  await db.insert(alertLimits).values({ limits }).onConflictDoUpdate({ target: alertLimits.only, set: { limits } });
}

export function readAlerts(db: Database, only?: { fired: true }): Promise<AlertRow[]> {
  return db
    .select()
    .from(alerts)
    .where(only && eq(alerts.fired, true))
    .orderBy(alerts.source, alerts.kind, alerts.table);
}

/** Replaces one source's alerts of one kind. */
export async function replaceAlerts(
  db: Database,
  { sourceId, kind }: Pick<AlertRow, "sourceId" | "kind">,
  rows: readonly AlertRow[],
): Promise<void> {
  await db.delete(alerts).where(and(eq(alerts.sourceId, sourceId), eq(alerts.kind, kind)));
  for (const some of chunksOf(rows, ROWS_PER_STATEMENT_MAX)) await db.insert(alerts).values(some);
}

/** The tables whose last comparison found a difference or could not be made. */
export function readUnequalTables(db: Database): Promise<{ sourceId: string; result: TableVerification }[]> {
  return (
    db
      .select({ sourceId: verifications.sourceId, result: verifications.result })
      .from(verifications)
      // As text, since the JSON operators refuse a whole document over one key that was cut inside a character.
      .where(sql`strpos(${verifications.result}::text, '"equal":true') = 0`)
  );
}
