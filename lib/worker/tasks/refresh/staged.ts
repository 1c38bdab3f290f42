import type { Merge, MergeCounts } from "../../../destination/merge";
import { differenceTableOf } from "../../../destination/scratch-tables";
import type { TableRefresh } from "../../../domain/jobs/job";
import { sentencesOf, type SchemaChange } from "../../../export/plan";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { mergeOrigin } from "../../../schema/ddl/alter-columns";
import { TableChange } from "../../../schema/diff/table-change";
import { readTargets } from "../../../schema/read/target";
import type { TargetTable } from "../../../schema/read/types";
import type { Export } from "../../ledger/export";
import type { Alteration } from "../schema-change/alter-tables";

/** A table's fresh copy. */
export interface Staged {
  table: Export;
  baseline: Baseline;
  target: TargetTable;
  rows: number;
  rowFilter: string | null;
  /** Its rows that the upstream lacks are to stay. */
  keepsRows: boolean;
  /** Its publication or its rule leaves out deletes or truncates. */
  isArchive: boolean;
}

/** What a refresh did to one table, or would do. */
export type Refreshed = TableRefresh & MergeCounts;

/** Before its first copy, a table is taken to have had the definition that it has now. */
export async function readChange(loader: Connection, { record }: Export, to: Baseline): Promise<SchemaChange> {
  const from = record.baseline ?? to;
  const [live = null] = await readTargets(loader, [from.destination]);
  return { from, to, live };
}

export async function readAlteration(
  loader: Connection,
  { table, baseline, keepsRows }: Pick<Staged, "table" | "baseline" | "keepsRows">,
): Promise<Alteration> {
  return { table, origin: mergeOrigin(keepsRows), ...(await readChange(loader, table, baseline)) };
}

export function changeOf({ table, baseline }: Staged): TableChange {
  return new TableChange((table.record.baseline ?? baseline).destination, baseline.destination);
}

export function mergeOf(one: Staged, live: TargetTable): Merge {
  const change = changeOf(one);
  const newColumns = change.to.columns.flatMap((column) => (change.earlierColumn(column) ? [] : column.name));
  const difference = differenceTableOf(one.table.record);
  return { live, staging: one.target, difference, keepsRows: one.keepsRows, newColumns };
}

export function withChange(counts: MergeCounts, change: SchemaChange, ddl: string[]): Refreshed {
  return ddl.length > 0 ? { ...counts, changes: sentencesOf(change), ddl } : counts;
}
