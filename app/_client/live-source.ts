/** A source as its pages know it: sent whole once, and from then on as changes. */
import type { SourceChangesView, SourceHead, SourceSummary, TableRow } from "@/lib/domain/views/dashboard-view";
import { byTableName } from "@/lib/domain/views/table-order";
import { tallyTables } from "@/lib/domain/views/tally";
import type { SourceView } from "@/lib/domain/views/view";

export interface LiveSource extends SourceSummary, Pick<SourceView, "jobs" | "saved_rows"> {
  definition: SourceView["definition"];
  /** By table. The array and its rows keep their identity for as long as they do not change. */
  exports: TableRow[];
  cursor: string;
}

export function applyChanges(known: LiveSource | undefined, changes: SourceChangesView): LiveSource {
  const details = changes.details ?? known;
  if (!details) throw new Error("the first answer about a source lacks its details");
  // Half of the polls come between two reports, and need no drawing.
  if (known?.cursor === changes.cursor && hasHead(known, changes.head)) return known;
  const isSame = known && !changes.is_complete && changes.tables.length === 0;
  const { exports, tables, differing } = isSame ? known : withTallies(rowsAfter(known?.exports ?? [], changes));
  const { definition, jobs, saved_rows } = details;
  return { ...changes.head, definition, jobs, saved_rows, exports, tables, differing, cursor: changes.cursor };
}

function hasHead(known: SourceHead, head: SourceHead): boolean {
  const fields = Object.keys(head) as (keyof SourceHead)[];
  return fields.every((field) => JSON.stringify(known[field]) === JSON.stringify(head[field]));
}

function rowsAfter(known: readonly TableRow[], { is_complete, tables }: SourceChangesView): TableRow[] {
  const changed = new Map(tables.map((row) => [row.id, row]));
  const rows = is_complete ? tables : known.map((row) => changed.get(row.id) ?? row);
  return rows.toSorted(byTableName);
}

function withTallies(exports: TableRow[]): Pick<LiveSource, "exports" | "tables" | "differing"> {
  const differing = exports.filter(({ verified }) => verified?.verdict === "differs").map(({ table }) => table);
  return { exports, tables: tallyTables(exports), differing };
}
