/**
 * The other half of a swap. A table that was renamed to make way for another does not take its copy away from the name
 * before the other is whole. Its change waits, and goes on from the temporary name that the takeover gives it.
 */
import { namesOf } from "../../../destination/names/temporary-names";
import { TransientError } from "../../../domain/problem";
import type { SchemaChange } from "../../../export/plan";
import { problemOf } from "../../../export/status";
import { quoteName, sameName } from "../../../postgres/quote";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import type { Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";
import { withoutQuotes } from "../schema-change/relatives";
import { predecessorOf } from "./takeovers";

export type Renaming = Pick<SchemaChange, "from" | "to"> & { table: Export };

const CODE = "waiting_for_successor";

function leavesName({ from, to }: Renaming): boolean {
  const isRenamed = from.shape.sqlName !== to.shape.sqlName;
  return isRenamed && !sameName(from.destination, to.destination) && !isTemporaryName(from.destination.name);
}

function hasRelatives({ partitionOf, inheritanceParents, inheritanceChildren }: DestinationDefinition): boolean {
  return partitionOf !== null || inheritanceParents.length + inheritanceChildren.length > 0;
}

/** `parent` is an upstream name. */
export function uncopiedPartitionOf({ exports }: Ledger, parent: string): Export | undefined {
  return exports.find(
    ({ record: { baseline, chosenAs }, upstream }) =>
      !baseline &&
      [...upstream.ancestors, ...chosenAs.ancestors.map(({ sqlName }) => sqlName)]
        .map(withoutQuotes)
        .includes(withoutQuotes(parent)),
  );
}

/** The export that `change` must wait for. It waits for none that might in turn be waiting for it. */
export function awaitedSuccessor(ledger: Ledger, change: Renaming): Export | undefined {
  const { table, from, to } = change;
  // A successor may need its place among its relatives, or their part of the change.
  if (!leavesName(change) || hasRelatives(from.destination) || hasRelatives(to.destination)) return undefined;
  const successor = ledger.exports.find(
    (other) => other.name === from.shape.sqlName && other.state.name !== "dropping" && other.state.name !== "dropped",
  );
  if (!successor) return uncopiedPartitionOf(ledger, from.shape.sqlName);
  if (successor === table || (table.task && successor.task === table.task)) return undefined;
  const { baseline } = successor.record;
  if (!baseline) return successor;
  const holder = predecessorOf(ledger, table, to.destination);
  const mayBeCircle = holder !== undefined && holder.state.name !== "dropped";
  return mayBeCircle || baseline.shape.sqlName === from.shape.sqlName ? undefined : successor;
}

export function waitingForSuccessor({ name }: Pick<Export, "name">): TransientError {
  return new TransientError({
    code: CODE,
    message: `The table's copy keeps its present name until the new ${name} is whole.`,
    hint: "It is renamed after that one has been copied.",
  });
}

/** It has done all of its change that a new table may need, so that one can be copied. */
export function awaitsSuccessor({ obstacle, record }: Export): boolean {
  return obstacle?.code === CODE || problemOf(record)?.code === CODE;
}

/** The quoted names of the table and its indexes that its change leaves free. */
export function namesGivenUp({ from, to }: Renaming): Set<string> {
  const indexes = from.destination.indexes.filter(({ name }) => !isTemporaryName(name));
  const kept = new Set(namesOf(to.destination));
  return new Set(namesOf({ ...from.destination, indexes }).filter((name) => !kept.has(name)));
}

/** Partitions whose parent takes another's name go before that one's, which would leave with the readers' objects. */
export function takersFirst<One extends Renaming>(changes: readonly One[]): One[] {
  const holders = new Map(
    changes.flatMap(({ from }) => ancestorsOf(from.destination).map((one) => [quoteName(one), one.oid])),
  );
  const takes = ({ to }: One): boolean =>
    ancestorsOf(to.destination).some((parent) => (holders.get(quoteName(parent)) ?? parent.oid) !== parent.oid);
  return [...changes.filter(takes), ...changes.filter((one) => !takes(one))];
}
