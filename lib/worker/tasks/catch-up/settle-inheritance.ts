import { TableFailure } from "../../../destination/apply/apply-changes";
import type { Connection } from "../../../postgres/connection";
import { sameName, quoteName, type QualifiedName } from "../../../postgres/quote";
import { releasePlaceholders } from "../../../schema/ddl/placeholder-parent";
import type { TableBody } from "../../../schema/read/definition-types";
import type { Export } from "../../ledger/export";
import { successionsAmong } from "../../ledger/successors";
import type { TaskContext } from "../context";

/** A copy or a change of schema is still to come, which will link the table to its relatives. */
function isUnsettled({ state }: Export): boolean {
  return !["catching_up", "streaming", "held", "dropped"].includes(state.name);
}

/**
 * For tables that are about to stream: they and their children lose their placeholder parents, unless a link is still to come.
 * The last table of a family to get here therefore finds all the others settled.
 */
export async function settleInheritance(
  { ledger, worker }: TaskContext,
  writer: Connection,
  tables: readonly Export[],
): Promise<void> {
  const definitions = tables.flatMap(({ record }) => record.baseline?.destination ?? []);
  const living = ledger.exports.filter(({ state }) => state.name !== "dropped");
  // A parent's own definition lacks the children that came after it.
  const isOfFamily = (child: TableBody): boolean =>
    child.inheritanceParents.some((parent) => definitions.some((one) => one === child || sameName(one, parent)));
  const family = [
    ...living.flatMap(({ record: { baseline } }) =>
      baseline && isOfFamily(baseline.destination) ? baseline.destination : [],
    ),
    ...definitions.flatMap(({ inheritanceChildren }) => inheritanceChildren),
  ];
  if (family.length === 0) return;
  const exports = new Map(living.map((table) => [quoteName(table.record.table), table]));
  // A stand-in has another name, while the one that it is to get is still a dropped table's.
  const successionOf = successionsAmong(ledger.exports);
  const coming = new Map(
    ledger.exports.flatMap(({ record: { state, table, baseline } }) =>
      state.name === "dropped" && baseline ? [[quoteName(table), successionOf(baseline.definition).coming]] : [],
    ),
  );
  const isSettled = (name: QualifiedName): boolean => {
    const table = exports.get(quoteName(name)) ?? coming.get(quoteName(name));
    return !table || !isUnsettled(table);
  };
  const children = family.map((name) => ({
    ...name,
    inheritanceParents: exports.get(quoteName(name))?.record.baseline?.destination.inheritanceParents ?? [],
  }));
  // The child itself, or else the parent for whose sake it is linked.
  const blame = (child: QualifiedName, error: unknown): never => {
    const parents = children.find((one) => sameName(one, child))?.inheritanceParents ?? [];
    const isParent = ({ record }: Export): boolean =>
      parents.some((parent) => sameName(parent, record.table)) ||
      (record.baseline?.destination.inheritanceChildren ?? []).some((one) => sameName(one, child));
    const culprit = tables.find(({ record }) => sameName(record.table, child)) ?? tables.find(isParent);
    throw culprit ? new TableFailure(culprit, error) : error;
  };
  const refused = await releasePlaceholders(
    writer,
    children.filter((child) => [child, ...child.inheritanceParents].every(isSettled)),
    blame,
  );
  for (const { child, parent } of refused)
    worker.addEvent({
      level: "warning",
      code: "not_linked",
      table: exports.get(quoteName(child))?.name,
      message: `In the destination ${quoteName(child)} does not inherit from ${quoteName(parent)}, whose columns, checks or owner differ there.`,
    });
}
