/** Rows that a recovery or a refresh would have destroyed, which are kept as plain tables in the destination. */
import * as z from "zod";
import { countOf } from "../format";
import type { Problem } from "../problem";
import { timeSchema } from "../value-schemas";

export const savedRowsSchema = z
  .object({
    name: z.string().describe("The table in the destination that holds them, in SQL spelling."),
    table: z.string().describe("The table that they came from."),
    kind: z
      .enum(["rows", "whole_table", "changes"])
      .describe(
        "`rows`: those that were deleted or overwritten. `whole_table`: all, since columns were lost. `changes`: parked ones.",
      ),
    rows: z.number(),
    saved_at: timeSchema,
    query: z.string().describe("Reads them, in the destination."),
  })
  .meta({ id: "SavedRows" });
export type SavedRows = z.infer<typeof savedRowsSchema>;

/** Follows any advice to refresh a table that keeps rows. */
export const KEPT_ROWS_CAUTION =
  "A refresh that you ask for deletes a table's kept rows, unless you give keep_rows (--keep-rows).";

const QUERIES_SHOWN_MAX = 3;

export function savedRowsWarnings(saved: readonly SavedRows[]): Problem[] {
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
  if (kind === "changes") return `${countOf(rows, "change")} that had not reached ${table}`;
  if (kind === "whole_table") return `All of ${table} before its columns changed: ${countOf(rows, "row")}`;
  return `${countOf(rows, "row")} of ${table}, deleted or overwritten`;
}
