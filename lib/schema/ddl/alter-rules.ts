/** The steps for checks and indexes before a merge. Those that the earlier definition lacks are the user's, and stay. */
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import { named, type TableChange } from "../diff/table-change";
import type { ColumnDefinition, IndexDefinition, TableBody, TableRule } from "../read/definition-types";
import { holderOf } from "./placeholder-parent";
import { possibleRenames, renameAllSql, type Rename } from "./renames";
import { isConstraint } from "./table-ddl";

/** A table has one primary key, so the destination's is the upstream's whatever its name. */
export function presentIndex(real: TableBody, index: IndexDefinition): IndexDefinition | undefined {
  if (index.kind === "primary key") return real.indexes.find(({ kind }) => kind === index.kind);
  return named(real.indexes, index.name);
}

export function dropConstraintSql(table: QualifiedName, { name }: TableRule): string {
  return `ALTER TABLE ${quoteName(table)} DROP CONSTRAINT IF EXISTS ${quoteIdentifier(name)}`;
}

export function dropIndexSql(table: TableBody, index: IndexDefinition): string {
  if (isConstraint(index)) return dropConstraintSql(table, index);
  return `DROP INDEX IF EXISTS ${quoteName({ ...table, name: index.name })}`;
}

interface Sorted<Rule> {
  dropped: Rule[];
  renames: Rename[];
}

function sortOut<Rule extends TableRule>(
  change: TableChange,
  [from, to, real]: [Rule[], Rule[], Rule[]],
  presentOf: (rule: Rule) => Rule | undefined,
): Sorted<Rule> {
  const moves = to.flatMap((rule) => {
    const earlier = change.earlierRule(from, rule);
    return earlier ? { from: earlier.name, to: rule.name } : [];
  });
  // Another partition may have handed the name on already.
  const isGone = ({ name }: Rule): boolean =>
    !moves.some((move) => move.from === name || (move.to === name && !named(real, move.from)));
  const dropped = from.filter(isGone).flatMap((rule) => presentOf(rule) ?? []);
  const left = real.filter((rule) => !dropped.includes(rule)).map(({ name }) => name);
  return { dropped, renames: possibleRenames(moves, left) };
}

function sortOutChecks(change: TableChange, real: TableBody): Sorted<TableBody["checks"][number]> {
  const { from, to } = change;
  return sortOut(change, [from.checks, to.checks, real.checks], ({ name }) => named(real.checks, name));
}

function sortOutIndexes(change: TableChange, real: TableBody): Sorted<IndexDefinition> {
  const { from, to } = change;
  return sortOut(change, [from.indexes, to.indexes, real.indexes], (index) => presentIndex(real, index));
}

/** Leaves the checks that a child inherits, and the indexes that are parts of a parent's. */
export function dropOwnRulesSql(change: TableChange, real: TableBody): string[] {
  const [checks, indexes] = [sortOutChecks(change, real).dropped, sortOutIndexes(change, real).dropped];
  return [
    ...checks.filter(({ inherited }) => !inherited).map((check) => dropConstraintSql(real, check)),
    ...indexes.filter(({ parentIndex }) => parentIndex === null).map((index) => dropIndexSql(real, index)),
  ];
}

export function dropAndRenameRulesSql(change: TableChange, real: TableBody): string[] {
  const [checks, indexes] = [sortOutChecks(change, real), sortOutIndexes(change, real)];
  return [
    ...checks.dropped.filter(({ inherited }) => inherited).map((check) => dropConstraintSql(holderOf(real), check)),
    ...dropOwnRulesSql(change, real),
    ...renameAllSql(checks.renames, (old, name, rename) => {
      const holder = holderOf(real, named(real.checks, rename.from)?.inherited === true);
      return `ALTER TABLE ${quoteName(holder)} RENAME CONSTRAINT ${quoteIdentifier(old)} TO ${quoteIdentifier(name)}`;
    }),
    ...renameIndexesSql(real, indexes.renames),
  ];
}

function renameIndexesSql(table: TableBody, renames: readonly Rename[]): string[] {
  return renameAllSql(
    renames,
    (old, name) => `ALTER INDEX ${quoteName({ ...table, name: old })} RENAME TO ${quoteIdentifier(name)}`,
  );
}

/**
 * A change of a column's type builds a parent's index anew, and the server chooses the names of the partitions' parts. A
 * part is therefore found by its parent's index, which must have its upstream name by now.
 */
export function renameRebuiltPartsSql({ from, to }: TableChange, real: TableBody): string[] {
  const moves = to.indexes.flatMap(({ oid, name, parentIndex }) => {
    if (parentIndex === null || from.indexes.some((old) => old.oid === oid)) return [];
    const part = real.indexes.find((index) => index.parentIndex === parentIndex);
    return part ? { from: part.name, to: name } : [];
  });
  const present = real.indexes.map(({ name }) => name);
  return renameIndexesSql(real, possibleRenames(moves, present));
}

/** Clears the way for emptying a column. All of these come back after the merge. */
export function dropRulesOnSql({ to }: TableChange, real: TableBody, column: ColumnDefinition): string[] {
  const usesColumn = ({ columns }: TableRule): boolean => columns.includes(column.name);
  const checks = to.checks.filter(usesColumn).flatMap(({ name }) => named(real.checks, name) ?? []);
  const indexes = to.indexes.filter(usesColumn).flatMap((index) => presentIndex(real, index) ?? []);
  return [
    ...checks.map((check) => dropConstraintSql(holderOf(real, check.inherited), check)),
    ...indexes.map((index) => dropIndexSql(real, index)),
  ];
}
