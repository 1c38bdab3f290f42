import type { SourceView } from "../domain/view";
import { readSources } from "../store/sources";
import type { Store } from "../store/store";
import { readSourceView } from "./support/source-view";

export function listSources(store: Store): Promise<SourceView[]> {
  return store.read(async (db) => {
    const views: SourceView[] = [];
    for (const source of await readSources(db)) views.push(await readSourceView(db, source));
    return views;
  });
}
