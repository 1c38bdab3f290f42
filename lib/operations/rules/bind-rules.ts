/** Finds what the names in rules mean upstream. A rule that has not changed keeps what they meant when it was made. */
import { isDeepStrictEqual } from "node:util";
import { messageOf, Refusal } from "../../domain/problem";
import type { BoundColumn, BoundRule, ColumnRule, TableRule } from "../../domain/source/rules";
import { identifierOf, namePartsOf, tokensOf } from "../../domain/sql-text";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier } from "../../postgres/quote";
import { sqlStateOf } from "../../postgres/sqlstate";
import { readDescendants, readTableFacts, type ColumnFacts } from "../../rules/facts";
import { parseTableNames } from "../../schema/read/tables";
import type { TableSummary } from "../../schema/read/types";
import { refuseRepeated, type UpstreamTables } from "../tables/upstream-tables";
import { listOf } from "../wording";

type Choice = NonNullable<BoundColumn["rule"]>["choice"];

function invalid(message: string, hint: string): Refusal {
  return new Refusal(422, { code: "invalid_rule", message, hint });
}

/** The table's own, and then those that only inheriting tables have. */
async function readColumns(upstream: Connection, oid: number): Promise<ColumnFacts[]> {
  const facts = await readTableFacts(upstream, await readDescendants(upstream, oid));
  const columns = new Map(facts.get(oid)?.columns.map((column) => [column.name, column]));
  for (const column of [...facts.values()].flatMap((table) => table.columns))
    if (!columns.has(column.name)) columns.set(column.name, { ...column, attnum: 0 });
  return [...columns.values()];
}

async function choiceOf(upstream: Connection, table: string, column: ColumnFacts, given: ColumnRule): Promise<Choice> {
  if (typeof given === "string") return given;
  if (given.value === null) return "null";
  const text = typeof given.value === "string" ? given.value : JSON.stringify(given.value);
  const unfit = (cause: string): Refusal =>
    invalid(
      `The value for column ${quoteIdentifier(column.name)} of ${table} ${cause}.`,
      `Give a value of type ${column.type}.`,
    );
  const { printed, chars } = await upstream
    .row<{ printed: string; chars: number }>(
      `SELECT format('%s', $1::text::${column.type}) AS printed, length($1) AS chars`,
      [text],
    )
    .catch((error: unknown) => {
      throw /^(22|42[67P])/.test(sqlStateOf(error) ?? "") ? unfit(`does not fit: ${messageOf(error)}`) : error;
    });
  // The cast would cut it short.
  if (chars > (column.charsMax ?? chars)) throw unfit("is too long");
  return { text: printed };
}

/** What an earlier form of the rule knew, under the columns' present names. */
function carriedOver(earlier: BoundRule, table: TableSummary, present: readonly ColumnFacts[]): BoundColumn[] {
  return earlier.columns.flatMap((known) => {
    const byAttnum = earlier.oid === table.oid && known.attnum !== 0;
    const column = present.find((one) => (byAttnum ? one.attnum === known.attnum : one.name === known.name));
    if (column) return { ...known, attnum: column.attnum, name: column.name };
    return byAttnum && known.rule && !present.some(({ name }) => name === known.name) ? known : [];
  });
}

async function bindColumns(
  upstream: Connection,
  { columns = {} }: TableRule,
  table: TableSummary,
  earlier: BoundRule | undefined,
): Promise<BoundColumn[]> {
  if (Object.keys(columns).length === 0) return [];
  const present = await readColumns(upstream, table.oid);
  const known: BoundColumn[] = earlier?.columns.length ? carriedOver(earlier, table, present) : present;
  const bound = new Map(known.map(({ attnum, name }): [string, BoundColumn] => [name, { attnum, name }]));
  for (const [key, given] of Object.entries(columns)) {
    const former = known.find(({ rule }) => rule?.key === key);
    // A name is taken as it stands if a column has it, and otherwise as SQL would take it.
    const names = former ? [former.name] : [key, namePartsOf(key)?.join(".")];
    const [column] = names.flatMap((name) => present.find((one) => one.name === name) ?? []);
    if (!column && former) bound.set(former.name, former);
    else if (!column)
      throw invalid(
        `${table.sqlName} has no column ${quoteIdentifier(key)}.`,
        `Its columns are ${listOf(present.map(({ name }) => name))}.`,
      );
    else if (bound.get(column.name)?.rule)
      throw invalid(
        `The rule for ${table.sqlName} names column ${quoteIdentifier(column.name)} twice, perhaps by a former name.`,
        `Keep either ${quoteIdentifier(key)} or ${quoteIdentifier(bound.get(column.name)?.rule?.key ?? "")}.`,
      );
    else {
      const choice = await choiceOf(upstream, table.sqlName, column, given);
      bound.set(column.name, { attnum: column.attnum, name: column.name, rule: { key, choice } });
    }
  }
  return [...bound.values()];
}

async function bindFilter(
  upstream: Connection,
  { where }: TableRule,
  { oid }: TableSummary,
  earlier: BoundRule | undefined,
): Promise<BoundRule["filterColumns"]> {
  if (where === undefined) return [];
  if (earlier?.rule.where === where && earlier.oid === oid) return earlier.filterColumns;
  const words = new Set(tokensOf(where).map(identifierOf));
  const columns = (await readTableFacts(upstream, [oid])).get(oid)?.columns ?? [];
  return columns.flatMap(({ attnum, name }) => (words.has(name) ? { attnum, name } : []));
}

export async function bindRules(
  upstream: Connection,
  catalog: UpstreamTables,
  rules: readonly TableRule[],
  earlier: readonly BoundRule[],
): Promise<BoundRule[]> {
  if (rules.length === 0) return [];
  const names = await parseTableNames(
    upstream,
    rules.map(({ table }) => table),
  );
  refuseRepeated(
    "table",
    names.map(({ sqlName }) => sqlName),
  );
  const bound: BoundRule[] = [];
  for (const [at, { schema, name, sqlName }] of names.entries()) {
    const rule = rules[at] ?? { table: sqlName };
    const former = earlier.find((one) => one.sqlName === sqlName);
    if (former && isDeepStrictEqual(former.rule, rule)) {
      bound.push(former);
      continue;
    }
    const table = catalog.find(sqlName) ?? catalog.all.find(({ oid }) => oid === former?.oid);
    if (!table) catalog.refuseUnknown([sqlName]);
    else {
      // A rule that is rewritten for its table's new name must not let in the columns that it has kept out as new.
      const predecessor = former ?? earlier.find(({ oid }) => oid === table.oid);
      bound.push({
        rule,
        schema,
        name,
        sqlName,
        oid: table.oid,
        columns: await bindColumns(upstream, rule, table, predecessor),
        filterColumns: await bindFilter(upstream, rule, table, predecessor),
      });
    }
  }
  return bound;
}
