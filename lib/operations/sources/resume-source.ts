import type { SourceView } from "../../domain/views/view";
import { insertEvents } from "../../store/sources/events";
import { changeSource, isWorkerWanted, relaunch } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { refuseIfCutOver, withSource } from "./find-source";
import { getSource } from "./get-source";

/** Also gives a failed source another try. */
export function resumeSource(store: Store, name: string): Promise<SourceView> {
  return withSource(store, name, async (source) => {
    refuseIfCutOver(source);
    if (!isWorkerWanted(source))
      await store.write(async (db) => {
        await changeSource(db, source.id, { ...relaunch(), intent: "run" });
        await insertEvents(db, source.id, [
          { level: "info", code: "source_resumed", message: "The source was resumed." },
        ]);
      });
    return getSource(store, name);
  });
}
