/**
 * Gets a first copy's rows into the destination so that no reader finds the table part-filled. A small new table is created
 * and filled in one transaction, and a large one under a hidden name, as is one that replaces another table. An existing
 * empty one is filled in one transaction: if it is large, from staging.
 */
import { lockForMerge } from "../../../destination/merge";
import { withFormerLabels } from "../../../destination/progress/enum-labels";
import { findReaders } from "../../../destination/readers";
import { hiddenTableOf, stagingTableOf } from "../../../destination/scratch-tables";
import { createStaging, insertStaged, renameTable } from "../../../destination/staging";
import type { Lsn } from "../../../domain/lsn";
import { TableError } from "../../../domain/problem";
import type { Baseline, StoredCopy } from "../../../export/record";
import { hasRows } from "../../../postgres/own-rows";
import { quoteName, type QualifiedName } from "../../../postgres/quote";
import { hidesData } from "../../../rules/restriction";
import { createTable } from "../../../schema/ddl/create-table";
import { addIndexUnlessBuilt, indexesForHidden } from "../../../schema/ddl/hidden-indexes";
import { createPrerequisites } from "../../../schema/ddl/prerequisites";
import { createTableSql } from "../../../schema/ddl/table-ddl";
import type { TargetTable } from "../../../schema/read/types";
import { pause } from "../../common/waiting";
import { checkTargetCompatible } from "../../ledger/compatibility";
import type { OpenTable } from "../../snapshot/shared-snapshot";
import { copyAllRows } from "./copy-rows";
import { fillScratch, isPaged } from "./fill-scratch";
import { retryReplacing } from "./reveal";
import type { Slice } from "./slice";

const READER_POLL_MS = 100;

/** The rows are in, and the transaction that will show them is open. */
export interface Filled {
  baseline: Baseline;
  offset: Lsn;
  rows: number;
  created: boolean;
  kept?: boolean;
  hidden?: QualifiedName;
  /** The indexes that it has already. */
  built?: string[];
  /** Its changes are parked only while this is stored. */
  stored?: StoredCopy;
}

/**
 * What is left to do once the table is done with the snapshot. That gives "merge" where the rows that the destination's
 * table holds are to be merged. Null where the table needs another slice.
 */
export type Filling = (() => Promise<Filled | "merge">) | null;

const done =
  (result: Filled | "merge"): Filling =>
  () =>
    Promise.resolve(result);

/** Ranges are not frozen, so a reader whose snapshot is older than the last of them would find the table part-filled. */
async function awaitOlderReaders({ table, loader, controller }: Slice): Promise<void> {
  for (let readers = await findReaders(loader); readers.length > 0; readers = await findReaders(loader, readers)) {
    table.obstacle = {
      code: "waiting_for_readers",
      message: `The table is copied. Transactions in the destination that began before that would see a part of it: process ${readers.map(({ pid }) => pid).join(", ")}.`,
      hint: "It appears once they have ended.",
    };
    await pause(READER_POLL_MS, controller.signal);
  }
}

export async function fillNew(slice: Slice, source: OpenTable, replaces: boolean): Promise<Filling> {
  const { context, shared, table, loader, controller } = slice;
  const { destination: definition } = source.baseline;
  const columns = definition.columns.filter(({ generated }) => generated === "no").map(({ name }) => name);
  const hidden = hiddenTableOf({ id: table.id, table: definition });
  const { kept: copy } = slice;
  await createPrerequisites(loader, await withFormerLabels(loader, context.ledger.fence.sourceId, definition));
  if (replaces && !copy) await retryReplacing({ context, table, loader, copy: controller }, definition, hidden);
  if (!copy && (!isPaged(slice, source) || source.measure.namingValues.length > 0)) {
    await loader.execute("BEGIN");
    await createTable(loader, definition, replaces ? hidden : undefined);
    const target = { table: replaces ? hidden : definition, columns, hasSameTypes: true, freeze: true };
    const [rows, offset] = [await copyAllRows(slice, source, target), shared.snapshot.consistentPoint];
    return done({ baseline: source.baseline, offset, rows, created: true, ...(replaces && { hidden }) });
  }

  const complete = await fillScratch(slice, source, {
    table: hidden,
    columns,
    hasSameTypes: true,
    layout: [createTableSql(definition, loader.major), definition.inheritanceParents.map(quoteName)],
    create: async () => {
      await createTable(loader, definition, replaces ? hidden : undefined);
      // Created under its own name where it can be, so that its constraints are named after that however long it is.
      if (!replaces) await renameTable(loader, definition, hidden.name);
    },
  });
  if (!complete) return null;
  return async () => {
    const stored = await complete();
    const { baseline, position: offset, rows } = stored;
    table.progress.phase = "index";
    const indexes = indexesForHidden(definition);
    for (const index of indexes) if (await addIndexUnlessBuilt(loader, definition, hidden, index)) slice.advanced();
    await awaitOlderReaders(slice);
    await loader.execute("BEGIN");
    return { baseline, offset, rows, created: true, hidden, stored, built: indexes.map(({ name }) => name) };
  };
}

/** Begins the transaction that fills it. False where the rows that it holds are to be merged. */
async function lockEmpty({ table, loader }: Slice, target: TargetTable): Promise<boolean> {
  await loader.execute("BEGIN");
  await lockForMerge(loader, target);
  if (!(await hasRows(loader, target))) return true;
  await loader.execute("ROLLBACK");
  if (table.record.existingRows === "merge") return false;
  throw new TableError({
    code: "destination_not_empty",
    message: "The destination table already holds rows.",
    hint: "Empty or drop it and the copy starts by itself, or refresh the table to overwrite them with the upstream's.",
  });
}

export async function fillExisting(slice: Slice, source: OpenTable, target: TargetTable): Promise<Filling> {
  const { shared, table, loader } = slice;
  const { baseline } = source;
  const found = { baseline, offset: shared.snapshot.consistentPoint, created: false };
  checkTargetCompatible(loader, baseline.destination, target);
  // Rows that are there may not be under the table's rule.
  if (table.record.existingRows === "keep" && !hidesData(baseline.restriction) && (await hasRows(loader, target))) {
    await loader.execute("BEGIN");
    return done({ ...found, rows: 0, kept: true });
  }
  if (!(await lockEmpty(slice, target))) return done("merge");
  const written = baseline.destination.columns.flatMap(({ name, type }) => {
    const counterpart = target.columns.find((column) => column.name === name);
    return counterpart && !counterpart.generated
      ? { name, type: counterpart.type, isSame: counterpart.type === type }
      : [];
  });
  const into = { columns: written.map(({ name }) => name), hasSameTypes: written.every(({ isSame }) => isSame) };
  if (!slice.kept && !(source.isResumable && isPaged(slice, source)))
    return done({ ...found, rows: await copyAllRows(slice, source, { ...into, table: target }) });

  await loader.execute("ROLLBACK");
  const staging = stagingTableOf(table.record);
  const create = (): Promise<void> => createStaging(loader, staging, written, []);
  const complete = await fillScratch(slice, source, { ...into, table: staging, layout: written, create });
  if (!complete) return null;
  return async () => {
    const copy = await complete();
    table.progress.phase = "merge";
    if (!(await lockEmpty(slice, target))) return "merge";
    await insertStaged(loader, staging, target, into.columns, baseline.destination.searchPath);
    return { baseline: copy.baseline, offset: copy.position, rows: copy.rows, created: false, stored: copy };
  };
}
