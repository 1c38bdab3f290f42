import { Refusal } from "../../domain/problem";
import type { TableSelection } from "../../domain/source/definition";
import { chooseTables } from "../../domain/source/selection";
import type { StandingDefinition } from "../../domain/views/source-changes";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { readCurrentExports } from "../tables/current-exports";
import { readPresentTables } from "../tables/present-tables";
import { UpstreamTables } from "../tables/upstream-tables";
import { RequestConnections } from "./connections/request-connections";
import { definitionOf, findSource } from "./find-source";

/** The definition with which a new source would have the tables that this one has now. */
export async function getDefinition(store: Store, name: string): Promise<StandingDefinition> {
  const source = await store.read((db) => findSource(db, name));
  const tables = await readStandingSelection(store, source);
  return { definition: { ...source.definition, tables }, chosen_by_hand: tables !== source.definition.tables };
}

/** The source's own `tables`, unless additions or removals have overruled it: then a list. */
export async function readStandingSelection(store: Store, source: SourceRow): Promise<TableSelection> {
  const { definition, tableChoices } = source;
  // An addition is within "all", and is written into a list.
  const isBySchema = typeof definition.tables === "object" && "schemas" in definition.tables;
  if (!Object.values(tableChoices).some(({ chosen }) => isBySchema || !chosen)) return definition.tables;
  try {
    return await RequestConnections.using(definitionOf(store, source), async (servers) => {
      const catalog = await UpstreamTables.read((await servers.open("upstream")).connection, definition.publication);
      const present = new Set((await readPresentTables(store, source, catalog)).map(({ table }) => table.sqlName));
      const picked = chooseTables(catalog.candidates, definition, {});
      const isAsPicked = picked.length === present.size && picked.every(({ table }) => present.has(table.sqlName));
      return isAsPicked ? definition.tables : [...present].sort();
    });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // Without the upstream, the last report is all there is to go by.
    const exports = await store.read((db) => readCurrentExports(db, source));
    return exports.flatMap(({ table, status }) => (status === "dropped" ? [] : table)).sort();
  }
}
