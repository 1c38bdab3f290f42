/** The parts of a table that name the table itself, and so can be made only once it has its name. No I/O. */
import { ancestorsOf } from "../read/ancestors";
import type { DestinationDefinition, TableBody, TableRule } from "../read/definition-types";

/** A whole row, or a relation that may be the table itself. */
const MAY_NAME_TABLE = /\.\*|::regclass/;

/** Whether the table must have its own name to get its checks, indexes and late defaults. */
export function needsItsName({ prerequisites, columns, checks, indexes }: DestinationDefinition): boolean {
  return (
    prerequisites.some(({ late, onlyAbove }) => late && !onlyAbove) ||
    columns.some(({ lateDefault }) => lateDefault) ||
    [...checks, ...indexes].some(({ clause }) => MAY_NAME_TABLE.test(clause))
  );
}

/** The table and its parents without those parts. A change of schema adds them. */
export function withoutSelfReferences(definition: DestinationDefinition): DestinationDefinition {
  if (!needsItsName(definition)) return definition;
  const parents = ancestorsOf(definition);
  const late = definition.prerequisites.filter((one) => one.late && !parents.some(({ oid }) => oid === one.table?.oid));
  const isFree = ({ clause }: TableRule): boolean =>
    !MAY_NAME_TABLE.test(clause) && !late.some(({ name }) => clause.includes(name));
  const strip = <Body extends TableBody>(table: Body): Body => ({
    ...table,
    columns: table.columns.map((column) =>
      column.lateDefault ? { ...column, lateDefault: false, expression: null, expressionOid: null } : column,
    ),
    checks: table.checks.filter(isFree),
    indexes: table.indexes.filter((index) => index.kind === "primary key" || isFree(index)),
  });
  const prerequisites = definition.prerequisites
    .filter((one) => !late.includes(one))
    .map((one) => (one.table && parents.includes(one.table) ? { ...one, table: strip(one.table) } : one));
  return { ...strip(definition), prerequisites };
}
