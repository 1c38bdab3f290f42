import { readAwaitedChanges } from "../destination/approvals";
import type { SchemaChangesView } from "../domain/schema-change-view";
import type { Store } from "../store/store";
import { definitionOf, findSource } from "./support/find-source";
import { Servers } from "./support/servers";

export async function listSchemaChanges(store: Store, name: string): Promise<SchemaChangesView> {
  const source = await store.read((db) => findSource(db, name));
  return Servers.using(definitionOf(store, source), async (servers) => {
    const { connection } = await servers.open("destination");
    return { schema_changes: await readAwaitedChanges(connection, source.id) };
  });
}
