import { releaseStandIns } from "../../catalog/stand-in";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import type { Export } from "../export";
import type { Session } from "../session";

/** A copy or a change of schema is still to come, which will link the table to its relatives. */
function isUnsettled({ record, isReshaping }: Export): boolean {
  return record.status !== "dropped" && (!record.baseline || record.needsRefresh || isReshaping);
}

/**
 * For tables that are about to stream: they and their children lose their stand-ins, unless a link is still to come.
 * The last table of a family to get here therefore finds all the others settled.
 */
export async function settleInheritance(
  { ledger }: Session,
  writer: Connection,
  tables: readonly Export[],
): Promise<void> {
  const family = tables.flatMap(({ record: { baseline } }) => {
    const { definition } = baseline ?? {};
    if (!definition) return [];
    return [...(definition.inheritanceParents.length > 0 ? [definition] : []), ...definition.inheritanceChildren];
  });
  if (family.length === 0) return;
  const living = ledger.exports.filter(({ record }) => record.status !== "dropped");
  const exports = new Map(living.map((table) => [quoteName(table.record.table), table]));
  const isSettled = (name: QualifiedName): boolean => {
    const table = exports.get(quoteName(name));
    return !table || !isUnsettled(table);
  };
  const children = family.map((name) => ({
    ...name,
    inheritanceParents: exports.get(quoteName(name))?.record.baseline?.definition.inheritanceParents ?? [],
  }));
  await releaseStandIns(
    writer,
    children.filter((child) => [child, ...child.inheritanceParents].every(isSettled)),
  );
}
