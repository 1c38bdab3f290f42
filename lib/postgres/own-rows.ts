import type { Connection } from "./connection";
import { quoteName, type QualifiedName } from "./quote";
import { executeSurrounded } from "./surroundings";

/** An inheritance parent's rows are its own alone; a partitioned table's are its leaves'. */
export function ownRowsOf(table: QualifiedName & { partitioned?: boolean }): string {
  return table.partitioned ? quoteName(table) : `ONLY ${quoteName(table)}`;
}

export async function hasRows(
  connection: Connection,
  table: QualifiedName & { partitioned?: boolean },
): Promise<boolean> {
  return (await executeSurrounded(connection, `SELECT FROM ${ownRowsOf(table)} LIMIT 1`)) > 0;
}
