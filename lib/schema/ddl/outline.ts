/**
 * Tells people what became of a table: in sentences, and as the DDL between its two definitions. The statements that
 * the destination runs have the same effect, in an order that suits its rows.
 */
import { isDeepStrictEqual } from "node:util";
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import { rowAffectingChanges } from "../diff/compare";
import { earlierOf } from "../diff/earlier-object";
import type { Described } from "../diff/in-place";
import { TableChange } from "../diff/table-change";
import type { ColumnDefinition, TableDefinition } from "../read/definition-types";
import { redefineSql } from "../read/redefinitions";
import { loosenDomainsSql } from "./alter-domains";
import { dropConstraintSql, dropIndexSql } from "./alter-rules";
import { optionsSql } from "./alter-tighten";
import { directRenameSql } from "./renames";
import {
  addChecksSql,
  addIndexSql,
  alterColumnSql,
  bareColumnSql,
  defaultOf,
  identitySql,
  replicaIdentitySql,
  typeSql,
} from "./table-ddl";
import { updateCompositeSql, updateEnumSql } from "./type-ddl";

export interface Outline {
  sentences: string[];
  ddl: string[];
}

/** A step with no sentence has one among the changes that affect rows. */
type Step = [sentence: string | null, ...ddl: string[]];

const NEWEST_MAJOR = 18;

function when(condition: boolean, ...step: Step): Step[] {
  return condition ? [step] : [];
}

function prerequisiteSteps(from: TableDefinition, to: TableDefinition): Step[] {
  const loosened = loosenDomainsSql(from, to);
  const steps = to.prerequisites.flatMap((object): Step[] => {
    const old = earlierOf(object, to, from);
    if (!old) return when(object.kind === "domain check", `The ${object.description} was added.`, ...object.create);
    const labels = (old.labels ?? []).map(({ label }) => label);
    const ddl = [
      ...(object.kind === "type" ? directRenameSql("TYPE", old, object) : []),
      ...(object.labels ? updateEnumSql(object, old, labels) : []),
      ...(object.attributes ? updateCompositeSql(object, old, old.attributes ?? []) : []),
      ...(old.digest === object.digest ? [] : redefineSql(old, object)),
    ];
    return when(
      ddl.length > 0 || !isDeepStrictEqual(old.domain, object.domain),
      `The ${object.description} changed.`,
      ...ddl,
    );
  });
  return [...when(loosened.length > 0, "A domain lost a rule.", ...loosened), ...steps];
}

function columnSteps(change: TableChange, column: ColumnDefinition): Step[] {
  const { to } = change;
  const name = quoteIdentifier(column.name);
  const alter = (clause: string): string => alterColumnSql(to, column, clause);
  const [old, expression] = [change.earlierColumn(column), defaultOf(column)];
  const identity = column.identity && identitySql(column.identity);
  if (!old) {
    const parts = [
      bareColumnSql(column),
      expression && `DEFAULT ${expression}`,
      column.notNull && "NOT NULL",
      identity,
    ];
    return [[null, `ALTER TABLE ${quoteName(to)} ADD COLUMN ${parts.filter(Boolean).join(" ")}`]];
  }
  const hasNewExpression = old.expressionOid !== column.expressionOid && old.expression !== column.expression;
  const setDefault = expression ? `SET DEFAULT ${expression}` : "DROP DEFAULT";
  const setGeneration =
    column.generated === "no" ? "DROP EXPRESSION" : `SET EXPRESSION AS (${String(column.expression)})`;
  return [
    ...when(
      old.name !== column.name,
      null,
      `ALTER TABLE ${quoteName(to)} RENAME ${quoteIdentifier(old.name)} TO ${name}`,
    ),
    ...when(
      typeSql(old) !== typeSql(column),
      old.collation === column.collation ? null : `Column ${name} changed its collation.`,
      alter(`TYPE ${typeSql(column)}`),
    ),
    ...when(hasNewExpression && old.generated === "no", `The default of column ${name} changed.`, alter(setDefault)),
    ...when(hasNewExpression && old.generated !== "no", null, alter(setGeneration)),
    ...when(
      old.notNull !== column.notNull,
      `Column ${name} is ${column.notNull ? "now" : "no longer"} NOT NULL.`,
      alter(column.notNull ? "SET NOT NULL" : "DROP NOT NULL"),
    ),
    ...when(
      old.identity?.always !== column.identity?.always,
      `Column ${name} changed its identity.`,
      ...(old.identity ? [alter("DROP IDENTITY")] : []),
      ...(identity ? [alter(`ADD ${identity}`)] : []),
    ),
  ];
}

