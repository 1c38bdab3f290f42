/** What changes no row and refuses none: settings, and the names of NOT NULL constraints. */
import { isDeepStrictEqual } from "node:util";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteName, sameName } from "../../postgres/quote";
import { named, type TableChange } from "../diff/table-change";
import type { IndexDefinition, TableBody } from "../read/definition-types";
import { presentIndex } from "./alter-rules";
import { renameAllSql } from "./renames";
import { alterColumnSql, isTuningKnown, notNullName, tuningSql } from "./table-ddl";

/** Before 16 the server refuses DEFAULT, and most types that have a choice of storage start as EXTENDED. */
function resetClause(clause: string, major: number): string {
  if (clause.startsWith("SET STORAGE"))
    return `SET STORAGE ${supports(major, "defaultStorage") ? "DEFAULT" : "EXTENDED"}`;
  if (clause.startsWith("SET COMPRESSION")) return "SET COMPRESSION DEFAULT";
  return clause.startsWith("SET STATISTICS") ? "SET STATISTICS -1" : "RESET (n_distinct, n_distinct_inherited)";
}

export function optionChangesSql(alter: string, from: readonly string[], to: readonly string[]): string[] {
  if (isDeepStrictEqual(from, to)) return [];
  return [
    ...from.map((option) => `${alter} RESET (${option.slice(0, option.indexOf("="))})`),
    ...to.map((option) => `${alter} SET (${option})`),
  ];
}

function columnsSql(change: TableChange, real: TableBody, major: number): string[][] {
  return change.to.columns
    .filter((column) => change.isRemade(column) || change.differs(column, "tuning"))
    .map((column) => [
      ...(change.earlierColumn(column)?.tuning ?? [])
        .filter((clause) => !column.tuning.includes(clause) && isTuningKnown(clause, major))
        .map((clause) => alterColumnSql(real, column, resetClause(clause, major), "ONLY")),
      ...tuningSql(real, column, major),
    ]);
}

function indexSql(change: TableChange, real: TableBody, index: IndexDefinition): string[] {
  const [old, present] = [change.earlierRule(change.from.indexes, index), presentIndex(real, index)];
  if (!old || !present) return [];
  const alter = `ALTER INDEX ${quoteName({ ...real, name: present.name })}`;
  const targets = isDeepStrictEqual(old.statistics, index.statistics)
    ? []
    : [...old.statistics.map((clause) => clause.replace(/\d+$/, "-1")), ...index.statistics];
  const clustering = index.clustered ? `CLUSTER ON ${quoteIdentifier(present.name)}` : "SET WITHOUT CLUSTER";
  const reclusters =
    old.clustered !== index.clustered && (index.clustered || !change.to.indexes.some(({ clustered }) => clustered));
  return [
    ...optionChangesSql(alter, old.options, index.options),
    ...targets.map((clause) => `${alter} ${clause}`),
    ...(reclusters ? [`ALTER TABLE ${quoteName(real)} ${clustering}`] : []),
  ];
}

function notNullNamesSql(change: TableChange, real: TableBody): string[] {
  const isRenamed = !sameName(change.from, change.to);
  const renames = change.to.columns.flatMap((column) => {
    const present = named(real.columns, column.name);
    const [from, to] = [present?.notNullConstraint?.name, notNullName(change.to, column)];
    const isDue = isRenamed || change.differs(column, "name", "notNull", "notNullConstraint", "type");
    return isDue && column.notNull && !present?.inheritedNotNull && from && to && from !== to ? { from, to } : [];
  });
  return renameAllSql(
    renames,
    (from, to) => `ALTER TABLE ${quoteName(real)} RENAME CONSTRAINT ${quoteIdentifier(from)} TO ${quoteIdentifier(to)}`,
  );
}

/** Lists of statements, any of which the destination may refuse with no harm done. */
export function retuneSql(change: TableChange, real: TableBody, major: number): string[][] {
  return [
    ...columnsSql(change, real, major),
    ...change.to.indexes.map((index) => indexSql(change, real, index)),
    notNullNamesSql(change, real),
  ].filter((statements) => statements.length > 0);
}
