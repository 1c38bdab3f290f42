/** A source's tables in a few numbers, so that the list of sources need not read them all. */
import { byTableName } from "./table-order";
import type { ExportView } from "./view";

type Tallied = Pick<
  ExportView,
  | "table"
  | "status"
  | "error"
  | "refreshing"
  | "append_only"
  | "drift"
  | "snapshot_committed"
  | "snapshot_records_known"
  | "snapshot_records_staged"
> & {
  /** Null for a table that is level with the source. */
  position: Pick<ExportView, "lag_seconds"> | null;
};

export interface TableCount {
  count: number;
  /** The first few by name, failed ones before others. */
  some: Pick<ExportView, "table" | "status" | "error">[];
}

export interface TableTally {
  /** Without those that were dropped upstream. */
  total: number;
  /** Being copied, refreshed or caught up. */
  busy: number;
  /** Whose updates and deletes are not replicated. */
  append_only: number;
  stopped: TableCount;
  drifted: TableCount;
  /** Of the copied table that is furthest behind, among those that are not level with the source. */
  lag_seconds: number;
  snapshot_records_known: number;
  snapshot_records_staged: number;
  snapshot_committed: boolean;
}

const NAMED_MAX = 3;

export function isStopped({ status }: Pick<ExportView, "status">): boolean {
  return status === "held" || status === "failed";
}

export function isBusy({ status, refreshing }: Pick<ExportView, "status" | "refreshing">): boolean {
  return refreshing || status === "pending" || status === "snapshotting" || status === "catching_up";
}

export function tallyTables(exports: Iterable<Tallied>): TableTally {
  const all = [...exports];
  const present = all.filter(({ status }) => status !== "dropped");
  return {
    total: present.length,
    busy: present.filter(isBusy).length,
    append_only: present.filter((table) => table.append_only).length,
    stopped: countOf(present.filter(isStopped)),
    drifted: countOf(present.filter(({ drift }) => drift > 0)),
    lag_seconds: present.reduce(
      (most, { position, snapshot_committed }) => Math.max(most, snapshot_committed ? (position?.lag_seconds ?? 0) : 0),
      0,
    ),
    snapshot_records_known: all.reduce((sum, table) => sum + table.snapshot_records_known, 0),
    snapshot_records_staged: all.reduce((sum, table) => sum + table.snapshot_records_staged, 0),
    snapshot_committed: present.every((table) => table.snapshot_committed),
  };
}

export function snapshotOf({
  snapshot_records_known,
  snapshot_records_staged,
  snapshot_committed,
}: TableTally): Pick<TableTally, Extract<keyof TableTally, `snapshot_${string}`>> {
  return { snapshot_records_known, snapshot_records_staged, snapshot_committed };
}

function countOf(tables: Tallied[]): TableCount {
  const rank = ({ status }: Tallied): number => Number(status !== "failed");
  tables.sort((a, b) => rank(a) - rank(b) || byTableName(a, b));
  return {
    count: tables.length,
    some: tables.slice(0, NAMED_MAX).map(({ table, status, error }) => ({ table, status, error })),
  };
}
