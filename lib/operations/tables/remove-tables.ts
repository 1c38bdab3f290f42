import * as z from "zod";
import { Refusal } from "../../domain/problem";
import type { SourceView } from "../../domain/views/view";
import { insertEvents } from "../../store/sources/events";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { namedTablesSchema, parseBody } from "../parse-body";
import { awaitSync } from "../sources/await-worker";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, withSource } from "../sources/find-source";
import { getSource } from "../sources/get-source";
import { listOf } from "../wording";
import { choicesAfterRemoving } from "./choices";
import { announceTables, readCurrentExports } from "./current-exports";
import { exportsNamed, refuseIfInRefresh } from "./named-exports";
import { canonicalNames, refuseRepeated, UpstreamTables } from "./upstream-tables";

export const requestSchema = z.strictObject({ tables: namedTablesSchema });

/** Their rows stay in the destination. */
export async function removeTables(store: Store, name: string, body: unknown): Promise<SourceView> {
  const request = parseBody(requestSchema, body);
  const { sourceId, sync } = await withSource(store, name, async (source) => {
    refuseIfCutOver(source);
    const { names, removed, oids } = await planRemoval(store, source, request.tables);
    const { tables } = source.definition;
    const revision = source.choiceRevision + 1;
    const changes = {
      definition: {
        ...source.definition,
        tables: Array.isArray(tables) ? tables.filter((table) => !oids.has(table)) : tables,
      },
      tableChoices: choicesAfterRemoving(source.tableChoices, oids, revision),
      choiceRevision: revision,
    };
    return store.write(async (db) => {
      await refuseIfCuttingOver(db, source.id);
      await refuseIfInRefresh(db, source.id, removed);
      const sync = await announceTables(db, source.id, { added: [], removed }, changes);
      const message = `Removed ${listOf(names)}. The rows stay in the destination.`;
      await insertEvents(db, source.id, [{ level: "info", code: "tables_removed", message, tables: removed }]);
      return { sourceId: source.id, sync };
    });
  });
  await awaitSync(store, sourceId, sync);
  return getSource(store, name);
}

interface Removal {
  names: string[];
  /** The exports that they stand for. */
  removed: string[];
  /** Of both, by name. */
  oids: Map<string, number | undefined>;
}

async function planRemoval(store: Store, source: SourceRow, asked: string[]): Promise<Removal> {
  const exports = await store.read((db) => readCurrentExports(db, source));
  const exportOids = new Map(
    exports.map(({ table, status, upstream_oid }) => [table, status === "dropped" ? null : upstream_oid]),
  );
  const present = new Set(exportOids.keys());
  const byExports = (): Removal => ({
    names: asked,
    removed: asked,
    oids: new Map(asked.map((table) => [table, exportOids.get(table) ?? undefined])),
  });
  const areExports = asked.every((table) => present.has(table));
  if (areExports) refuseRepeated("table", asked);
  if (asked.every((table) => exportOids.get(table))) return byExports();

  try {
    return await RequestConnections.using(definitionOf(store, source), async (servers) => {
      const { connection } = await servers.open("upstream");
      const { definition } = source;
      const catalog = await UpstreamTables.read(connection, definition.publication);
      const names = await canonicalNames(connection, asked);
      // Chosen, though the worker has yet to see them, or they no longer exist.
      for (const { table } of catalog.chosenBy(definition, source.tableChoices)) present.add(table.sqlName);
      for (const table of Array.isArray(definition.tables) ? definition.tables : []) present.add(table);
      const removed = exportsNamed(names, present, catalog);
      const oidOf = (table: string): number | undefined => exportOids.get(table) ?? catalog.find(table)?.oid;
      return { names, removed, oids: new Map([...names, ...removed].map((table) => [table, oidOf(table)])) };
    });
  } catch (error) {
    // Exports named exactly can be removed while the upstream is down.
    if (areExports && error instanceof Refusal) return byExports();
    throw error;
  }
}
