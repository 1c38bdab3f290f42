import { TableFailure } from "../../destination/apply/apply-changes";
import { databaseErrorOf } from "../../postgres/sqlstate";
import { Export } from "./export";

/** The table that an error is about. A deferred constraint fails at commit, and is traced by the table that it names. */
export function culpritOf(error: unknown, tables: readonly Export[]): Export | undefined {
  if (error instanceof TableFailure && error.owner instanceof Export) return error.owner;
  const { schema, table: name } = databaseErrorOf(error) ?? {};
  return tables.find(({ record }) => record.table.schema === schema && record.table.name === name);
}

/** Runs a step for each table in turn, and names the table whose step fails. */
export async function forEachTable<Item extends { table: Export }, Result>(
  items: readonly Item[],
  step: (one: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const one of items)
    results.push(
      await step(one).catch((error: unknown) => {
        throw error instanceof TableFailure ? error : new TableFailure(one.table, error);
      }),
    );
  return results;
}
