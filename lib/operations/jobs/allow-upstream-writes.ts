import type { MigrationView } from "../../domain/views/view";
import { meansReadOnly, setReadOnly } from "../../postgres/read-only";
import { saveMigrationProgress } from "../../store/jobs/verify-cutover";
import { readOtherStoppers, readWritersStop } from "../../store/jobs/writers-stop";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, refuseIfCuttingOver, refuseIfReversed, withSource } from "../sources/find-source";
import { getMigration } from "./get-migration";

/** Undoes `stop_writers`. It does nothing to an upstream that Tidemark has not made read-only. */
export function allowUpstreamWrites(store: Store, name: string): Promise<MigrationView> {
  return withSource(store, name, async (source) => {
    if (source.cutoverStage === null) await store.read((db) => refuseIfCuttingOver(db, source.id));
    await store.read((db) => refuseIfReversed(db, source));
    await liftWritersStop(store, source);
    return getMigration(store, name);
  });
}

/** For every source that has stopped the writers of the same database. */
export async function liftWritersStop(store: Store, source: SourceRow): Promise<void> {
  const stop = await store.read((db) => readWritersStop(db, source.id));
  if (!stop) return;
  const others = await store.read(async (db) => {
    const found = await readOtherStoppers(db, source.id, stop.databaseKey);
    for (const { id, cutoverStage } of found) if (cutoverStage === null) await refuseIfCuttingOver(db, id);
    return found;
  });
  await RequestConnections.using(definitionOf(store, source), async (servers) => {
    const { connection } = (await servers.publisher()) ?? (await servers.open("upstream"));
    // It may have been read-only before, as after the cutover of a source that has since been deleted.
    await setReadOnly(connection, meansReadOnly(stop.previous) ? null : stop.previous);
  });
  const event = { level: "info", code: "writes_allowed", message: "The upstream takes writes again." } as const;
  for (const { id } of [...others, source])
    await store.write((db) => saveMigrationProgress(db, id, { state: { writersStopped: null }, events: [event] }));
}
