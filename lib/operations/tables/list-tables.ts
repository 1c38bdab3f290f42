import type { TableListView } from "../../domain/views/view";
import type { TableSummary } from "../../schema/read/types";
import type { Store } from "../../store/store";
import { RequestConnections } from "../sources/connections/request-connections";
import { withUrl } from "../sources/connections/with-url";
import { definitionOf, findSource } from "../sources/find-source";
import { readPresentTables } from "./present-tables";
import { UpstreamTables } from "./upstream-tables";

export function listTables(_store: Store, body: unknown): Promise<TableListView> {
  return withUrl(body, async ({ connection }) => listing(await UpstreamTables.read(connection, null), new Set()));
}

export async function listSourceTables(store: Store, name: string): Promise<TableListView> {
  const source = await store.read((db) => findSource(db, name));
  return RequestConnections.using(definitionOf(store, source), async (servers) => {
    const { connection } = await servers.open("upstream");
    const catalog = await UpstreamTables.read(connection, source.definition.publication);
    const chosen = await readPresentTables(store, source, catalog);
    return listing(catalog, new Set(chosen.map(({ table }) => table)));
  });
}

function listing(catalog: UpstreamTables, chosen: ReadonlySet<TableSummary>): TableListView {
  return {
    tables: catalog.all.map((table) => {
      const meant = catalog.meantBy(table.sqlName);
      const holders = table.partitioned ? meant : [table];
      return {
        table: table.sqlName,
        schema: table.schema,
        partitioned: table.partitioned,
        partition_of: table.ancestors[0]?.sqlName ?? null,
        unlogged: table.unlogged,
        estimated_rows: holders.reduce((sum, { estimatedRows }) => sum + estimatedRows, 0),
        estimated_bytes: holders.reduce((sum, { estimatedBytes }) => sum + estimatedBytes, 0),
        identity: table.identity,
        key_columns: table.keyColumns,
        identity_fix: table.identityFix,
        chosen: meant.length > 0 && meant.every((leaf) => chosen.has(leaf)),
      };
    }),
  };
}
