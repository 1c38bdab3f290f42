import { countRows, lockForMerge, mergeStaging, type Merge, type MergeCounts } from "../../../destination/merge";
import { readParked } from "../../../destination/progress/parking";
import { saveChanges, saveRows } from "../../../destination/saved-rows";
import { differenceTableOf } from "../../../destination/scratch-tables";
import { analyze } from "../../../destination/staging";
import type { Lsn } from "../../../domain/lsn";
import { TableError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import type { QualifiedName } from "../../../postgres/quote";
import { alterAfterMerge, alterBeforeMerge, shedPartitionRules } from "../../../schema/ddl/alter-table";
import { createTable, finishTable } from "../../../schema/ddl/create-table";
import { incompatibilities } from "../../../schema/diff/compatibility";
import { named, TableChange } from "../../../schema/diff/table-change";
import { readTargets } from "../../../schema/read/target";
import type { TargetTable } from "../../../schema/read/types";
import { checkTargetCompatible } from "../../ledger/compatibility";
import { forEachTable } from "../../ledger/holding";
import type { Staged } from "./stage";

/** Autovacuum's own threshold: below it the planner's statistics are still good. */
const ANALYZE_FRACTION = 0.1;

async function readTarget(loader: Connection, name: QualifiedName): Promise<TargetTable | null> {
  return (await readTargets(loader, [name]))[0] ?? null;
}

function presentName({ table, baseline }: Staged): QualifiedName {
  return table.record.baseline ? table.record.table : baseline.definition;
}

function changeOf({ table, baseline }: Staged): TableChange {
  return new TableChange(table.record.baseline?.definition ?? baseline.definition, baseline.definition);
}

function mergeOf(one: Staged, live: TargetTable): Merge {
  const change = changeOf(one);
  const newColumns = change.to.columns.flatMap((column) => (change.earlierColumn(column) ? [] : column.name));
  const difference = differenceTableOf(one.table.record);
  return { live, staging: one.target, difference, keepsRows: one.keepsRows, newColumns };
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
  sourceId: string,
  { table, baseline, target }: Staged,
  position: Lsn,
): Promise<void> {
  if (table.parkedBytes === 0) return;
  const { keyColumns } = baseline.shape;
  const earlier = table.record.baseline?.definition.columns ?? [];
  const lasting = baseline.definition.columns.filter(
    ({ name, generated }) => generated === "no" && named(earlier, name),
  );
  const columns = keyColumns.length > 0 ? keyColumns : lasting.map(({ name }) => name);
  const changes = readParked(loader, table.id, { from: table.record.offset ?? 0n, to: position });
  await saveChanges(loader, { sourceId, table: table.name, kind: "changes" }, changes, { table: target, columns });
}

/** Counts what a merge would write, in the caller's transaction. */
export function previewTables(loader: Connection, staged: readonly Staged[]): Promise<MergeCounts[]> {
  return forEachTable(staged, async (one) => {
    const live = await readTarget(loader, presentName(one));
    if (!live) return { inserted: await countRows(loader, one.target), updated: 0, deleted: 0, kept: 0 };
    if (incompatibilities(one.baseline.definition, live).length > 0)
      throw new TableError({
        code: "preview_unavailable",
        message: "The two tables differ in their columns, so their rows cannot be compared.",
        hint: "Refresh the table without a preview.",
      });
    return mergeStaging(loader, mergeOf(one, live), true);
  });
}

/**
 * Makes the live tables equal to their staged copies, in the caller's transaction. All are locked before any is
 * written, and all have their rows before any gets its constraints, since partitions of one table change together.
 */
export async function mergeTables(
  loader: Connection,
  sourceId: string,
  staged: readonly Staged[],
  position: Lsn,
): Promise<MergeCounts[]> {
  const missing = new Set<Staged>();
  const lives = await forEachTable(staged, async (one) => {
    const live = await readTarget(loader, presentName(one));
    if (live) await lockForMerge(loader, live);
    else missing.add(one);
    return { ...one, live };
  });
  await forEachTable(lives, async ({ live, ...one }) => {
    if (live && one.table.record.savesRows && losesValues(one))
      await saveRows(loader, { sourceId, table: one.table.name, kind: "whole_table" }, live, `${ownRowsOf(live)} l`);
  });
  await forEachTable(staged, async ({ table, baseline }) => {
    if (table.record.baseline) await shedPartitionRules(loader, table.record.baseline.definition, baseline.definition);
  });
  await forEachTable(staged, async (one) => {
    const earlier = one.table.record.baseline?.definition;
    if (missing.has(one)) await createTable(loader, one.baseline.definition);
    else if (earlier)
      await alterBeforeMerge(loader, earlier, one.baseline.definition, one.keepsRows ? "partial_merge" : "merge");
  });
  const differences = await forEachTable(staged, async (one) => {
    const { table, baseline, rows } = one;
    const live = checkTargetCompatible(loader, baseline.definition, await readTarget(loader, baseline.definition));
    const merge = mergeOf(one, live);
    if (table.record.savesRows && !losesValues(one))
      merge.beforeLosing = (rowsSql) => saveRows(loader, { sourceId, table: table.name, kind: "rows" }, live, rowsSql);
    const difference = await mergeStaging(loader, merge, false);
    if (one.keepsRows && table.isArchive) await saveUnapplied(loader, sourceId, one, position);
    if (difference.inserted + difference.updated + difference.deleted > rows * ANALYZE_FRACTION)
      await analyze(loader, live);
    return difference;
  });
  // Indexes and constraints cannot be added to a table whose deferred checks are outstanding.
  await loader.execute("SET CONSTRAINTS ALL IMMEDIATE");
  await forEachTable(staged, async (one) => {
    const earlier = one.table.record.baseline?.definition;
    if (missing.has(one)) await finishTable(loader, one.baseline.definition);
    else if (earlier) await alterAfterMerge(loader, earlier, one.baseline.definition);
  });
  return differences;
}
