"use client";

import { type ReactNode, useState } from "react";
import { formatCount } from "./format";
import { Checkbox, SearchField } from "./inputs";
import { checkedStateOf, matchesSearch, withChecked } from "./selection";
import { Empty } from "./states";
import { VirtualRows } from "./virtual-rows";

export interface ChecklistItem {
  name: string;
  detail: ReactNode;
}

interface ChecklistProps {
  /** In the plural: "tables". */
  noun: string;
  items: readonly ChecklistItem[];
  selected: ReadonlySet<string>;
  selectedMax?: number;
  onChange: (selected: Set<string>) => void;
}

/** A searchable list from which to choose many, smooth with thousands of items. */
export function Checklist({ noun, items, selected, selectedMax, onChange }: ChecklistProps): ReactNode {
  const [search, setSearch] = useState("");
  const shown = items.filter(({ name }) => matchesSearch(name, search));
  const shownNames = shown.map(({ name }) => name);
  const isFull = selected.size >= (selectedMax ?? Infinity);
  return (
    <div className="rounded-lg border">
      <div className="flex flex-wrap items-center gap-x-3 gap-y-1 px-3 py-2">
        {selectedMax === undefined && (
          <Checkbox
            aria-label={`Select all ${noun} shown`}
            checked={checkedStateOf(selected, shownNames)}
            onCheckedChange={(checked) => {
              onChange(withChecked(selected, shownNames, checked === true));
            }}
          />
        )}
        <SearchField label={`Search ${noun}`} value={search} onChange={setSearch} />
        <span className="text-[13px] text-muted tabular-nums">
          {formatCount(selected.size)} of{" "}
          {selectedMax !== undefined && selectedMax < items.length
            ? `at most ${formatCount(selectedMax)}`
            : formatCount(items.length)}
        </span>
      </div>
      <VirtualRows rows={shown} keyOf={({ name }) => name} estimatedRowPx={41} className="max-h-72">
        {({ name, detail }) => (
          <label className="flex cursor-pointer items-start gap-3 px-3 py-2.5 hover:bg-sunken/60">
            <span className="pt-0.5">
              <Checkbox
                aria-label={name}
                checked={selected.has(name)}
                disabled={isFull && !selected.has(name)}
                onCheckedChange={(checked) => {
                  onChange(withChecked(selected, [name], checked === true));
                }}
              />
            </span>
            <span className="flex min-w-0 flex-1 flex-wrap items-center justify-between gap-x-3 wrap-anywhere">
              <span className="font-medium">{name}</span>
              <span className="text-[13px] text-muted tabular-nums">{detail}</span>
            </span>
          </label>
        )}
      </VirtualRows>
      {shown.length === 0 && (
        <Empty>{items.length === 0 ? `There are no ${noun}.` : `No ${noun} match the search.`}</Empty>
      )}
    </div>
  );
}
