/**
 * A partitioned table is no export, so nothing stores its name in the destination, and the name in a partition's baseline
 * may since have passed to another table. It is found from below instead: as what its partitions are attached to.
 */
import { readParentNames } from "../../../destination/names/temporary-names";
import type { Connection } from "../../../postgres/connection";
import { sameName, type QualifiedName } from "../../../postgres/quote";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { changedMeanwhile } from "../../common/errors";
import type { Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";

interface Parent {
  oid: number;
  /** In the baseline of `below`, which is `depth` levels under it. */
  knownAs: QualifiedName;
  below: Export;
  depth: number;
}

export interface ParentCopy extends Parent {
  present: QualifiedName;
}

function parentsOf(below: Export): Parent[] {
  const { baseline } = below.record;
  const ancestors = baseline ? ancestorsOf(baseline.destination) : [];
  return ancestors.map((knownAs, depth) => ({ oid: knownAs.oid, knownAs, below, depth }));
}

/** By a parent's OID, the partition that it was last found by. Each of thousands of siblings asks for the same one. */
const witnesses = new WeakMap<Ledger, Map<number, Export>>();

/** Undefined unless it has a copied partition that is not dropped. */
export function livingParent(ledger: Ledger, oid: number): Parent | undefined {
  const above = (below: Export | undefined): Parent | undefined =>
    below && below.state.name !== "dropped" && ledger.has(below)
      ? parentsOf(below).find((parent) => parent.oid === oid)
      : undefined;
  const known = witnesses.get(ledger) ?? new Map<number, Export>();
  const parent = above(known.get(oid)) ?? above(ledger.exports.find(above));
  if (parent) witnesses.set(ledger, known.set(oid, parent.below));
  return parent;
}

async function locate(loader: Connection, parents: readonly Parent[]): Promise<ParentCopy[]> {
  const places = parents.map(({ below, depth }) => ({ partition: below.record.table, depth }));
  const names = await readParentNames(loader, places);
  return parents.flatMap((parent, place) => {
    const present = names[place];
    return present ? { ...parent, present } : [];
  });
}

/** All of the source's. One that has a living partition is known by that one. */
export function readParentCopies({ exports }: Ledger, loader: Connection): Promise<ParentCopy[]> {
  const parents = new Map<number, Parent>();
  for (const parent of exports.flatMap(parentsOf))
    if (!parents.has(parent.oid) || parent.below.state.name !== "dropped") parents.set(parent.oid, parent);
  return locate(loader, [...parents.values()]);
}

/** Of those of a table's parents that have a living partition, nearest first. */
export function readOwnParentCopies(
  ledger: Ledger,
  loader: Connection,
  definition: DestinationDefinition,
): Promise<ParentCopy[]> {
  const parents = ancestorsOf(definition).flatMap(({ oid }) => livingParent(ledger, oid) ?? []);
  return locate(loader, parents);
}

/** Whether it has yet to get the name `wanted`. Where the upstream has not renamed it, another name is the user's choice. */
export function awaitsName({ present, knownAs }: ParentCopy, wanted: QualifiedName): boolean {
  return !sameName(present, wanted) && (isTemporaryName(present.name) || !sameName(knownAs, wanted));
}

/**
 * For a new partition that has just been attached. Its siblings may have taken their parent to another name during its
 * copy, and then it has made a second one under the old name.
 */
export async function refuseSecondParent(
  ledger: Ledger,
  loader: Connection,
  definition: DestinationDefinition,
): Promise<void> {
  const copies = await readOwnParentCopies(ledger, loader, definition);
  const isSecond = ancestorsOf(definition).some((own) =>
    copies.some((copy) => copy.oid === own.oid && awaitsName(copy, own)),
  );
  if (isSecond) throw changedMeanwhile();
}
