import type { Problem } from "../../domain/problem";
import { isArchive, isBehind, problemOf, statusOf } from "../../export/status";
import type { Export } from "../ledger/export";
import type { StreamContext } from "./control";

/** The table that must give up its parked changes, the largest, if the source's would pass their bound. */
export function findParkingOverflow(
  { ledger, definition }: StreamContext,
  uncommitted: ReadonlyMap<Export, { parkedBytes: number }>,
): { table: Export; problem: Problem } | null {
  let total = 0;
  let largest: { table: Export; bytes: number } | null = null;
  // What a table that no longer parks has left is about to be deleted.
  for (const table of ledger.exports.filter(({ isParking }) => isParking)) {
    const bytes = table.parkedBytes + (uncommitted.get(table)?.parkedBytes ?? 0);
    total += bytes;
    if (bytes > (largest?.bytes ?? 0)) largest = { table, bytes };
  }
  if (!largest || total <= definition.parked_bytes_max) return null;

  const { record } = largest.table;
  const error = statusOf(record) === "held" && problemOf(record);
  const cause = error ? ` It was held because: ${error.message}` : "";
  if (isArchive(record) && isBehind(record))
    return {
      table: largest.table,
      problem: {
        code: "parked_limit",
        message: `Parked changes have reached parked_bytes_max (${definition.parked_bytes_max} bytes), and an archive's may be the last copy of their rows.${cause}`,
        hint: "Remove that cause or raise parked_bytes_max, and all tables go on by themselves.",
      },
    };
  return {
    table: largest.table,
    problem: {
      code: "parked_limit",
      message: `Parked changes passed parked_bytes_max (${definition.parked_bytes_max} bytes), so this table's were dropped.${cause}`,
      hint: cause
        ? "Remove that cause; the table is then refreshed."
        : "Raise parked_bytes_max, then refresh the table.",
    },
  };
}