function ruleSteps(change: TableChange): { dropped: Step[]; added: Step[] } {
  const { from, to } = change;
  const alter = `ALTER TABLE ${quoteName(to)}`;
  const said = ({ kind = "check", name }: { kind?: string; name: string }, verb: string): string =>
    `The ${kind} ${quoteIdentifier(name)} was ${verb}.`;
  const keptChecks = to.checks.map((check) => change.earlierRule(from.checks, check));
  const keptIndexes = to.indexes.map((index) => change.earlierRule(from.indexes, index));
  return {
    dropped: [
      ...from.checks.flatMap((old) =>
        when(!keptChecks.includes(old), said(old, "dropped"), dropConstraintSql(to, old)),
      ),
      ...from.indexes.flatMap((old) => when(!keptIndexes.includes(old), said(old, "dropped"), dropIndexSql(to, old))),
    ],
    added: [
      ...to.checks.flatMap((check, place): Step[] => {
        const [old, name] = [keptChecks[place], quoteIdentifier(check.name)];
        if (!old) return [[said(check, "added"), ...addChecksSql(to, [check])]];
        const rename = `${alter} RENAME CONSTRAINT ${quoteIdentifier(old.name)} TO ${name}`;
        return [
          ...when(old.name !== check.name, said(old, `renamed to ${name}`), rename),
          ...when(!old.validated && check.validated, said(check, "validated"), `${alter} VALIDATE CONSTRAINT ${name}`),
        ];
      }),
      ...to.indexes.flatMap((index, place): Step[] => {
        const old = keptIndexes[place];
        if (!old) return [[said(index, "added"), ...addIndexSql(to, index)]];
        const rename = directRenameSql("INDEX", { ...to, name: old.name }, { ...to, name: index.name });
        return when(rename.length > 0, said(old, `renamed to ${quoteIdentifier(index.name)}`), ...rename);
      }),
    ],
  };
}

export function outlineChange(earlier: Described, later: Described): Outline {
  const [from, to] = [earlier.definition, later.definition];
  const change = new TableChange(from, to);
  const rules = ruleSteps(change);
  const options = optionsSql(change, NEWEST_MAJOR);
  const [left, joined] = earlier.shape.attachment === later.shape.attachment ? [] : [from.partitionOf, to.partitionOf];
  const kept = to.columns.map((column) => change.earlierColumn(column));
  const steps: Step[] = [
    ...prerequisiteSteps(from, to),
    [null, ...directRenameSql("TABLE", from, to)],
    [null, ...(left ? [`ALTER TABLE ${quoteName(left)} DETACH PARTITION ${quoteName(to)}`] : [])],
    ...rules.dropped,
    ...from.columns.flatMap((old) =>
      when(!kept.includes(old), null, `ALTER TABLE ${quoteName(to)} DROP COLUMN ${quoteIdentifier(old.name)}`),
    ),
    ...to.columns.flatMap((column) => columnSteps(change, column)),
    ...rules.added,
    ...when(from.replicaIdentity !== to.replicaIdentity, null, replicaIdentitySql(to)),
    ...when(options.length > 0, "Its storage parameters changed.", ...options),
    [null, ...(joined ? [`ALTER TABLE ${quoteName(joined)} ATTACH PARTITION ${quoteName(to)} ${joined.bound}`] : [])],
  ];
  // A FULL that a source gives or takes back is no change of the user's.
  const isUsersIdentityKept =
    from.replicaIdentity === to.replicaIdentity && isDeepStrictEqual(earlier.shape.keyColumns, later.shape.keyColumns);
  const shape = isUsersIdentityKept ? { ...later.shape, identity: earlier.shape.identity } : later.shape;
  return {
    sentences: [...rowAffectingChanges(earlier.shape, shape), ...steps.flatMap(([sentence]) => sentence ?? [])],
    ddl: steps.flatMap(([, ...ddl]) => ddl),
  };
}
