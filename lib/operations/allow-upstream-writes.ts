import type { MigrationView } from "../domain/view";
import { readCutoverState, saveMigrationProgress } from "../store/verify-cutover";
import type { Store } from "../store/store";
import { setReadOnly } from "../upstream/writers";
import { getMigration } from "./get-migration";
import { definitionOf, refuseIfCuttingOver, withSource } from "./support/find-source";
import { Servers } from "./support/servers";

/** Undoes `stop_writers`. It does nothing to an upstream that Tidemark has not made read-only. */
export function allowUpstreamWrites(store: Store, name: string): Promise<MigrationView> {
  return withSource(store, name, async (source) => {
    const { writersStopped } = await store.read(async (db) => {
      if (source.cutoverStage === null) await refuseIfCuttingOver(db, source.id);
      return readCutoverState(db, source.id);
    });
    if (writersStopped) {
      await Servers.using(definitionOf(store, source), async (servers) => {
        const { connection } = (await servers.publisher()) ?? (await servers.open("upstream"));
        await setReadOnly(connection, writersStopped.previous);
      });
      const event = { level: "info", code: "writes_allowed", message: "The upstream takes writes again." } as const;
      await store.write((db) =>
        saveMigrationProgress(db, source.id, { state: { writersStopped: null }, events: [event] }),
      );
    }
    return getMigration(store, name);
  });
}
