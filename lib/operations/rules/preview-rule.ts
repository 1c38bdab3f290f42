/** A table's columns, and some of its rows as a rule would let them arrive. It changes and stores nothing. */
import * as z from "zod";
import { Refusal, TableError } from "../../domain/problem";
import { definitionSchema } from "../../domain/source/definition";
import { rulesOf, tableRuleSchema, type SourceRules } from "../../domain/source/rules";
import { columnChoiceSchema, type RulePreview } from "../../domain/views/rule-view";
import { arrivalOf } from "../../export/arrival";
import { ownRowsOf } from "../../postgres/own-rows";
import { readTableFacts } from "../../rules/facts";
import { lendMaskKey, maskedSql } from "../../rules/mask";
import { readNaming } from "../../rules/naming";
import { obstacleTo } from "../../rules/resolve";
import type { TableSummary } from "../../schema/read/types";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, findSource } from "../sources/find-source";
import { UpstreamTables } from "../tables/upstream-tables";
import { bindRules } from "./bind-rules";
import { readProjection, TRIAL_KEY, type Projection } from "./projection";
import { filterRefused, tryFilter } from "./try-filter";

const ROWS_MAX = 20;
const VALUE_CHARS_MAX = 200;
/** Where few rows pass a filter, finding them could read the whole table. */
const ROWS_SEARCHED_MAX = 100_000;

export const sourceRequestSchema = z.strictObject({
  rule: tableRuleSchema,
  rows: z.int().min(0).max(ROWS_MAX).default(5),
});

export const requestSchema = sourceRequestSchema.extend({
  url: definitionSchema.shape.upstream_url,
  primary_url: definitionSchema.shape.primary_url,
  destination_schemas: definitionSchema.shape.destination_schemas,
});

type Request = z.output<typeof sourceRequestSchema>;

async function readFilter(servers: RequestConnections, table: TableSummary, where: string | null): Promise<string> {
  if (where === null) return "true";
  const publisher = await servers.publisher();
  if (!publisher)
    throw filterRefused("A filter is tried on the primary, and the upstream is a standby.", "Give primary_url.");
  return (await tryFilter(publisher, table, where)).sql;
}

async function readSample(
  servers: RequestConnections,
  table: TableSummary,
  { definition, restriction, where }: Projection,
  rows: number,
): Promise<RulePreview["sample"]> {
  const filter = await readFilter(servers, table, where);
  if (rows === 0) return null;
  const { connection } = await servers.open("upstream");
  const columns = definition.columns.map(({ name }) => name);
  const texts = columns
    .map((name) => maskedSql(restriction, name))
    .map(
      (value) =>
        `CASE num_nulls(${value}) WHEN 0 THEN left(format('%s', ${value}), ${VALUE_CHARS_MAX}) COLLATE "C" END`,
    );
  const found = await connection.transaction(async () => {
    await lendMaskKey(connection, restriction, TRIAL_KEY);
    return connection.rows<{ texts: (string | null)[] }>(
      `SELECT ARRAY[${texts.join(", ")}]::text[] AS texts
       FROM (SELECT * FROM ${ownRowsOf(table)} LIMIT ${ROWS_SEARCHED_MAX}) searched WHERE ${filter} LIMIT ${rows}`,
    );
  }, "BEGIN READ ONLY");
  return { columns, rows: found.map((row) => row.texts) };
}

async function preview(servers: RequestConnections, stored: SourceRules, request: Request): Promise<RulePreview> {
  const { connection } = await servers.open("upstream");
  const catalog = await UpstreamTables.read(connection, null);
  // Without its parts the rule can be wrong only in its table, and then there are no columns to show.
  const [bare] = await bindRules(connection, catalog, [{ table: request.rule.table }], stored.bound);
  const table = catalog.all.find(({ oid }) => oid === bare?.oid);
  const facts = table && (await readTableFacts(connection, [table.oid])).get(table.oid);
  if (!table || !facts)
    throw new Refusal(422, { code: "unknown_table", message: "The table is gone.", hint: "Choose another." });
  const viewOf = (rules: SourceRules, rest: Pick<RulePreview, "error" | "arrival" | "sample">): RulePreview => ({
    table: table.sqlName,
    columns: facts.columns.map((column) => ({
      name: column.name,
      type: column.type,
      is_key: facts.keyColumns.includes(column.name),
      rule_key:
        rules.bound.find(({ oid }) => oid === table.oid)?.columns.find(({ attnum }) => attnum === column.attnum)?.rule
          ?.key ?? null,
      choices: columnChoiceSchema.options.filter((choice) => obstacleTo(choice, column, facts) === null),
    })),
    ...rest,
  });

  let rules = stored;
  try {
    const bound = await bindRules(connection, catalog, [request.rule], stored.bound);
    rules = { ...stored, bound: [...bound, ...stored.bound.filter(({ sqlName }) => sqlName !== bare?.sqlName)] };
    const projection = await readProjection(connection, rules, await readNaming(connection, rules), { oid: table.oid });
    const sample = await readSample(servers, table, projection, request.rows);
    return viewOf(rules, { error: null, arrival: arrivalOf(projection) ?? null, sample });
  } catch (error) {
    if (!(error instanceof TableError || error instanceof Refusal)) throw error;
    return viewOf(rules, { error: error.problem, arrival: null, sample: null });
  }
}

export function previewRule(_store: Store, body: unknown): Promise<RulePreview> {
  const { url, primary_url, destination_schemas, ...request } = parseBody(requestSchema, body);
  return RequestConnections.using({ upstream_url: url, primary_url }, (servers) =>
    preview(servers, { schemas: destination_schemas, bound: [] }, request),
  );
}

export async function previewSourceRule(store: Store, name: string, body: unknown): Promise<RulePreview> {
  const request = parseBody(sourceRequestSchema, body);
  const source = await store.read((db) => findSource(db, name));
  return RequestConnections.using(definitionOf(store, source), (servers) => preview(servers, rulesOf(source), request));
}
