import type { ChecklistItem } from "@/app/_ui/checklist";
import { countOf, formatBytes } from "@/app/_ui/format";
import type { Explained } from "@/app/_ui/inputs";
import type { ExistingRows } from "@/lib/domain/source/definition";
import type { ListedTable } from "@/lib/domain/views/view";
import type { ReactNode } from "react";

export const EXISTING_ROWS_LABEL = "If a destination table already holds rows";

export const EXISTING_ROWS_OPTIONS: Record<ExistingRows, Explained> = {
  refuse: { title: "Refuse", effect: "Leave it untouched and say so." },
  merge: { title: "Merge", effect: "Insert, update and delete rows until it equals the upstream." },
  keep: { title: "Keep", effect: "Copy nothing, and apply new changes on top." },
};

export function tableItem(table: ListedTable): ChecklistItem {
  return { name: table.table, detail: describe(table) };
}

function describe(table: ListedTable): ReactNode {
  if (table.partitioned) return "Partitioned: stands for all its partitions";
  // The planner knows of no rows in a table that was never analyzed.
  const rows = table.estimated_rows > 0 ? `~${countOf(table.estimated_rows, "row")} · ` : "";
  return (
    <>
      {describeKey(table)} · {rows}
      {formatBytes(table.estimated_bytes)}
    </>
  );
}

function describeKey({ unlogged, identity, key_columns }: ListedTable): ReactNode {
  if (unlogged) return <span className="text-warn">Unlogged: cannot be replicated</span>;
  if (identity === "none") return <span className="text-warn">No key</span>;
  return key_columns.length > 0 ? `Key (${key_columns.join(", ")})` : "Identified by the whole row";
}
