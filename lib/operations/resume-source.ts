import type { SourceView } from "../domain/view";
import { insertEvents } from "../store/events";
import { changeSource, isWorkerWanted, relaunch } from "../store/sources";
import type { Store } from "../store/store";
import { getSource } from "./get-source";
import { refuseIfCutOver, withSource } from "./support/find-source";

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
