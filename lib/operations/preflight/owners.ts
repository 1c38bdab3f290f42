import type { PreflightCheck } from "../../domain/views/view";
import { listOf } from "../wording";
import { check } from "./check";

/** The name of the other source that each destination table belongs to, by its name there as `showName` gives it. */
export type TableOwners = Map<string, string>;

export function checkOwners(tables: readonly string[], owners: TableOwners): PreflightCheck {
  const taken = tables.flatMap((table) => {
    const owner = owners.get(table);
    return owner === undefined ? [] : `${table} (source ${owner})`;
  });
  return check(
    "table_owned",
    "No other source writes to these tables.",
    taken.length > 0 && {
      message: `In the destination, another source writes to ${listOf(taken)}.`,
      fix:
        "Remove those tables from that source, leave them out of this one, or use another destination database. " +
        "If that source no longer exists anywhere, delete its row from tidemark.sources in the destination.",
    },
  );
}
