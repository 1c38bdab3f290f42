import {
  type AccessorFn,
  type AccessorFnColumnDef,
  type Column,
  getCoreRowModel,
  useReactTable,
} from "@tanstack/react-table";
import { useMemo } from "react";
import { matchesSearch } from "@/app/_ui/selection";
import type { TableRow } from "@/lib/domain/views/dashboard-view";
import { parseLsn } from "@/lib/domain/lsn";
import { isBusy, isStopped } from "@/lib/domain/views/tally";
import { copiedFraction, isInTrouble } from "../../../_sources/health";
import { verdictRank } from "../migration/verification";

export const FILTERS = { all: (): boolean => true, trouble: isInTrouble, copying: isBusy };

export interface Narrowing {
  search: string;
  filter: keyof typeof FILTERS;
}

/** Work in progress moves no row: a refresh would otherwise take its table from under the pointer. */
function urgencyOf(row: TableRow): number {
  return isStopped(row) ? Number(row.status === "failed") + 2 : Number(isInTrouble(row));
}

function progressOf(row: TableRow): number {
  const { snapshot_records_staged: staged, snapshot_records_known: known } = row;
  return row.snapshot_committed && row.phase !== "copy" ? 1 + staged : copiedFraction(staged, known);
}

type SortKey = number | bigint | string;

/** Rows come by name, and ties keep that order. */
const COLUMNS: AccessorFnColumnDef<TableRow, SortKey>[] = [
  { id: "table", header: "Table", accessorFn: (_, index) => index, sortDescFirst: false },
  { id: "status", header: "Status", accessorFn: urgencyOf },
  { id: "progress", header: "Progress", accessorFn: progressOf, sortDescFirst: false },
  {
    id: "offset",
    header: "Offset",
    accessorFn: ({ position }) => (position ? parseLsn(position.offset_committed) : Infinity),
    sortDescFirst: false,
  },
  {
    id: "lag",
    header: "Lag",
    accessorFn: ({ position, snapshot_committed }) => (snapshot_committed ? (position?.lag_seconds ?? 0) : -1),
  },
  { id: "drift", header: "Drift", accessorFn: ({ drift }) => drift },
  {
    id: "verified",
    header: "Last verified",
    accessorFn: (row) => `${String(verdictRank(row))} ${row.verified?.at ?? ""}`,
    sortDescFirst: false,
  },
];

const NO_ROWS: TableRow[] = [];

/**
 * The library keeps the columns and the choice of order, and is given no rows: it would build its objects for all of them
 * anew whenever one changes, which with thousands blocks the page at every report.
 */
export function useGrid(
  rows: TableRow[],
  { search, filter }: Narrowing,
): { columns: Column<TableRow>[]; shown: TableRow[] } {
  // eslint-disable-next-line react-hooks/incompatible-library -- nothing that reads the columns is memoized
  const grid = useReactTable({
    data: NO_ROWS,
    columns: COLUMNS,
    defaultColumn: { sortDescFirst: true },
    initialState: { sorting: [{ id: "status", desc: true }] },
    manualSorting: true,
    enableMultiSort: false,
    enableSortingRemoval: false,
    getCoreRowModel: getCoreRowModel(),
  });
  const [order] = grid.getState().sorting;
  const shown = useMemo(() => {
    const kept = rows.filter((row) => FILTERS[filter](row) && matchesSearch(row.table, search));
    const column = COLUMNS.find(({ id }) => id === order?.id);
    return column && order ? sortedBy(kept, column.accessorFn, order.desc) : kept;
  }, [rows, search, filter, order]);
  return { columns: grid.getAllLeafColumns(), shown };
}

function sortedBy(rows: TableRow[], keyOf: AccessorFn<TableRow, SortKey>, isDescending: boolean): TableRow[] {
  const sign = isDescending ? -1 : 1;
  return rows
    .map((row, index) => ({ row, key: keyOf(row, index) }))
    .sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)))
    .map(({ row }) => row);
}
