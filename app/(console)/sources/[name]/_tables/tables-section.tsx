"use client";

import { Plus, RefreshCw, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Button } from "@/app/_ui/button";
import { formatCount } from "@/app/_ui/format";
import { Checkbox, SearchField, Segmented } from "@/app/_ui/inputs";
import { Section } from "@/app/_ui/section";
import { checkedStateOf, matchesSearch, withChecked } from "@/app/_ui/selection";
import { Empty } from "@/app/_ui/states";
import { VirtualRows } from "@/app/_ui/virtual-rows";
import type { ExportView, SourceView } from "@/lib/domain/view";
import { isInTrouble, isLive, NO_OFFSET } from "../../../_sources/health";
import { RefreshDialog } from "../_jobs/refresh-dialog";
import { AddTablesDialog } from "./add-tables-dialog";
import { RemoveTablesDialog } from "./remove-tables-dialog";
import { SchemaApprovals } from "./schema-approvals";
import { HeaderRow, TableRow } from "./table-row";

const FILTERS = {
  all: (): boolean => true,
  trouble: isInTrouble,
  copying: ({ status, refreshing }: ExportView): boolean =>
    refreshing || status === "pending" || status === "snapshotting" || status === "catching_up",
};

type OpenDialog = { kind: "add" } | { kind: "refresh" | "remove"; tables: string[] };

export function TablesSection({ source }: { source: SourceView }): ReactNode {
  const [search, setSearch] = useState("");
  const [filter, setFilter] = useState<keyof typeof FILTERS>("all");
  const [ticked, setTicked] = useState<ReadonlySet<string>>(new Set());
  const [dialog, setDialog] = useState<OpenDialog | null>(null);

  const { exports } = source;
  const shown = exports.filter((row) => FILTERS[filter](row) && matchesSearch(row.table, search));
  const shownNames = shown.map(({ table }) => table);
  const selected = exports.map(({ table }) => table).filter((table) => ticked.has(table));
  const countIn = (key: keyof typeof FILTERS): string => formatCount(exports.filter(FILTERS[key]).length);
  const close = (): void => {
    setDialog(null);
  };

  return (
    <Section
      flush
      title="Tables"
      actions={
        <>
          {selected.length > 0 && (
            <>
              <Button
                small
                icon={RefreshCw}
                onClick={() => {
                  setDialog({ kind: "refresh", tables: selected });
                }}
              >
                Refresh {formatCount(selected.length)} selected
              </Button>
              <Button
                small
                icon={X}
                onClick={() => {
                  setDialog({ kind: "remove", tables: selected });
                }}
              >
                Remove {formatCount(selected.length)} selected
              </Button>
            </>
          )}
          <Button
            small
            icon={Plus}
            onClick={() => {
              setDialog({ kind: "add" });
            }}
          >
            Add tables
          </Button>
        </>
      }
    >
      {source.definition.schema_changes === "hold" && exports.some(({ status }) => status === "held") && (
        <SchemaApprovals name={source.name} />
      )}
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
        <Empty>{whyEmpty(source)}</Empty>
      ) : (
        <div role="table" aria-label="Replicated tables" aria-rowcount={shown.length + 1}>
          <HeaderRow>
            <Checkbox
              aria-label="Select all tables shown"
              checked={checkedStateOf(ticked, shownNames)}
              onCheckedChange={(checked) => {
                setTicked(withChecked(ticked, shownNames, checked === true));
              }}
            />
          </HeaderRow>
          <VirtualRows
            role="rowgroup"
            rows={shown}
            keyOf={({ id }) => id}
            estimatedRowPx={49}
            className="max-h-[70vh] [scrollbar-gutter:stable]"
          >
            {(row, index) => (
              <TableRow
                row={row}
                rowNumber={index + 2}
                isLive={isLive(source)}
                isSelected={ticked.has(row.table)}
                onSelect={(checked) => {
                  setTicked(withChecked(ticked, [row.table], checked));
                }}
                onAsk={(kind) => {
                  setDialog({ kind, tables: [row.table] });
                }}
              />
            )}
          </VirtualRows>
        </div>
      )}
      {dialog?.kind === "add" && <AddTablesDialog source={source} onClose={close} />}
      {dialog?.kind === "refresh" && <RefreshDialog source={source} tables={dialog.tables} onClose={close} />}
      {dialog?.kind === "remove" && (
        <RemoveTablesDialog
          sourceName={source.name}
          tables={dialog.tables}
          onClose={close}
          onRemoved={() => {
            setTicked(withChecked(ticked, dialog.tables, false));
            close();
          }}
        />
      )}
    </Section>
  );
}

function whyEmpty({ exports, offset_known }: SourceView): string {
  if (exports.length > 0) return "No table matches.";
  return offset_known === NO_OFFSET
    ? "The tables appear with the worker’s first report."
    : "This source replicates no table.";
}
