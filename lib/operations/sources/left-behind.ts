import { countOf, formatCount } from "../../domain/format";
import type { Definition } from "../../domain/source/definition";
import { tableExcluder } from "../../domain/source/exclusion";
import { hasRules } from "../../domain/source/rules";
import { chooseTables } from "../../domain/source/selection";
import type { LeftBehind } from "../../domain/views/dashboard-view";
import type { TableSummary } from "../../schema/read/types";
import { summarizeContents } from "../../upstream/cutover/contents";
import { listNotCarried } from "../../upstream/cutover/not-carried";
import type { UpstreamTables } from "../tables/upstream-tables";
import { listOf, namesOf } from "../wording";
import type { Server } from "./connections/request-connections";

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
  upstream: Server,
  catalog: UpstreamTables,
  chosen: readonly TableSummary[],
  definition: Definition,
): Promise<LeftBehind[]> {
  const covered = new Set(chosen.map(({ sqlName }) => sqlName));
  const others = catalog.all.filter(
    (table) => !table.partitioned && ![table, ...table.ancestors].some(({ sqlName }) => covered.has(sqlName)),
  );
  const { publication } = definition;
  const unlogged = others.filter((table) => table.unlogged && publication === null);
  const copied = chooseTables(unlogged, definition, {}).map(({ table }) => table);
  const isExcluded = tableExcluder(definition.exclude);
  const mayCutOver = !hasRules(definition);
  const tables = {
    Excluded: others.filter(isExcluded),
    "Not chosen": others.filter((table) => !copied.includes(table) && !isExcluded(table)),
    "Updates and deletes of tables with no replica identity": chosen.filter(({ identity }) => identity === "none"),
  };
  const objects = await upstream.connection.rows<{ noun: string; names: string[] }>(OBJECTS_SQL, [
    chosen.map(({ oid }) => oid),
  ]);
  const notCarried = await listNotCarried(upstream.connection, publication ? [publication] : []);
  const { largeObjects, extensionTables } = await summarizeContents(upstream.connection);
  const contents = [
    copied.length > 0 && `Unlogged${mayCutOver ? ", and so copied in the pause" : ""}: ${namesOf(copied)}.`,
    largeObjects > 0 && `Large objects: ${formatCount(largeObjects)}.`,
    extensionTables.length > 0 && `Your rows in tables of extensions: ${listOf(extensionTables)}.`,
  ];
  const never = (message: string): LeftBehind => ({ until: "never", message });
  const atCutover = (message: string): LeftBehind => ({ until: mayCutOver ? "cutover" : "never", message });
  return [
    ...Object.entries(tables).flatMap(([why, some]) => (some.length > 0 ? never(`${why}: ${namesOf(some)}.`) : [])),
    ...notCarried.map(({ message }) => never(message)),
    ...objects.map(({ noun, names }) => atCutover(`${countOf(names.length, noun)}: ${listOf(names)}.`)),
    ...contents.flatMap((message) => (message ? atCutover(message) : [])),
    atCutover("Grants, comments, the database's settings, and the functions and types that no chosen table uses."),
  ];
}
