"use client";

import { type ReactNode, useState } from "react";
import { SearchField } from "@/app/_ui/inputs";
import { matchesSearch } from "@/app/_ui/selection";
import { Empty } from "@/app/_ui/states";
import { VirtualRows } from "@/app/_ui/virtual-rows";
import type { ListedTable } from "@/lib/domain/views/view";
import { excludedAmong, type PlacedRule } from "./listed-tables";

interface TablePickerProps {
  tables: readonly ListedTable[];
  exclude: readonly string[];
  placed: readonly PlacedRule[];
  onPick: (table: ListedTable) => void;
}

/** It offers tables that are not replicated too: a rule is best made before its table is added. */
export function TablePicker({ tables, exclude, placed, onPick }: TablePickerProps): ReactNode {
  const [search, setSearch] = useState("");
  const shown = tables.filter(({ table }) => matchesSearch(table, search));
  const excluded = excludedAmong(tables, exclude);
  const ruled = new Set(placed.map(({ table }) => table));

  function detailOf(one: ListedTable): string {
    if (ruled.has(one)) return "Has a rule";
    if (excluded.has(one)) return "Excluded";
    if (one.partitioned) return "Covers all its partitions";
    if (one.partition_of) return `A partition of ${one.partition_of}`;
    return one.chosen ? "" : "Not replicated";
  }

  return (
    <div className="rounded-lg border">
      <div className="flex px-3 py-2">
        <SearchField label="Find the rule’s table" value={search} onChange={setSearch} />
      </div>
      <VirtualRows rows={shown} keyOf={({ table }) => table} estimatedRowPx={41} className="max-h-60">
        {(one) => (
          <button
            type="button"
            className="flex w-full flex-wrap items-center justify-between gap-x-3 px-3 py-2.5 text-left wrap-anywhere hover:bg-sunken/60 focus-visible:-outline-offset-2"
            onClick={() => {
              onPick(one);
            }}
          >
            <span className="font-medium">{one.table}</span>{" "}
            <span className="text-[13px] text-muted">{detailOf(one)}</span>
          </button>
        )}
      </VirtualRows>
      {shown.length === 0 && <Empty>No table matches the search.</Empty>}
    </div>
  );
}
