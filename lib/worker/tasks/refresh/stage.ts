import { withFormerLabels } from "../../../destination/progress/enum-labels";
import { stagingTableOf } from "../../../destination/scratch-tables";
import { createStaging, indexStaging } from "../../../destination/staging";
import { messageOf } from "../../../domain/problem";
import { mapKey } from "../../../export/mapping";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { refusesRows } from "../../../postgres/sqlstate";
import { createPrerequisites } from "../../../schema/ddl/prerequisites";
import { readTargets } from "../../../schema/read/target";
import type { Export } from "../../ledger/export";
import { recordEvents } from "../../ledger/scope";
import type { TaskContext } from "../context";
import { fillScratch } from "../copy/fill-scratch";
import { createNamedObjects } from "../copy/named-objects";
import type { Slice } from "../copy/slice";
import { resolveNameConflicts, yieldToSuccessor } from "../names/name-conflicts";
import type { Permit } from "../schema-change/permit";
import { prepareForPreview } from "./preview";
import { readChange, type Staged } from "./staged";

export interface Staging {
  permit: Permit;
  preview: boolean;
  deletesKeptRows: boolean;
}

/** Gives the destination what the table's new definition needs. */
async function prepare(
  context: TaskContext,
  permit: Permit,
  loader: Connection,
  table: Export,
  to: Baseline,
): Promise<void> {
  if (permit.binds(table)) permit.checkChange(table, await readChange(loader, table, to));
  const change = { table, from: table.record.baseline ?? to, to };
  await permit.prepare(table, change, loader, async () => {
    await resolveNameConflicts(context, loader, table, to.destination);
    const wanted = await withFormerLabels(loader, context.ledger.fence.sourceId, to.destination);
    await createPrerequisites(loader, wanted, table.record.baseline?.destination);
  });
  await yieldToSuccessor(context, loader, change);
}

/** Gives null where the table needs another slice. */
export async function stageTable(staging: Staging, slice: Slice): Promise<Staged | null> {
  const { context, table, shared, loader, controller } = slice;
  const name = stagingTableOf(table.record);
  const { keepsRows: isArchive, restriction } = shared.membershipOf(table);
  // The rows that a table holds before its first copy are not the publication's to keep.
  const keepsRows =
    restriction?.keepsDeleted === true ||
    (!staging.deletesKeptRows && (table.record.keepsRows || (isArchive && table.record.baseline !== null)));
  const { complete, key, rowFilter } = await shared.open(table, controller, async (source) => {
    const { destination, mapping, shape } = source.baseline;
    // Stored generated columns are copied as plain ones: the stream may carry them, even as the key.
    const columns = destination.columns.filter(({ generated }) => generated !== "virtual");
    const isStreamed = (name: string): boolean =>
      columns.some((column) => column.name === name && (column.generated === "no" || shape.identity === "key"));
    // An append-only table's key may come again after a delete that was never sent; applying it then overwrites.
    const wholeKey = mapKey(mapping, shape.keyColumns);
    const usableKey = wholeKey.every(isStreamed) ? wholeKey : [];
    if (!staging.preview) await prepare(context, staging.permit, loader, table, source.baseline);
    else await prepareForPreview(context, loader, { table, baseline: source.baseline, keepsRows }, controller.signal);
    await createNamedObjects(source, source.measure.namingValues, loader);
    const scratch = {
      table: name,
      columns: columns.map((column) => column.name),
      hasSameTypes: true,
      layout: [columns.map((column) => [column.name, column.type]), usableKey],
      create: () => createStaging(loader, name, columns, usableKey),
    };
    return { complete: await fillScratch(slice, source, scratch), key: usableKey, rowFilter: source.rowFilter };
  });
  if (!complete) return null;
  const { baseline, rows } = await complete();
  table.progress.phase = "index";
  await indexStaging(loader, name, key).catch(async (error: unknown) => {
    if (refusesRows(error)) await recordEvents(context, [[table, { type: "copy_dropped", cause: messageOf(error) }]]);
    throw error;
  });
  const [target] = await readTargets(loader, [name]);
  if (!target) throw new Error("the staging table is gone");
  return { table, baseline, target, rows, rowFilter, keepsRows, isArchive };
}
