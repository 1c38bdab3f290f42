/** Planner statistics that a table's own copy does not make. Autovacuum makes them late, and for a parent never. */
import type { NotCarried, UpstreamObject } from "../../../../domain/jobs/cutover";
import { messageOf } from "../../../../domain/problem";
import type { Connection } from "../../../../postgres/connection";
import { supports } from "../../../../postgres/features";
import { isRefusal } from "../../../../schema/ddl/ddl-observer";

const LACKING_SQL = `
  WITH analyzed AS MATERIALIZED (SELECT DISTINCT schemaname, tablename, inherited FROM pg_stats),
  extended AS MATERIALIZED (SELECT statistics_schemaname, statistics_name FROM pg_stats_ext)
  SELECT c.oid::regclass::text AS name FROM unnest($1::text[]) given JOIN pg_class c ON c.oid = to_regclass(given)
    JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'm') AND relispopulated AND (
    (nspname, relname, relhassubclass) NOT IN (TABLE analyzed) AND (relhassubclass OR pg_relation_size(c.oid) > 0)
    OR EXISTS (SELECT FROM pg_statistic_ext JOIN pg_namespace s ON s.oid = stxnamespace
               WHERE stxrelid = c.oid AND (s.nspname, stxname) NOT IN (TABLE extended)))
  ORDER BY 1`;

/** Analyzes the carried relations that lack statistics. That blocks neither reads nor writes. */
export async function analyzeLacking(
  destination: Connection,
  carried: readonly UpstreamObject[],
): Promise<NotCarried[]> {
  const relations = [...new Set(carried.flatMap(({ relation }) => relation ?? []))];
  const only = supports(destination.major, "analyzeOnly") ? "ONLY " : "";
  const failures: NotCarried[] = [];
  for (const { name } of await destination.rows<{ name: string }>(LACKING_SQL, [relations])) {
    const sql = `ANALYZE ${only}${name};`;
    // The functions that its expressions call may use names without a schema.
    await destination.execute(`SET LOCAL search_path TO DEFAULT; ${sql}`).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      failures.push({ code: "statistics", message: `${name} has no planner statistics: ${messageOf(error)}.`, sql });
    });
  }
  return failures;
}
