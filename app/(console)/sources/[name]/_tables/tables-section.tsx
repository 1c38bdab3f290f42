"use client";

import { Plus, RefreshCw, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { useIsAdmin } from "@/app/_client/viewer";
import { formatCount } from "@/app/_ui/format";
import { SearchField, Segmented } from "@/app/_ui/inputs";
import { Section } from "@/app/_ui/section";
import { checkedStateOf, withChecked } from "@/app/_ui/selection";
import { Empty } from "@/app/_ui/states";
import { VirtualRows } from "@/app/_ui/virtual-rows";
import type { TableRow } from "@/lib/domain/views/dashboard-view";
import { NO_OFFSET } from "../../../_sources/health";
import { AskButton } from "../source-dialogs";
import { BodyRow, HeaderRow, type Tick } from "./grid-rows";
import { FILTERS, type Narrowing, useGrid } from "./use-grid";

export function TablesSection({ source }: { source: LiveSource }): ReactNode {
  const [search, setSearch] = useState("");
  const [filter, setFilter] = useState<Narrowing["filter"]>("all");
  const mayChange = useIsAdmin() && source.status !== "cut_over";
  const [selectedIds, setSelectedIds] = useState<ReadonlySet<string>>(new Set());
  const { columns, shown } = useGrid(source.exports, { search, filter });
  const selected = source.exports.filter(({ id }) => selectedIds.has(id)).map(({ table }) => table);
  const tickOf = (rows: TableRow[]): Tick | null => {
    if (!mayChange) return null;
    const ids = rows.map(({ id }) => id);
    return {
      checked: checkedStateOf(selectedIds, ids),
      onCheckedChange: (checked) => {
        setSelectedIds(withChecked(selectedIds, ids, checked === true));
      },
    };
  };
  const countIn = (key: Narrowing["filter"]): string => formatCount(source.exports.filter(FILTERS[key]).length);

  return (
    <Section
      flush
      id="tables"
      title="Tables"
      actions={
        mayChange && (
          <>
            {selected.length > 0 && (
              <>
                <AskButton small icon={RefreshCw} question={{ kind: "refresh", tables: selected }}>
                  Refresh {formatCount(selected.length)} selected
                </AskButton>
                <AskButton small icon={X} question={{ kind: "remove", tables: selected }}>
                  Remove {formatCount(selected.length)} selected
                </AskButton>
              </>
            )}
            <AskButton small icon={Plus} question={{ kind: "add" }}>
              Add tables
            </AskButton>
          </>
        )
      }
    >
      <div className="flex flex-wrap gap-2 px-4 pb-3">
        <SearchField label="Search tables" value={search} onChange={setSearch} />
        <Segmented
          label="Show tables"
          value={filter}
          options={{
            all: `All ${countIn("all")}`,
            trouble: `In trouble ${countIn("trouble")}`,
            copying: `Copying ${countIn("copying")}`,
          }}
          onChange={setFilter}
        />
      </div>
      {shown.length === 0 ? (
        <Empty>{whyEmpty(source, search, filter)}</Empty>
      ) : (
        <div role="table" aria-label="Replicated tables" aria-rowcount={shown.length + 1}>
          <HeaderRow columns={columns} tick={tickOf(shown)} />
          <VirtualRows
            role="rowgroup"
            rows={shown}
            keyOf={({ id }) => id}
            estimatedRowPx={49}
            className="max-h-[75vh] [scrollbar-gutter:stable]"
          >
            {(row, index) => <BodyRow source={source} row={row} tick={tickOf([row])} rowNumber={index + 2} />}
          </VirtualRows>
        </div>
      )}
    </Section>
  );
}

function whyEmpty({ exports, offset_known }: LiveSource, search: string, filter: Narrowing["filter"]): string {
  if (exports.length === 0)
    return offset_known === NO_OFFSET
      ? "The tables appear with the worker’s first report."
      : "This source replicates no table.";
  if (search.trim()) return "No table matches.";
  return filter === "trouble" ? "No table is in trouble." : "No table is being copied.";
}
