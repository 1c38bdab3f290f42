/** Rows that a recovery, a refresh or a swap would have destroyed, which are kept as plain tables in the destination. */
import * as z from "zod";
import { countOf, formatBytes } from "../format";
import type { Problem } from "../problem";
import { timeSchema } from "../value-schemas";

export const savedRowsSchema = z
  .object({
    name: z.string().describe("The table in the destination that holds them, in SQL spelling."),
    table: z.string().describe("The table that they came from."),
    kind: z
      .enum(["rows", "whole_table", "changes", "dropped_table"])
      .describe(
        "`rows`: those that were deleted or overwritten. `whole_table`: all, since columns were lost. `changes`: parked ones. `dropped_table`: the copy of a table that the upstream dropped, whose name another has taken.",
      ),
    rows: z.number().describe("For a dropped table, an estimate."),
    bytes: z.number().describe("What they take in the destination, with any indexes."),
    saved_at: timeSchema.nullable().describe("Null where an earlier release did not note it."),
    query: z.string().describe("Reads them, in the destination."),
  })
  .meta({ id: "SavedRows" });
export type SavedRows = z.infer<typeof savedRowsSchema>;

/** Follows any advice to refresh a table that keeps rows. */
export const KEPT_ROWS_CAUTION =
  "A refresh that you ask for deletes a table's kept rows, unless you give keep_rows (--keep-rows).";

const QUERIES_SHOWN_MAX = 3;

/** The upstream dropped a table on purpose, so its copy is no cause for one. */
export function savedRowsWarnings(all: readonly SavedRows[]): Problem[] {
  const saved = all.filter(({ kind }) => kind !== "dropped_table");
  if (saved.length === 0) return [];
  const rows = saved.reduce((sum, one) => sum + one.rows, 0);
  const queries = saved.slice(0, QUERIES_SHOWN_MAX).map(({ query }) => query);
  const more = saved.length > queries.length ? ` and ${saved.length - queries.length} more in saved_rows` : "";
  return [
    {
      code: "rows_saved",
      message: `Tidemark has saved ${countOf(rows, "row")} that the upstream may no longer have.`,
      hint: `Read them in the destination, write back what is wanted, then discard them: ${queries.join(" ")}${more}`,
    },
  ];
}

export function describeSavedRows({ table, kind, rows }: SavedRows): string {
  if (kind === "dropped_table") return `The copy of ${table} as it was when the upstream dropped it`;
  if (kind === "changes") return `${countOf(rows, "change")} that had not reached ${table}`;
  if (kind === "whole_table") return `All of ${table} before its columns changed: ${countOf(rows, "row")}`;
  return `${countOf(rows, "row")} of ${table}, deleted or overwritten`;
}

export function formatSavedSize(saved: readonly SavedRows[]): string {
  return formatBytes(saved.reduce((sum, { bytes }) => sum + bytes, 0));
}
