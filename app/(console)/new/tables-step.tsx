"use client";

import type { ReactNode } from "react";
import { useLookup } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { Checklist, type ChecklistItem } from "@/app/_ui/checklist";
import { countOf, formatBytes } from "@/app/_ui/format";
import { Choices, type Explained } from "@/app/_ui/inputs";
import { Loaded } from "@/app/_ui/states";
import type { ConnectionInput } from "@/lib/domain/source/connection-fields";
import type { TableSelection } from "@/lib/domain/source/definition";
import type { ListedTable, TableListView } from "@/lib/domain/views/view";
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

const MODES: Record<Mode, Explained> = {
  all: { title: "All tables", effect: "New tables join by themselves." },
  schemas: { title: "Schemas", effect: "New tables in them join by themselves." },
  tables: { title: "Single tables", effect: "You can add more later." },
};

interface TablesStepProps {
  upstream: ConnectionInput;
  pick: TablePick;
  onChange: (pick: TablePick) => void;
}

export function TablesStep({ upstream, pick, onChange }: TablesStepProps): ReactNode {
  const query = useLookup<TableListView>("/connections/tables", { url: upstream });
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
            <p className="text-[13px] text-muted">The upstream now has {summarize(tables)}.</p>
          ) : (
            <Checklist
              key={mode}
              noun={mode}
              items={mode === "schemas" ? schemaItems(tables) : tables.map(tableItem)}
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

function schemaItems(tables: ListedTable[]): ChecklistItem[] {
  const bySchema = new Map<string, ListedTable[]>(tables.map(({ schema }) => [schema, []]));
  for (const table of tables) bySchema.get(table.schema)?.push(table);
  return Array.from(bySchema, ([name, members]) => ({ name, detail: summarize(members) }));
}

function summarize(tables: ListedTable[]): string {
  const leaves = tables.filter(({ partitioned }) => !partitioned);
  const bytes = leaves.reduce((sum, table) => sum + table.estimated_bytes, 0);
  return `${countOf(leaves.length, "table")}, about ${formatBytes(bytes)}`;
}
