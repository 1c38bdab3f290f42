import type { Column } from "@tanstack/react-table";
import clsx from "clsx";
import { ArrowDown, ArrowUp, ChevronsUpDown } from "lucide-react";
import type { AriaAttributes, ReactNode } from "react";

export function ariaSortOf<Row>(column: Column<Row>): AriaAttributes["aria-sort"] {
  const direction = column.getIsSorted();
  return direction ? (`${direction}ending` as const) : undefined;
}

/** A column's title, which sorts by it if it can be sorted. */
export function SortButton<Row>({ column }: { column: Column<Row> }): ReactNode {
  const { header } = column.columnDef;
  const title = typeof header === "string" ? header : column.id;
  if (!column.getCanSort()) return title;
  const direction = column.getIsSorted();
  const Icon = direction ? { asc: ArrowUp, desc: ArrowDown }[direction] : ChevronsUpDown;
  return (
    <button
      type="button"
      className={clsx(
        "inline-flex min-h-6 items-center gap-1 rounded text-left hover:text-ink",
        direction && "text-ink",
      )}
      onClick={column.getToggleSortingHandler()}
    >
      {title}
      <Icon aria-hidden className={clsx("size-3 shrink-0", !direction && "opacity-50")} />
    </button>
  );
}
