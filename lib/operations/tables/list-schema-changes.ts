import { readAwaitedChanges } from "../../destination/progress/approvals";
import type { SchemaChangesView } from "../../domain/views/schema-change-view";
import type { Store } from "../../store/store";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, findSource } from "../sources/find-source";

export async function listSchemaChanges(store: Store, name: string): Promise<SchemaChangesView> {
  const source = await store.read((db) => findSource(db, name));
  return RequestConnections.using(definitionOf(store, source), async (servers) => {
    const { connection } = await servers.open("destination");
    return { schema_changes: await readAwaitedChanges(connection, source.id) };
  });
}
