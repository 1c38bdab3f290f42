/**
 * A new table with relatives cannot always take its name by itself. A partitioned table is whole only with its last
 * partition, and a partition or a child needs the place that its predecessor still has. So it is copied as a stand-in: under
 * temporary names, and apart from the family that readers use. Taking its own names and its place is then an ordinary change
 * of schema, in one transaction with that of the tables which make way.
 */
import { isAnyTaken } from "../../../destination/names/temporary-names";
import { keptPlaceOf } from "../../../export/kept-place";
import { asStandIn } from "../../../export/mapping";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { quoteName, type QualifiedName } from "../../../postgres/quote";
import { lockHierarchies } from "../../../schema/ddl/advisory-lock";
import { isTemporaryName, temporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf, lineOf } from "../../../schema/read/ancestors";
import type { TableBody } from "../../../schema/read/definition-types";
import type { Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";
import { exportsByName } from "../../ledger/successors";
import type { TaskContext } from "../context";
import { isDropped, readHoldings, vacateDroppedHolders, type Holding } from "./holders";
import { awaitHolders } from "./name-conflicts";
import { awaitsName, readOwnParentCopies, type ParentCopy } from "./parent-names";
import { awaitedCopyAmong, hasRelatives, waitingForSuccessor } from "./successors";

/**
 * The names of a stand-in and of the parents that it is attached to, nearest first. Null where it needs none.
 * `fresh` are the tables of `line` below the nearest of `copies`.
 */
function standInNames(
  line: readonly TableBody[],
  fresh: readonly TableBody[],
  copies: readonly ParentCopy[],
  holdings: readonly Holding[],
  isApart: boolean,
): QualifiedName[] | null {
  const temporary = fresh.map(({ schema, oid }) => ({ schema, name: temporaryName("stand-in", oid) }));
  const [nearest] = copies;
  const joinsStandIn = nearest && isTemporaryName(nearest.knownAs.name) && isTemporaryName(nearest.present.name);
  // Of a dropped table that has left its place, the name alone passes as well at the end of the copy.
  const passesAlone = (holding: Holding): boolean =>
    holding.wanted === line[0] &&
    isDropped(holding) &&
    !keptPlaceOf(holding.holder.record) &&
    holding.wanted.inheritanceChildren.length === 0;
  const contested = holdings.filter((holding) => !passesAlone(holding));
  const top = fresh.findLastIndex((table) => contested.some(({ wanted }) => wanted === table));
  if (isApart) return temporary;
  if (top >= 0 && !joinsStandIn) return temporary.slice(0, top + 1);
  // Its siblings' change renames their parents, so it joins them under the name that there is.
  const isAhead = copies.some((copy) => line.some((table) => table.oid === copy.oid && awaitsName(copy, table)));
  return nearest && isAhead ? [...temporary, nearest.present] : null;
}

/** Whether it is to be copied apart from all of its relatives, or that has begun. It joins them in their change. */
function staysApart({ misfits, record: { copy } }: Export, fresh: readonly TableBody[]): boolean {
  const begun = copy ? lineOf(copy.baseline.destination) : [];
  return misfits || (begun.length === fresh.length && begun.every(({ name }) => isTemporaryName(name)));
}

/** The baseline under which a new table is to be copied. Call outside a transaction. */
export async function chooseNames(
  context: TaskContext,
  loader: Connection,
  table: Export,
  baseline: Baseline,
): Promise<{ baseline: Baseline; isStandIn: boolean }> {
  const { ledger } = context;
  const { destination } = baseline;
  if (!hasRelatives(destination)) return { baseline, isStandIn: false };
  const line = lineOf(destination);
  const copies = await readOwnParentCopies(ledger, loader, destination);
  const nearest = line.findIndex(({ oid }) => oid === copies[0]?.oid);
  const fresh = nearest < 0 ? line : line.slice(0, nearest);
  // Finding holders looks at every export, which for each of thousands would take longer than their rows.
  const mayBeHeld = await isAnyTaken(loader, fresh.map(quoteName));
  const holdings = mayBeHeld ? await readHoldings(ledger, loader, table, fresh) : [];
  const names = standInNames(line, fresh, copies, holdings, staysApart(table, fresh));
  if (!names) return { baseline, isStandIn: false };

  await awaitHolders(context, table, holdings);
  // Only the tables get other names, so their indexes and sequences need their own.
  if (holdings.some(isDropped))
    await loader.transaction(async () => {
      await lockHierarchies(loader);
      await vacateDroppedHolders(loader, table, holdings);
    });
  return { baseline: { ...baseline, destination: asStandIn(destination, names) }, isStandIn: true };
}

/** The upstream names of the tables that a stand-in shows only together with: its parents' other partitions, and its children. */
function familyOf({ definition, destination }: Baseline): QualifiedName[] {
  const hidden = ancestorsOf(destination).filter(({ name }) => isTemporaryName(name));
  const parents = ancestorsOf(definition).filter(({ oid }) => hidden.some((one) => one.oid === oid));
  return [...parents, ...(destination.inheritanceChildren.length === 0 ? definition.inheritanceChildren : [])];
}

/** Throws while a partition or a child of a stand-in is still to be copied. */
export function awaitWholeFamily(ledger: Ledger, tables: readonly Export[]): void {
  const names = tables.flatMap(({ record: { baseline } }) => (baseline ? familyOf(baseline) : []));
  if (names.length === 0) return;
  const distinct = new Map(names.map((name) => [quoteName(name), name]));
  const missing = awaitedCopyAmong([...distinct.values()].flatMap(exportsByName(ledger.exports)));
  if (missing) throw waitingForSuccessor(missing);
}
