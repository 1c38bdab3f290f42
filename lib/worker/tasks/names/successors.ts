/**
 * The other half of a swap. A table that was renamed to make way for another does not take its copy away from the name
 * before the other is whole, and neither do the partitions of such a table. Their change waits. It then goes on from the
 * temporary name that the takeover gives, or in one transaction with the successor's own. In the same way a partition or a
 * child that was dropped to make way keeps its place in its parent.
 */
import { isDeepStrictEqual } from "node:util";
import { TransientError } from "../../../domain/problem";
import type { SchemaChange } from "../../../export/plan";
import { isChangingSchema } from "../../../export/status";
import { quoteName, sameName } from "../../../postgres/quote";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf, lineOf } from "../../../schema/read/ancestors";
import type { TableBody, TableDefinition } from "../../../schema/read/definition-types";
import { baselineOf, type Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";
import { exportsByName, hasSucceeded, keptPlaces, keyOf, withoutQuotes } from "../../ledger/successors";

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

export function awaitedCopyAmong(tables: readonly Export[]): Export | undefined {
  return tables.find(({ record }) => !record.baseline);
}

/** What is done through a parent would also be done to a dropped table that keeps its place there, and to its rows. */
function awaitedInPlaces({ exports }: Ledger, changes: readonly Renaming[]): Awaited[] {
  const [places, [first]] = [keptPlaces(exports), changes];
  if (places.length === 0 || !first) return [];
  const altered = changes.filter(({ from, to }) => !isDeepStrictEqual(from.destination, to.destination));
  const family = altered.flatMap(({ from }) => lineOf(from.definition));
  const [oids, names] = [new Set(family.map(({ oid }) => oid)), new Set(family.map(quoteName))];
  return places.flatMap(({ table, former, successors, coming }) => {
    const { definition } = baselineOf(table);
    const isReached =
      ancestorsOf(definition).some(({ oid }) => oids.has(oid)) ||
      definition.inheritanceParents.some((parent) => names.has(quoteName(parent)));
    const isTraded = successors.some((other) => changeTogether(first.table, other));
    return isReached && !isTraded ? { former, successor: coming ?? table } : [];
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
  const named = exportsByName(ledger.exports);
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
    code: "waiting_for_successor",
    message: `The table's copy stays as it is until the new ${name} is whole.`,
    hint: "Its change follows after that one has been copied.",
  });
}
