import { lockForMerge, mergeStaging, type MergeCounts } from "../../../destination/merge";
import { readParked } from "../../../destination/progress/parking";
import { remaskRows } from "../../../destination/remask";
import { saveChanges, saveRows } from "../../../destination/saved-rows";
import { analyze } from "../../../destination/staging";
import type { Lsn } from "../../../domain/lsn";
import { offsetOf } from "../../../export/states";
import { isArchive } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import { keepsOutTheSame } from "../../../rules/restriction";
import { named } from "../../../schema/diff/table-change";
import { readTargets } from "../../../schema/read/target";
import { checkTargetCompatible } from "../../ledger/compatibility";
import { forEachTable } from "../../ledger/culprit";
import type { Takeovers } from "../names/takeovers";
import { statementsOf, alterTables } from "../schema-change/alter-tables";
import type { Permit } from "../schema-change/permit";
import { changeOf, mergeOf, readAlteration, withChange, type Refreshed, type Staged } from "./staged";

/** Autovacuum's own threshold: below it the planner's statistics are still good. */
const ANALYZE_FRACTION = 0.1;

interface MergeOrder {
  sourceId: string;
  /** Where the staged copies stand. */
  position: Lsn;
  permit: Permit;
  maskKey: string;
  takeovers: Takeovers;
}

/** Whether its new shape drops a column or changes a type, which may cost every row a value. */
function losesValues(one: Staged): boolean {
  const change = changeOf(one);
  return change.from.columns.some(
    (old) => !change.to.columns.some((column) => change.earlierColumn(column) === old && column.type === old.type),
  );
}

/** Rows that were written and then deleted upstream while an archive waited for this refresh are not in the fresh copy. */
async function saveUnapplied(
  loader: Connection,
  { table, baseline, target }: Staged,
  { sourceId, position }: MergeOrder,
): Promise<void> {
  if (table.parkedBytes === 0) return;
  const { keyColumns } = baseline.shape;
  const earlier = table.record.baseline?.definition.columns ?? [];
  const lasting = baseline.definition.columns.filter(
    ({ name, generated }) => generated === "no" && named(earlier, name),
  );
  const columns = keyColumns.length > 0 ? keyColumns : lasting.map(({ name }) => name);
  const changes = readParked(loader, table.id, { from: offsetOf(table.state, position), to: position });
  await saveChanges(loader, { sourceId, table: table.name, kind: "changes" }, changes, { table: target, columns });
}

async function mergeRows(loader: Connection, one: Staged, order: MergeOrder): Promise<MergeCounts> {
  const { table, baseline, rows } = one;
  const [found = null] = await readTargets(loader, [baseline.destination]);
  const live = checkTargetCompatible(loader, baseline.destination, found);
  const merge = mergeOf(one, live);
  const saved = { sourceId: order.sourceId, table: table.name, kind: "rows" } as const;
  if (table.record.savesRows && !losesValues(one))
    merge.beforeLosing = (rowsSql) => saveRows(loader, saved, live, rowsSql);
  const [from, to] = [(table.record.baseline ?? baseline).restriction, baseline.restriction];
  const hasNewRule = !keepsOutTheSame(from, to);
  if (one.keepsRows && hasNewRule)
    await remaskRows(loader, {
      live,
      shape: baseline.shape,
      from,
      to,
      rowFilter: one.rowFilter,
      maskKey: order.maskKey,
    });
  const counts = await mergeStaging(loader, merge, false);
  if (one.keepsRows && isArchive(table.record) && !hasNewRule) await saveUnapplied(loader, one, order);
  if (counts.inserted + counts.updated + counts.deleted > rows * ANALYZE_FRACTION) await analyze(loader, live);
  return counts;
}

/** Makes the live tables equal to their staged copies, in the caller's transaction. All are locked before any is written. */
export async function mergeTables(
  loader: Connection,
  staged: readonly Staged[],
  order: MergeOrder,
): Promise<(Staged & { refreshed: Refreshed })[]> {
  const { sourceId, permit, takeovers } = order;
  await takeovers.survey(loader);
  const alterations = await forEachTable(staged, async (one) => {
    const alteration = await readAlteration(loader, one);
    // Before its first copy, the table under its name is its predecessor's.
    if (!one.table.record.baseline && takeovers.takenBy(one.table)) alteration.live = null;
    if (alteration.live) await lockForMerge(loader, alteration.live);
    permit.checkChange(one.table, alteration);
    return { ...one, ...alteration };
  });
  await forEachTable(alterations, async ({ live, ...one }) => {
    if (live && one.table.record.savesRows && losesValues(one))
      await saveRows(loader, { sourceId, table: one.table.name, kind: "whole_table" }, live, `${ownRowsOf(live)} l`);
  });
  const { written, ddl } = await alterTables(loader, alterations, takeovers, () =>
    forEachTable(alterations, async (one) => ({ one, counts: await mergeRows(loader, one, order) })),
  );
  const ran = permit.checkStatements(ddl);
  return written.map(({ one, counts }) => ({
    ...one,
    refreshed: withChange(counts, one, statementsOf(ran, one.table)),
  }));
}
