/** Whether `exclude`, `destination_schemas` and `table_rules` can work, and what they leave out that the user did not name. */
import { TableError } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import { nameExcluder, tableExcluder } from "../../domain/source/exclusion";
import { destinationNameOf, type BoundRule, type SourceRules } from "../../domain/source/rules";
import { parseSqlName, showName } from "../../domain/sql-text";
import type { PreflightCheck } from "../../domain/views/view";
import { arrivalOf } from "../../export/arrival";
import { quoteIdentifier } from "../../postgres/quote";
import { readDescendants, readLineages } from "../../rules/facts";
import { SAME_NAMES } from "../../rules/naming";
import { restricts } from "../../rules/resolve";
import type { TableSummary } from "../../schema/read/types";
import { readProjection, tryRulings } from "../rules/projection";
import type { Server } from "../sources/connections/request-connections";
import type { UpstreamTables } from "../tables/upstream-tables";
import { listOf, namesOf } from "../wording";
import { check, failed, orCheck } from "./check";
import { checkRowFilter } from "./row-filters";

export interface RulesToCheck {
  definition: Definition;
  rules: SourceRules;
  /** As the source has them. What it has already is not checked again, since its names may have changed upstream. */
  before: { definition: Definition; rules: SourceRules } | null;
  catalog: UpstreamTables;
  /** All that the source will have. */
  tables: readonly TableSummary[];
}

/** The partitioned table under whose name the user's publication sends a partition's rows. */
function rootSending({ ancestors }: TableSummary, { catalog, tables }: RulesToCheck): TableSummary | undefined {
  return catalog.publication
    ? tables.find(({ sqlName }) => ancestors.some((one) => one.sqlName === sqlName))
    : undefined;
}

function checkExclusions(order: RulesToCheck): PreflightCheck[] {
  const { definition, before, catalog } = order;
  const added = definition.exclude.filter((pattern) => !before?.definition.exclude.includes(pattern));
  if (added.length === 0) return [];
  const excluded = catalog.all.filter(tableExcluder(added));
  const sent = excluded.filter((table) => rootSending(table, order));
  if (sent.length > 0)
    return [
      failed("invalid_rule", {
        message: `${namesOf(sent)} cannot be excluded, since the publication sends its rows under the name of its parent.`,
        fix: "Exclude the parent, or set publish_via_partition_root to false.",
      }),
    ];
  const unused = added.filter((pattern) => !catalog.all.some(nameExcluder([pattern])));
  return [
    check(
      "pattern_unused",
      `Excluded: ${namesOf(excluded)}.`,
      unused.length > 0 && {
        level: "warning",
        message: `No table matches ${listOf(unused)} now.`,
        fix: "Check the spelling, unless it is meant for later tables. A whole schema is written as audit.*.",
      },
    ),
  ];
}

async function checkNames({ connection }: Server, { rules, before, tables }: RulesToCheck): Promise<PreflightCheck[]> {
  const added = Object.keys(rules.schemas).filter((schema) => !Object.hasOwn(before?.rules.schemas ?? {}, schema));
  const unknown = await connection.rows<{ name: string }>(
    "SELECT name FROM unnest($1::text[]) name WHERE name NOT IN (SELECT nspname FROM pg_namespace)",
    [added],
  );
  if (unknown.length > 0)
    return [
      failed("unknown_schema", {
        message: `The upstream has no schema ${listOf(unknown.map(({ name }) => name))}.`,
        fix: "In destination_schemas, give each schema's plain name, with its capitals as they are.",
      }),
    ];
  const holders = new Map<string, string>();
  for (const sqlName of new Set(tables.flatMap((table) => [table, ...table.ancestors].map((one) => one.sqlName)))) {
    const name = showName(destinationNameOf(rules, parseSqlName(sqlName)));
    const other = holders.get(name);
    if (other)
      return [
        failed("invalid_rule", {
          message: `${other} and ${sqlName} would both be ${name} in the destination.`,
          fix: 'Give one of them another name with "as", or exclude it.',
        }),
      ];
    holders.set(name, sqlName);
  }
  return [];
}

async function checkRule(
  upstream: Server,
  bound: BoundRule,
  table: TableSummary,
  order: RulesToCheck,
): Promise<PreflightCheck[]> {
  const { connection } = upstream;
  const refuse = (message: string, fix: string): PreflightCheck[] => [failed("invalid_rule", { message, fix })];
  const root = rootSending(table, order);
  if (root)
    return refuse(
      `The publication sends the rows of ${table.sqlName} as those of ${root.sqlName}.`,
      "Make the rule for that table.",
    );
  if (!restricts(bound)) return [];
  const [, parent] = (await readLineages(connection, [table.oid])).get(table.oid) ?? [];
  if (parent && table.ancestors.length === 0 && (bound.columns.length > 0 || bound.rule.deletes === "keep"))
    return refuse(
      `${table.sqlName} inherits from ${parent.sqlName}, and must keep its columns and constraints.`,
      "Make the rule for that table. It covers those that inherit from it.",
    );
  const rulings = await tryRulings(connection, order.rules, await readDescendants(connection, table.oid));
  const error = [...rulings.values()].find((ruling) => ruling instanceof TableError);
  if (error) return refuse(error.problem.message, error.problem.hint);

  const arrival = arrivalOf(await readProjection(connection, order.rules, SAME_NAMES, { oid: table.oid }));
  const derived =
    arrival?.omitted_columns.filter((name) => !bound.columns.find((column) => column.name === name)?.rule) ?? [];
  const leftOut = [...derived.map((name) => `generated column ${quoteIdentifier(name)}`), ...(arrival?.left_out ?? [])];
  return [
    check(
      "rule_leaves_out",
      `The rule for ${table.sqlName} can work, and every constraint and index still fits.`,
      leftOut.length > 0 && {
        level: "warning",
        message: `Under its rule, ${table.sqlName} arrives without these, which no longer fit: ${leftOut.join(", ")}.`,
        fix: "Nothing needs doing. You may add indexes of your own in the destination.",
      },
    ),
  ];
}

export async function checkRules(
  { upstream, publisher }: { upstream: Server; publisher: Server | null },
  order: RulesToCheck,
): Promise<PreflightCheck[]> {
  const { definition, rules, before, catalog } = order;
  const checks = [...checkExclusions(order), ...(await checkNames(upstream, order))];
  for (const bound of rules.bound) {
    const earlier = before?.rules.bound.find(({ sqlName }) => sqlName === bound.sqlName);
    const table = catalog.all.find(({ oid }) => oid === bound.oid);
    if (!table) continue;
    const { where } = bound.rule;
    if (earlier !== bound)
      checks.push(...((await orCheck(checks, () => checkRule(upstream, bound, table, order))) ?? []));
    const losesFull =
      definition.keyless_tables !== before?.definition.keyless_tables && definition.keyless_tables === "append_only";
    if (where !== undefined && (where !== earlier?.rule.where || losesFull))
      checks.push(...((await orCheck(checks, () => checkRowFilter(publisher, table, where, definition))) ?? []));
  }
  return checks;
}
