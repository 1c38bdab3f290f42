import { stagingTableOf } from "../../../destination/scratch-tables";
import { createStaging, indexStaging } from "../../../destination/staging";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { createPrerequisites } from "../../../schema/ddl/prerequisites";
import { readTargets } from "../../../schema/read/target";
import type { TargetTable } from "../../../schema/read/types";
import type { Export } from "../../ledger/export";
import type { SharedSnapshot } from "../../snapshot/shared-snapshot";
import { RowCopy, isWorthRanges } from "../copy/copy-rows";
import { createNamedObjects } from "../copy/named-objects";
import { resolveNameConflicts } from "../names/name-conflicts";

/** A table's fresh copy. */
export interface Staged {
  table: Export;
  baseline: Baseline;
  target: TargetTable;
  rows: number;
  /** Its rows that the upstream lacks are to stay. */
  keepsRows: boolean;
  /** Its publication leaves out deletes or truncates. */
  isArchive: boolean;
}

export async function stageTable(
  shared: SharedSnapshot,
  table: Export,
  loader: Connection,
  copy: AbortController,
  deletesKeptRows: boolean,
): Promise<Staged> {
  const staging = stagingTableOf(table.record);
  const { baseline, key, rows } = await shared.open(table, copy, async (source) => {
    const { definition, shape } = source.baseline;
    // Stored generated columns are copied as plain ones: the stream may carry them, even as the key.
    const columns = definition.columns.filter(({ generated }) => generated !== "virtual");
    const isStreamed = (name: string): boolean =>
      columns.some((column) => column.name === name && (column.generated === "no" || shape.identity === "key"));
    // An append-only table's key may come again after a delete that was never sent; applying it then overwrites.
    const usableKey = shape.keyColumns.every(isStreamed) ? shape.keyColumns : [];
    if (table.task?.kind === "refresh") await resolveNameConflicts(shared.session, loader, table, definition);
    await createPrerequisites(loader, definition, table.record.baseline?.definition);
    await createNamedObjects(source, source.measure.namingValues, loader);
    table.hasScratch = true;
    await createStaging(loader, staging, columns, usableKey);
    const rowCopy = new RowCopy(shared, table, source, {
      table: staging,
      columns: columns.map(({ name }) => name),
      hasSameTypes: true,
    });
    const copied = await (isWorthRanges(shared, source) ? rowCopy.inRanges(loader, copy) : rowCopy.whole(loader));
    return { baseline: source.baseline, key: usableKey, rows: copied };
  });
  table.phase = "index";
  await indexStaging(loader, staging, key);
  const [target] = await readTargets(loader, [staging]);
  if (!target) throw new Error("the staging table is gone");
  const isArchive = shared.membershipOf(table).keepsRows;
  // The rows that a table holds before its first copy are not the publication's to keep.
  const keepsRows = !deletesKeptRows && (table.record.keepsRows || (isArchive && table.record.baseline !== null));
  return { table, baseline, target, rows, keepsRows, isArchive };
}
