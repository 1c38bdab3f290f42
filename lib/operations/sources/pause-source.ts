import type { SourceView } from "../../domain/views/view";
import { insertEvents } from "../../store/sources/events";
import { changeSource } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { awaitWorkerStop } from "./await-worker";
import { refuseIfCutOver, refuseIfCuttingOver, withSource } from "./find-source";
import { getSource } from "./get-source";

export function pauseSource(store: Store, name: string): Promise<SourceView> {
  return withSource(store, name, async (source) => {
    refuseIfCutOver(source);
    if (source.intent !== "pause")
      await store.write(async (db) => {
        await refuseIfCuttingOver(db, source.id);
        await changeSource(db, source.id, { intent: "pause" });
        const message =
          "The source was paused. Its slot keeps WAL in the upstream until it is resumed, up to wal_bytes_max.";
        await insertEvents(db, source.id, [{ level: "info", code: "source_paused", message }]);
      });
    await awaitWorkerStop(store, source.id);
    return getSource(store, name);
  });
}
