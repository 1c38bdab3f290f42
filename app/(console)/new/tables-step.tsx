"use client";

import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Button } from "@/app/_ui/button";
import { Checklist, type ChecklistItem } from "@/app/_ui/checklist";
import { countOf, formatBytes, formatCount } from "@/app/_ui/format";
import { Choices, type Explained } from "@/app/_ui/inputs";
import { Loaded } from "@/app/_ui/states";
import type { TableSelection } from "@/lib/domain/source/definition";
import type { ListedTable, TableListView } from "@/lib/domain/views/view";
import { excludedAmong } from "../_rules/listed-tables";
import { tableItem } from "../_sources/table-choices";

type Mode = "all" | "schemas" | "tables";

/** What was ticked stays when the user looks at another mode and comes back. */
export interface TablePick {
  mode: Mode;
  schemas: ReadonlySet<string>;
  tables: ReadonlySet<string>;
}

export const ALL_TABLES: TablePick = { mode: "all", schemas: new Set(), tables: new Set() };

/** Null while nothing is ticked. */
export function selectionOf({ mode, schemas, tables }: TablePick): TableSelection | null {
  if (mode === "all") return "all";
  if (mode === "schemas") return schemas.size > 0 ? { schemas: [...schemas] } : null;
  return tables.size > 0 ? [...tables] : null;
}

/** The tables, with `chosen` as the source will have it. Partitions go by their own names. */
export function withChosen(tables: readonly ListedTable[], pick: TablePick): ListedTable[] {
  const isChosen = ({ table, schema }: ListedTable): boolean =>
    pick.mode === "all" || pick[pick.mode].has(pick.mode === "schemas" ? schema : table);
  return tables.map((table) => ({ ...table, chosen: isChosen(table) }));
}

const MODES: Record<Mode, Explained> = {
  all: { title: "All tables", effect: "New tables join by themselves." },
  schemas: { title: "Schemas", effect: "New tables in them join by themselves." },
  tables: { title: "Single tables", effect: "You can add more later." },
};

const EXCLUDED = <span className="text-warn">Excluded by a pattern, even if ticked</span>;

interface TablesStepProps {
  query: UseQueryResult<TableListView>;
  exclude: readonly string[];
  pick: TablePick;
  onChange: (pick: TablePick) => void;
}

export function TablesStep({ query, exclude, pick, onChange }: TablesStepProps): ReactNode {
  const excluded = excludedAmong(query.data?.tables ?? [], exclude);
  const { mode } = pick;
  return (
    <div className="space-y-3">
      <Choices
        label="Replicate"
        value={mode}
        options={MODES}
        onChange={(mode) => {
          onChange({ ...pick, mode });
        }}
      />
      <Loaded query={query} loading="Reading the upstream’s tables…">
        {({ tables }) =>
          mode === "all" ? (
            <p className="text-[13px] text-muted">The upstream now has {summarize(tables, excluded)}.</p>
          ) : (
            <Checklist
              key={mode}
              noun={mode}
              items={
                mode === "schemas"
                  ? schemaItems(tables, excluded)
                  : tables.map((one) => (excluded.has(one) ? { name: one.table, detail: EXCLUDED } : tableItem(one)))
              }
              selected={pick[mode]}
              onChange={(selected) => {
                onChange({ ...pick, [mode]: selected });
              }}
            />
          )
        }
      </Loaded>
      {query.isError && (
        <Button small onClick={() => void query.refetch()}>
          Try again
        </Button>
      )}
    </div>
  );
}

function schemaItems(tables: ListedTable[], excluded: ReadonlySet<ListedTable>): ChecklistItem[] {
  const bySchema = new Map<string, ListedTable[]>(tables.map(({ schema }) => [schema, []]));
  for (const table of tables) bySchema.get(table.schema)?.push(table);
  return Array.from(bySchema, ([name, members]) => ({ name, detail: summarize(members, excluded) }));
}

function summarize(tables: ListedTable[], excluded: ReadonlySet<ListedTable>): string {
  const leaves = tables.filter(({ partitioned }) => !partitioned);
  const kept = leaves.filter((table) => !excluded.has(table));
  const bytes = kept.reduce((sum, table) => sum + table.estimated_bytes, 0);
  const rest = kept.length < leaves.length ? `, and ${formatCount(leaves.length - kept.length)} excluded` : "";
  return `${countOf(kept.length, "table")}, about ${formatBytes(bytes)}${rest}`;
}
