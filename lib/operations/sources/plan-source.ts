import { definitionSchema } from "../../domain/source/definition";
import { destinationNameOf, rulesOf, type SourceRules } from "../../domain/source/rules";
import { chooseTables } from "../../domain/source/selection";
import type { PlanView } from "../../domain/views/dashboard-view";
import { quoteName } from "../../postgres/quote";
import { nameIn, readNaming } from "../../rules/naming";
import { planPrerequisites, type Step } from "../../schema/ddl/prerequisite-plan";
import { createTableSql, finishTableSql } from "../../schema/ddl/table-ddl";
import type { TableBody } from "../../schema/read/definition-types";
import { readTargets } from "../../schema/read/target";
import type { TableSummary } from "../../schema/read/types";
import { parseBody } from "../parse-body";
import { bindRules } from "../rules/bind-rules";
import { readProjection } from "../rules/projection";
import { canonicalSelection, UpstreamTables } from "../tables/upstream-tables";
import { RequestConnections, type Server } from "./connections/request-connections";
import { listLeftBehind } from "./left-behind";

const LARGEST_SHOWN = 5;
const DDL_TABLES_MAX = 100;

/** What creating a source would copy, create and leave out. It changes nothing. */
export function planSource(body: unknown): Promise<PlanView> {
  const definition = parseBody(definitionSchema, body);
  return RequestConnections.using(definition, async (servers) => {
    const [upstream, destination] = await Promise.all([servers.open("upstream"), servers.open("destination")]);
    const catalog = await UpstreamTables.read(upstream.connection, definition.publication);
    const tables = await canonicalSelection(upstream.connection, catalog, definition.tables);
    const chosen = chooseTables(catalog.candidates, { ...definition, tables }, {}).map(({ table }) => table);
    const rules = rulesOf({
      definition,
      boundRules: await bindRules(upstream.connection, catalog, definition.table_rules, []),
    });
    const targets = await readTargets(
      destination.connection,
      chosen.map((table) => destinationNameOf(rules, table)),
    );
    const missing = chosen.filter((_, at) => !targets[at]);
    const described = missing.slice(0, DDL_TABLES_MAX);
    return {
      table_count: chosen.length,
      new_table_count: missing.length,
      estimated_rows: chosen.reduce((sum, { estimatedRows }) => sum + estimatedRows, 0),
      estimated_bytes: chosen.reduce((sum, { estimatedBytes }) => sum + estimatedBytes, 0),
      largest: chosen
        .toSorted((a, b) => b.estimatedBytes - a.estimatedBytes)
        .slice(0, LARGEST_SHOWN)
        .map((table) => ({
          table: table.sqlName,
          estimated_rows: table.estimatedRows,
          estimated_bytes: table.estimatedBytes,
        })),
      ddl: await readDdl(upstream, destination, catalog, rules, described),
      ddl_table_count: described.length,
      left_behind: await listLeftBehind(upstream, catalog, chosen, definition),
    };
  });
}

/** The statements of a first copy, from the functions that the worker uses. What tables share stands once. */
async function readDdl(
  upstream: Server,
  { connection }: Server,
  catalog: UpstreamTables,
  rules: SourceRules,
  tables: readonly TableSummary[],
): Promise<string[]> {
  const naming = await readNaming(upstream.connection, rules);
  const tableSql = (table: TableBody): string[] => [
    ...createTableSql(table, connection.major),
    ...finishTableSql(table, connection.major),
    ...(table.partitionOf
      ? [`ALTER TABLE ${quoteName(table.partitionOf)} ATTACH PARTITION ${quoteName(table)} ${table.partitionOf.bound}`]
      : []),
  ];
  const stepSql = ({ prerequisite: { table, create }, update }: Step): string[] =>
    update ?? (table ? tableSql(table) : create);
  const columnsOf = new Map(catalog.publication?.tables.map(({ oid, columns }) => [oid, columns]));
  const statements: string[] = [];
  const links: string[] = [];
  const names = new Set(tables.map((table) => quoteName(nameIn(naming, table))));
  for (const { oid } of tables) {
    const { destination: table } = await readProjection(upstream.connection, rules, naming, {
      oid,
      published: columnsOf.get(oid),
    });
    const steps = await planPrerequisites(connection, table.prerequisites);
    const [early, late] = [false, true].map((isLate) =>
      steps.filter(({ prerequisite }) => prerequisite.late === isLate).flatMap(stepSql),
    );
    statements.push(...(early ?? []), ...createTableSql(table, connection.major), ...(late ?? []), ...tableSql(table));
    for (const parent of table.inheritanceParents.map(quoteName))
      if (names.has(parent)) links.push(`ALTER TABLE ${quoteName(table)} INHERIT ${parent}`);
  }
  return [...new Set([...statements, ...links])];
}
