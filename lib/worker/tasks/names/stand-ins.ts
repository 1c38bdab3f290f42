/**
 * A partitioned table that the upstream swaps in is whole only with its last partition. So it is copied under temporary
 * names, and its partitions then wait. Taking their own names is an ordinary change of schema, which moves readers' objects.
 */
import { vacateBelongings } from "../../../destination/names/dropped-copies";
import { underTemporaryNames } from "../../../export/mapping";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { quoteName, sameName } from "../../../postgres/quote";
import { lockHierarchies } from "../../../schema/ddl/advisory-lock";
import { needsItsName } from "../../../schema/ddl/create-table";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf, lineOf } from "../../../schema/read/ancestors";
import type { TableBody } from "../../../schema/read/definition-types";
import type { Export } from "../../ledger/export";
import { findShapeChanges } from "../../ledger/inspect";
import type { TaskContext } from "../context";
import { readDroppedParents } from "./parent-names";
import { awaitsSuccessor, uncopiedPartitionOf, waitingForSuccessor } from "./successors";
import { holderOf } from "./takeovers";

function tablesOf({ record: { baseline } }: Export): TableBody[] {
  return baseline ? lineOf(baseline.destination) : [];
}

function isStandIn(table: Export): boolean {
  const root = tablesOf(table).slice(1).at(-1);
  return root !== undefined && isTemporaryName(root.name);
}

/** The baseline under which a new table is to be copied. Call outside a transaction. */
export async function chooseNames(context: TaskContext, loader: Connection, baseline: Baseline): Promise<Baseline> {
  const { ledger } = context;
  const { destination } = baseline;
  const root = ancestorsOf(destination).at(-1);
  if (!root || needsItsName(destination)) return baseline;
  const living = ledger.exports.filter(({ state }) => state.name !== "dropped");
  const sibling = living.find((other) => tablesOf(other).at(-1)?.oid === root.oid);
  if (sibling && !isStandIn(sibling)) return baseline;
  const holders = living.filter((other) => tablesOf(other).some((table) => sameName(table, root)));
  if (!sibling && !holders.every(awaitsSuccessor)) return baseline;

  const parents = await readDroppedParents(context, loader);
  const replaced = lineOf(destination).filter(
    (table) => holderOf(ledger, table)?.state.name === "dropped" || parents.some((name) => sameName(name, table)),
  );
  if (!sibling && holders.length === 0 && !replaced.includes(root)) return baseline;
  // Only the tables get other names, so their indexes and sequences need their own.
  await loader.transaction(async () => {
    await lockHierarchies(loader);
    for (const table of replaced) await vacateBelongings(loader, table);
  });
  return { ...baseline, destination: underTemporaryNames(destination) };
}

/** Throws while a partition is missing. That one may need a later change of its parent, which therefore does not wait. */
export async function awaitWholeFamily(context: TaskContext, tables: readonly Export[]): Promise<void> {
  const standIns = tables.filter(isStandIn);
  const root = standIns
    .flatMap(({ record: { baseline } }) => (baseline ? ancestorsOf(baseline.definition) : []))
    .at(-1);
  const missing = root && uncopiedPartitionOf(context.ledger, quoteName(root));
  if (missing && (await findShapeChanges(context, standIns)).size === 0) throw waitingForSuccessor(missing);
}
