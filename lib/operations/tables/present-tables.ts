import type { ChosenTable } from "../../domain/source/selection";
import type { TableSummary } from "../../schema/read/types";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { readCurrentExports } from "./current-exports";
import type { UpstreamTables } from "./upstream-tables";

/** The upstream tables that a source has: those that its choices pick, and exports renamed since they were picked. */
export async function readPresentTables(
  store: Store,
  source: SourceRow,
  catalog: UpstreamTables,
): Promise<ChosenTable<TableSummary>[]> {
  const { definition, tableChoices } = source;
  const chosen = catalog.chosenBy(definition, tableChoices);
  const exports = await store.read((db) => readCurrentExports(db, source));
  const renamed = new Set(exports.filter(({ status }) => status !== "dropped").map(({ table }) => table));
  for (const { table } of chosen) renamed.delete(table.sqlName);
  return [
    ...chosen,
    ...catalog.candidates
      .filter(({ sqlName }) => renamed.has(sqlName))
      .map((table) => ({ table, revision: 0, existingRows: definition.existing_rows })),
  ];
}
