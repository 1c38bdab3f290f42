"use client";

import { type ColumnDef, flexRender, getCoreRowModel, getSortedRowModel, useReactTable } from "@tanstack/react-table";
import type { ReactNode } from "react";
import { ariaSortOf, SortButton } from "./sort-button";

interface DataTableProps<Row> {
  label: string;
  rows: Row[];
  /** The first names the row. */
  columns: ColumnDef<Row>[];
  keyOf: (row: Row) => string;
}

/** A sortable table of a few hundred rows at most. On a narrow screen it scrolls sideways. */
export function DataTable<Row>({ label, rows, columns, keyOf }: DataTableProps<Row>): ReactNode {
  // eslint-disable-next-line react-hooks/incompatible-library -- nothing that reads the table is memoized
  const table = useReactTable({
    data: rows,
    columns,
    getRowId: keyOf,
    autoResetPageIndex: false,
    getCoreRowModel: getCoreRowModel(),
    getSortedRowModel: getSortedRowModel(),
  });
  return (
    <div tabIndex={0} role="group" aria-label={label} className="overflow-x-auto">
      <table className="w-full text-left text-[13px] tabular-nums">
        <thead className="border-t bg-sunken/50 text-xs text-muted">
          <tr>
            {table.getAllLeafColumns().map((column) => (
              <th
                key={column.id}
                scope="col"
                aria-sort={ariaSortOf(column)}
                className="px-4 py-1.5 font-medium whitespace-nowrap"
              >
                <SortButton column={column} />
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {table.getRowModel().rows.map((row) => (
            <tr key={row.id} className="border-t align-baseline">
              {row.getAllCells().map((cell, index) => {
                const content = flexRender(cell.column.columnDef.cell, cell.getContext());
                return index === 0 ? (
                  <th
                    key={cell.id}
                    scope="row"
                    className="w-2/5 min-w-56 px-4 py-2.5 text-sm font-medium wrap-anywhere"
                  >
                    {content}
                  </th>
                ) : (
                  <td key={cell.id} className="px-4 py-2.5 whitespace-nowrap">
                    {content}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
