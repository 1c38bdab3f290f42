import type { TableSummary } from "../../catalog/types";
import type { LeftBehind } from "../../domain/dashboard-view";
import { countOf } from "../../domain/format";
import { listNotCarried } from "../../upstream/not-carried";
import type { Server } from "../support/servers";
import type { UpstreamTables } from "../support/upstream-tables";
import { listOf, namesOf } from "../support/wording";

const OBJECTS_SQL = `
  WITH own AS (
    SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'tidemark')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')))
  SELECT noun, array_agg(name ORDER BY name) AS names FROM (
    SELECT 'foreign key', quote_ident(conname) FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY ($1)
    UNION ALL SELECT 'trigger', quote_ident(tgname) FROM pg_trigger WHERE NOT tgisinternal AND tgrelid = ANY ($1)
    UNION ALL SELECT 'rule', quote_ident(rulename) FROM pg_rewrite WHERE ev_class = ANY ($1)
    UNION ALL SELECT 'row security rule', quote_ident(polname) FROM pg_policy WHERE polrelid = ANY ($1)
    UNION ALL SELECT CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' ELSE 'foreign table' END,
      oid::regclass::text FROM own WHERE relkind IN ('v', 'm', 'f')
  ) found (noun, name) GROUP BY noun ORDER BY noun`;

/** What the upstream has, and the destination will lack while `chosen` are replicated. */
export async function listLeftBehind(
  { upstream, destination }: Record<"upstream" | "destination", Server>,
  catalog: UpstreamTables,
  chosen: readonly TableSummary[],
  publication: string | null,
): Promise<LeftBehind[]> {
  const covered = new Set(chosen.map(({ sqlName }) => sqlName));
  const others = catalog.all.filter(
    (table) => !table.partitioned && ![table, ...table.ancestors].some(({ sqlName }) => covered.has(sqlName)),
  );
  const tables = {
    "Not chosen": others.filter(({ unlogged }) => !unlogged),
    "Unlogged, and so not replicated": others.filter(({ unlogged }) => unlogged),
    "Updates and deletes of tables with no replica identity": chosen.filter(({ identity }) => identity === "none"),
  };
  const objects = await upstream.connection.rows<{ noun: string; names: string[] }>(OBJECTS_SQL, [
    chosen.map(({ oid }) => oid),
  ]);
  const notCarried = await listNotCarried(
    upstream.connection,
    destination.endpoint.database,
    publication ? [publication] : [],
  );
  const never = (message: string): LeftBehind => ({ until: "never", message });
  const atCutover = (message: string): LeftBehind => ({ until: "cutover", message });
  return [
    ...Object.entries(tables).flatMap(([why, some]) => (some.length > 0 ? never(`${why}: ${namesOf(some)}.`) : [])),
    ...notCarried.map(({ message }) => never(message)),
    ...objects.map(({ noun, names }) => atCutover(`${countOf(names.length, noun)}: ${listOf(names)}.`)),
    atCutover("Grants, comments, and the functions and types that no chosen table uses."),
  ];
}
