import * as z from "zod";
import type { ConnectedTablesView } from "../../domain/views/view";
import type { Connection } from "../../postgres/connection";
import { listForeignKeys, listTables } from "../../schema/read/tables";
import type { TableSummary } from "../../schema/read/types";
import type { Store } from "../../store/store";
import { namedTablesSchema, parseBody } from "../parse-body";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, findSource } from "../sources/find-source";
import { readCurrentExports } from "./current-exports";
import { exportsNamed } from "./named-exports";
import { canonicalNames, UpstreamTables } from "./upstream-tables";

export const requestSchema = z.strictObject({ tables: namedTablesSchema });

export async function connectedTables(store: Store, name: string, body: unknown): Promise<ConnectedTablesView> {
  const request = parseBody(requestSchema, body);
  const source = await store.read((db) => findSource(db, name));
  const exports = await store.read((db) => readCurrentExports(db, source));

  return RequestConnections.using(definitionOf(store, source), async (servers) => {
    const [upstream, destination] = await Promise.all([servers.open("upstream"), servers.open("destination")]);
    const catalog = await UpstreamTables.read(upstream.connection, source.definition.publication);
    const names = await canonicalNames(upstream.connection, request.tables);
    const given = new Set(exportsNamed(names, new Set(exports.map(({ table }) => table)), catalog));

    const neighbours = new Map(
      exports.filter(({ status }) => status !== "dropped").map(({ table }): [string, string[]] => [table, []]),
    );
    for (const [from, to] of [
      ...(await readReferences(upstream.connection, catalog.all)),
      ...(await readReferences(destination.connection, await listTables(destination.connection))),
    ])
      if (neighbours.has(from) && neighbours.has(to)) {
        neighbours.get(from)?.push(to);
        neighbours.get(to)?.push(from);
      }

    // A set's iteration also visits what is added along the way.
    const reached = new Set(given);
    for (const table of reached) for (const neighbour of neighbours.get(table) ?? []) reached.add(neighbour);
    return { tables: [...reached].filter((table) => !given.has(table)).sort() };
  });
}

async function readReferences(connection: Connection, tables: readonly TableSummary[]): Promise<[string, string][]> {
  const names = new Map(tables.map(({ oid, sqlName }) => [oid, sqlName]));
  return (await listForeignKeys(connection)).map(({ from, to }) => [names.get(from) ?? "", names.get(to) ?? ""]);
}
