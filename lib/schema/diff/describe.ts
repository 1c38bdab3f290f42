/** Tells people, in sentences, what became of a table. */
import { isDeepStrictEqual } from "node:util";
import { quoteIdentifier, sameName } from "../../postgres/quote";
import type { ColumnDefinition, Prerequisite, TableDefinition } from "../read/definition-types";
import { rowAffectingChanges } from "./compare";
import { earlierOf } from "./earlier-object";
import type { Described } from "./in-place";
import { TableChange } from "./table-change";

function when(condition: boolean, sentence: string): string[] {
  return condition ? [sentence] : [];
}

function hasChanged(old: Prerequisite, object: Prerequisite): boolean {
  const partsOf = ({ labels, attributes, domain }: Prerequisite): unknown => [labels, attributes, domain];
  return (
    (object.kind === "type" && !sameName(old, object)) ||
    !isDeepStrictEqual(partsOf(old), partsOf(object)) ||
    (old.digest !== object.digest && !isDeepStrictEqual(old.create, object.create))
  );
}

function objectSentences(from: TableDefinition, to: TableDefinition): string[] {
  const isLost = (check: Prerequisite): boolean =>
    check.kind === "domain check" &&
    to.prerequisites.some((type) => type.domain && sameName(type, check)) &&
    !to.prerequisites.some(({ create }) => create[0] === check.create[0]);
  return [
    ...when(from.prerequisites.some(isLost), "A domain lost a rule."),
    ...to.prerequisites.flatMap((object) => {
      const old = earlierOf(object, to, from);
      if (old) return when(hasChanged(old, object), `The ${object.description} changed.`);
      return when(object.kind === "domain check" && from.oid === to.oid, `The ${object.description} was added.`);
    }),
  ];
}

/** A new column, name or type is among the changes that affect rows. */
function columnSentences(change: TableChange, column: ColumnDefinition): string[] {
  const [old, name] = [change.earlierColumn(column), quoteIdentifier(column.name)];
  if (!old) return [];
  const hasNewExpression = old.expressionOid !== column.expressionOid && old.expression !== column.expression;
  return [
    ...when(old.collation !== column.collation, `Column ${name} changed its collation.`),
    ...when(hasNewExpression && old.generated === "no", `The default of column ${name} changed.`),
    ...when(old.notNull !== column.notNull, `Column ${name} is ${column.notNull ? "now" : "no longer"} NOT NULL.`),
    ...when(old.identity?.always !== column.identity?.always, `Column ${name} changed its identity.`),
  ];
}

function ruleSentences(change: TableChange): string[] {
  const { from, to } = change;
  const said = ({ kind = "check", name }: { kind?: string; name: string }, verb: string): string =>
    `The ${kind} ${quoteIdentifier(name)} was ${verb}.`;
  const checks = to.checks.map((rule) => ({ rule, old: change.earlierRule(from.checks, rule) }));
  const pairs = [...checks, ...to.indexes.map((rule) => ({ rule, old: change.earlierRule(from.indexes, rule) }))];
  return [
    ...[...from.checks, ...from.indexes].flatMap((rule) =>
      when(!pairs.some(({ old }) => old === rule), said(rule, "dropped")),
    ),
    ...pairs.flatMap(({ rule, old }) =>
      old ? when(old.name !== rule.name, said(old, `renamed to ${quoteIdentifier(rule.name)}`)) : said(rule, "added"),
    ),
    ...checks.flatMap(({ rule, old }) => when(old?.validated === false && rule.validated, said(rule, "validated"))),
  ];
}

export function describeChange(earlier: Described, later: Described): string[] {
  const [from, to] = [earlier.definition, later.definition];
  const change = new TableChange(from, to);
  // A FULL that a source gives or takes back is no change of the user's.
  const isUsersIdentityKept =
    from.replicaIdentity === to.replicaIdentity && isDeepStrictEqual(earlier.shape.keyColumns, later.shape.keyColumns);
  const shape = isUsersIdentityKept ? { ...later.shape, identity: earlier.shape.identity } : later.shape;
  return [
    ...rowAffectingChanges(earlier.shape, shape),
    ...objectSentences(from, to),
    ...to.columns.flatMap((column) => columnSentences(change, column)),
    ...ruleSentences(change),
    ...when(!isDeepStrictEqual(from.options, to.options), "Its storage parameters changed."),
  ];
}
