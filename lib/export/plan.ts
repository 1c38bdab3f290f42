/** What a plan rests on, and what an approval of it covers. */
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { showName } from "../domain/sql-text";
import { quoteIdentifiers, sameName } from "../postgres/quote";
import { keepsOutTheSame } from "../rules/restriction";
import { rowAffectingChanges } from "../schema/diff/compare";
import { describeChange } from "../schema/diff/describe";
import { TableChange, named } from "../schema/diff/table-change";
import type { Prerequisite, TableDefinition } from "../schema/read/definition-types";
import type { TableShape, TargetTable } from "../schema/read/types";
import type { Baseline } from "./record";
import type { Plan } from "./states";

/** A table's way from one baseline to another, and the destination's table as it is; null if that is missing. */
export interface SchemaChange {
  from: Baseline;
  to: Baseline;
  live: TargetTable | null;
}

function digestOf(parts: unknown): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 16);
}

/** The same for as long as the table is not altered again. */
export function shapeKeyOf(baseline: TableShape, current: TableShape): string {
  return digestOf([current.definitionDigest, current.sqlName, rowAffectingChanges(baseline, current)]);
}

/** The user's own columns in the destination, whose names the change gives to new or renamed ones. */
export function overwrittenColumns({ from, to, live }: SchemaChange): string[] {
  const change = new TableChange(from.destination, to.destination);
  const isLive = (name: string): boolean => named(live?.columns ?? [], name) !== undefined;
  return to.destination.columns.flatMap((column) => {
    const earlier = change.earlierColumn(column);
    // Without its earlier name, it is that very column, which the user has renamed ahead.
    const isOwn =
      isLive(column.name) && !named(from.destination.columns, column.name) && (!earlier || isLive(earlier.name));
    return isOwn ? column.name : [];
  });
}

export function sentencesOf(change: SchemaChange): string[] {
  const own = overwrittenColumns(change);
  const overwriting = `The upstream's values replace those in the destination's own ${own.length > 1 ? "columns" : "column"} ${quoteIdentifiers(own)}.`;
  const { from, to } = change;
  const isMoved = sameName(from.definition, to.definition) && !sameName(from.destination, to.destination);
  return [
    ...(keepsOutTheSame(from.restriction, to.restriction) ? [] : ["The table's rule changed."]),
    ...(isMoved ? [`In the destination the table is now ${showName(to.destination)}.`] : []),
    ...describeChange(from, to),
    ...(own.length > 0 ? [overwriting] : []),
  ];
}

export function planKeyOf(change: SchemaChange): string {
  const { from, to } = change;
  // A redefinition leaves no trace in the table's shape.
  const objects = to.definition.prerequisites.flatMap(({ digest }) => digest ?? []).sort();
  const arrival = to.restriction || to.destination !== to.definition ? [to.restriction, showName(to.destination)] : [];
  return digestOf([shapeKeyOf(from.shape, to.shape), objects, overwrittenColumns(change), ...arrival]);
}

/** Whether giving `definition` what it needs would rename a parent, or alter a type, that `other` has in an earlier form. */
export function altersSharedObject(definition: TableDefinition, other: TableDefinition): boolean {
  const formOf = ({ schema, name, labels, attributes }: Prerequisite): unknown => [schema, name, labels, attributes];
  return definition.prerequisites.some((object) => {
    const earlier = other.prerequisites.find(({ kind, oid }) => kind === object.kind && oid === object.oid);
    const isShared = earlier !== undefined && (object.kind === "type" || Boolean(object.table?.partitionKey));
    return isShared && !isDeepStrictEqual(formOf(earlier), formOf(object));
  });
}

export function makePlan(change: SchemaChange, ddl: string[], refreshReason: string | null): Plan {
  const { from, to } = change;
  const keys = { shapeKey: shapeKeyOf(from.shape, to.shape), key: planKeyOf(change) };
  return { table: to.shape.sqlName, changes: sentencesOf(change), ddl, refreshReason, ...keys };
}

/** Of plans that run together. `mark` tells a table's present wait from an earlier one for the same change. */
export function approvalIdOf(plans: readonly { mark: string; plan: Plan }[]): string {
  const partsOf = ({ key, ddl, refreshReason }: Plan): string => digestOf([key, ddl, refreshReason !== null]);
  return digestOf(plans.map(({ mark, plan }) => `${mark} ${partsOf(plan)}`).sort());
}
