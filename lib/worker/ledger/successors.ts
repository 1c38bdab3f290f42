/** Which exports have taken a name upstream, and what that means for a dropped table that keeps its place. No I/O. */
import type { Problem } from "../../domain/problem";
import { keptPlaceOf } from "../../export/kept-place";
import { problemOf, statusOf } from "../../export/status";
import { quoteName, sameName, type QualifiedName } from "../../postgres/quote";
import { isTemporaryName } from "../../schema/ddl/renames";
import { lineOf } from "../../schema/read/ancestors";
import type { TableBody } from "../../schema/read/definition-types";
import type { Export } from "./export";

/** Makes the server's spelling of a name comparable with ours. Two odd names that then look alike only wait for each other. */
export function withoutQuotes(sqlName: string): string {
  return sqlName.replaceAll('"', "");
}

export function keyOf(name: QualifiedName): string {
  return withoutQuotes(quoteName(name));
}

/** Gives for an upstream name the export that has it, or the partitions of the table that has it. */
export function exportsByName(exports: readonly Export[]): (name: QualifiedName) => readonly Export[] {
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

/** Whether its copy has, or is under, the name of `former` in place of that table. */
export function hasSucceeded({ record: { baseline } }: Export, former: TableBody): boolean {
  if (!baseline || isTemporaryName(baseline.destination.name)) return false;
  return lineOf(baseline.definition).some((one) => sameName(one, former) && one.oid !== former.oid);
}

function waitsFor(code: Problem["code"], { obstacle, record }: Export): boolean {
  return obstacle?.code === code || problemOf(record)?.code === code;
}

/** It has done all of its change that a new table may need, so that one can be copied. */
export function awaitsSuccessor(table: Export): boolean {
  return waitsFor("waiting_for_successor", table);
}

interface Succession {
  /** They have the dropped table's name upstream. */
  successors: readonly Export[];
  /** One of them, while they are on their way to taking it. */
  coming: Export | undefined;
}

/** Each of thousands of partitions may ask for the same parent's. */
export function successionsAmong(exports: readonly Export[]): (former: TableBody) => Succession {
  const known = new Map<number, Succession>();
  let named: ReturnType<typeof exportsByName> | undefined;
  const find = (former: TableBody): Succession => {
    const successors = (named ??= exportsByName(exports))(former);
    const isOver = successors.some((other) => hasSucceeded(other, former));
    return { successors, coming: isOver ? undefined : successors.find(({ record }) => statusOf(record) !== "failed") };
  };
  return (former) => {
    const succession = known.get(former.oid) ?? find(former);
    known.set(former.oid, succession);
    return succession;
  };
}

export function keptPlaces(exports: readonly Export[]): (Succession & { table: Export; former: TableBody })[] {
  const successionOf = successionsAmong(exports);
  return exports.flatMap((table) => {
    const former = keptPlaceOf(table.record)?.former;
    return former ? { table, former, ...successionOf(former) } : [];
  });
}

/** Those that keep a place for which nobody is coming, or only one that waits for a refresh which waits for the place. */
export function dueToLeavePlace(exports: readonly Export[]): Export[] {
  const places = keptPlaces(exports);
  const isHeldRefresh = (table: Export): boolean => table.state.name === "needs_refresh" && awaitsSuccessor(table);
  const holdsRefresh = places.length > 0 && exports.some(isHeldRefresh);
  const isInCircle = (table: Export): boolean =>
    isHeldRefresh(table) || (holdsRefresh && waitsFor("waiting_for_relatives", table));
  return places.flatMap(({ table, coming }) => (coming && !isInCircle(coming) ? [] : table));
}
