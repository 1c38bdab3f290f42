import {
  type ColumnDef,
  getCoreRowModel,
  getFilteredRowModel,
  getSortedRowModel,
  type Table,
  useReactTable,
} from "@tanstack/react-table";
import { useMemo } from "react";
import { matchesSearch } from "@/app/_ui/selection";
import type { TableRow } from "@/lib/domain/dashboard-view";
import { isBusy, isStopped } from "@/lib/domain/tally";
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

/** Rows come by name, and ties keep that order. */
const COLUMNS: ColumnDef<TableRow>[] = [
  {
    id: "table",
    header: "Table",
    accessorFn: (_, index) => index,
    sortDescFirst: false,
    filterFn: ({ original }, _, { search, filter }: Narrowing) =>
      FILTERS[filter](original) && matchesSearch(original.table, search),
  },
  { id: "status", header: "Status", accessorFn: urgencyOf },
  { id: "progress", header: "Progress", accessorFn: progressOf, sortDescFirst: false },
  { id: "offset", header: "Offset", accessorFn: ({ position }) => -(position?.lag_bytes ?? 0), sortDescFirst: false },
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

export function useGrid(rows: TableRow[], { search, filter }: Narrowing, isSelectable: boolean): Table<TableRow> {
  const columnFilters = useMemo(() => [{ id: "table", value: { search, filter } }], [search, filter]);
  // eslint-disable-next-line react-hooks/incompatible-library -- nothing that reads the grid is memoized
  return useReactTable({
    data: rows,
    columns: COLUMNS,
    defaultColumn: { sortingFn: "basic", sortDescFirst: true },
    initialState: { sorting: [{ id: "status", desc: true }] },
    state: { columnFilters },
    enableRowSelection: isSelectable,
    enableSortingRemoval: false,
    autoResetPageIndex: false,
    getRowId: ({ id }) => id,
    getCoreRowModel: getCoreRowModel(),
    getFilteredRowModel: getFilteredRowModel(),
    getSortedRowModel: getSortedRowModel(),
  });
}
