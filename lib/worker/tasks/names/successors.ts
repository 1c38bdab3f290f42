/**
 * The other half of a swap. A table that was renamed to make way for another does not take its copy away from the name
 * before the other is whole, and neither do the partitions of such a table. Their change waits. It then goes on from the
 * temporary name that the takeover gives, or in one transaction with the successor's own. In the same way a partition or a
 * child that was dropped to make way keeps its place in its parent.
 */
import { isDeepStrictEqual } from "node:util";
import { TransientError, type Problem } from "../../../domain/problem";
import type { SchemaChange } from "../../../export/plan";
import { placeKeptFor } from "../../../export/states";
import { isChangingSchema, problemOf } from "../../../export/status";
import { quoteName, sameName, type QualifiedName } from "../../../postgres/quote";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf, lineOf } from "../../../schema/read/ancestors";
import type { TableBody, TableDefinition } from "../../../schema/read/definition-types";
import { baselineOf, type Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";
import { withoutQuotes } from "../schema-change/relatives";

export type Renaming = Pick<SchemaChange, "from" | "to"> & { table: Export };

/** A name that the change of `table` takes from that table's copy, or from a parent's. */
interface Departure {
  table: Export;
  /** As it was upstream. */
  former: TableBody;
  /** As it is upstream, and as it will be in the destination. Absent for a parent that the table leaves for a namesake. */
  present: TableBody | undefined;
  next: TableBody | undefined;
}

/** `former` is the table, or the parent, that makes way. */
interface Awaited {
  former: TableBody;
  successor: Export;
}

const CODE = "waiting_for_successor";

function keyOf(name: QualifiedName): string {
  return withoutQuotes(quoteName(name));
}

function departuresOf({ table, from, to }: Renaming): Departure[] {
  return lineOf(from.definition).flatMap((former, level) => {
    const find = (side: TableDefinition): TableBody | undefined =>
      level === 0 ? side : lineOf(side).find(({ oid }) => oid === former.oid);
    const [copy, present, next] = [find(from.destination), find(to.definition), find(to.destination)];
    if (!copy || isTemporaryName(copy.name)) return [];
    if (!present || !next) {
      const isSameTable = from.definition.oid === to.definition.oid;
      return isSameTable && lineOf(to.definition).some((one) => sameName(one, former))
        ? { table, former, present, next }
        : [];
    }
    // Until the catalog's watcher has seen a parent's new name, its new partitions would pass for a successor's.
    const isSeen = level === 0 || table.upstream.ancestors.map(withoutQuotes).includes(keyOf(present));
    return isSeen && !sameName(former, present) && !sameName(copy, next) ? { table, former, present, next } : [];
  });
}

/** Gives for an upstream name the export that has it, or the partitions of the table that has it. */
export function exportsByName({ exports }: Pick<Ledger, "exports">): (name: QualifiedName) => readonly Export[] {
  const found = new Map<string, Export[]>();
  for (const table of exports) {
    const { upstream, record, state } = table;
    if (state.name === "dropping" || state.name === "dropped") continue;
    // After a start, the watcher may not have looked yet.
    const isUnseen = !record.baseline && upstream.ancestors.length === 0;
    const ancestors = isUnseen ? record.chosenAs.ancestors.map(({ sqlName }) => sqlName) : upstream.ancestors;
    for (const key of [upstream.name, ...ancestors].map(withoutQuotes))
      (found.get(key) ?? found.set(key, []).get(key))?.push(table);
  }
  return (name) => found.get(keyOf(name)) ?? [];
}

export function awaitedCopyAmong(tables: readonly Export[]): Export | undefined {
  return tables.find(({ record }) => !record.baseline);
}

/** Whether its copy has, or is under, the name of `former` in place of that table. */
function hasSucceeded({ record: { baseline } }: Export, former: TableBody): boolean {
  if (!baseline || isTemporaryName(baseline.destination.name)) return false;
  return lineOf(baseline.definition).some((one) => sameName(one, former) && one.oid !== former.oid);
}

/** Of `successors`, which have the name of the dropped `former` upstream: one that is on its way to taking it. */
export function comingAmong(successors: readonly Export[], former: TableBody): Export | undefined {
  if (successors.some((other) => hasSucceeded(other, former))) return undefined;
  return successors.find(({ state }) => state.name !== "failed");
}

interface KeptPlace {
  table: Export;
  /** The dropped table or its dropped parent, as it was upstream. */
  former: TableBody;
  successors: readonly Export[];
}

function keptPlaces(exports: readonly Export[]): KeptPlace[] {
  const keeping = exports.filter(({ state }) => placeKeptFor(state));
  if (keeping.length === 0) return [];
  const named = exportsByName({ exports });
  return keeping.flatMap((table) => {
    const name = placeKeptFor(table.state);
    const former = lineOf(baselineOf(table).definition).find((one) => name && sameName(one, name));
    return former ? { table, former, successors: named(former) } : [];
  });
}

function waitsFor(code: Problem["code"], { obstacle, record }: Export): boolean {
  return obstacle?.code === code || problemOf(record)?.code === code;
}

/** The dropped tables that keep a place for which nobody is coming, or only one that needs a refresh which waits for it. */
export function dueToLeavePlace(exports: readonly Export[]): Export[] {
  return keptPlaces(exports).flatMap(({ table, former, successors }) => {
    const coming = comingAmong(successors, former);
    const isCircle =
      coming &&
      waitsFor("waiting_for_relatives", coming) &&
      exports.some((other) => other.state.name === "needs_refresh" && awaitsSuccessor(other));
    return coming && !isCircle ? [] : table;
  });
}

/** What is done through a parent would also be done to a dropped table that keeps its place there, and to its rows. */
function awaitedInPlaces({ exports }: Ledger, changes: readonly Renaming[]): Awaited[] {
  const altered = changes.filter(({ from, to }) => !isDeepStrictEqual(from.destination, to.destination));
  const family = altered.flatMap(({ from }) => lineOf(from.definition));
  return keptPlaces(exports).flatMap(({ table, former, successors }) => {
    const { definition } = baselineOf(table);
    const parents = [...ancestorsOf(definition), ...definition.inheritanceParents];
    const isReached = parents.some((parent) => family.some((one) => sameName(one, parent)));
    const isTraded = changes.some((change) => successors.some((other) => changeTogether(change.table, other)));
    return isReached && !isTraded ? { former, successor: comingAmong(successors, former) ?? table } : [];
  });
}

export function hasRelatives({ partitionOf, inheritanceParents, inheritanceChildren }: TableBody): boolean {
  return partitionOf !== null || inheritanceParents.length + inheritanceChildren.length > 0;
}

export function changeTogether(table: Export, other: Export): boolean {
  return other === table || (table.task !== null && other.task === table.task);
}

/** Whether the copy of another table, or of another parent, was last known under the name of `wanted`. */
export function isNameHeld({ exports }: Ledger, wanted: TableBody, { countsDropped = true } = {}): boolean {
  return exports.some(
    ({ record: { baseline, state } }) =>
      baseline &&
      (countsDropped || state.name !== "dropped") &&
      lineOf(baseline.destination).some((one) => sameName(one, wanted) && one.oid !== wanted.oid),
  );
}

/** Of `successors`, which have the former name upstream. It waits for none that might in turn be waiting for it. */
function awaitedAmong(ledger: Ledger, departure: Departure, successors: readonly Export[]): Export | undefined {
  const { table, former, next } = departure;
  if (successors.some((other) => hasSucceeded(other, former))) return undefined;
  const uncopied = awaitedCopyAmong(successors);
  if (uncopied) return uncopied;
  const successor = successors.find(({ record }) => record.baseline);
  if (!successor || successors.some((other) => changeTogether(table, other))) return undefined;
  // The next attempt is for both.
  if (table.task?.kind === "schema_change" && isChangingSchema(successor.record)) return successor;
  // The successor may need its place among its relatives, or be waiting for the one that has its new name.
  const mayBeCircle =
    !next || hasRelatives(former) || hasRelatives(next) || isNameHeld(ledger, next, { countsDropped: false });
  return mayBeCircle ? undefined : successor;
}

/** What tables that change together must wait for. */
export function awaitedSuccessors(ledger: Ledger, changes: readonly Renaming[]): Awaited[] {
  return [...awaitedForNames(ledger, changes), ...awaitedInPlaces(ledger, changes)];
}

function awaitedForNames(ledger: Ledger, changes: readonly Renaming[]): Awaited[] {
  const departures = new Map(changes.flatMap(departuresOf).map((one) => [one.former.oid, one]));
  if (departures.size === 0) return [];
  const named = exportsByName(ledger);
  return [...departures.values()].flatMap((departure) => {
    const { former, present, next } = departure;
    // A parent that takes another's name is a successor itself, and whole only with its new partitions.
    const partition = present?.partitionKey ? awaitedCopyAmong(named(present)) : undefined;
    const isSuccessor = partition && next && isNameHeld(ledger, next);
    const successor = isSuccessor ? partition : awaitedAmong(ledger, departure, named(former));
    return successor ? { former, successor } : [];
  });
}

export function waitingForSuccessor({ name }: Pick<Export, "name">): TransientError {
  return new TransientError({
    code: CODE,
    message: `The table's copy stays as it is until the new ${name} is whole.`,
    hint: "Its change follows after that one has been copied.",
  });
}

/** It has done all of its change that a new table may need, so that one can be copied. */
export function awaitsSuccessor(table: Export): boolean {
  return waitsFor(CODE, table);
}
