import type { SourceView } from "../../domain/views/view";
import { readSources } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { readSourceView } from "./source-view";

export function listSources(store: Store): Promise<SourceView[]> {
  return store.read(async (db) => {
    const views: SourceView[] = [];
    for (const source of await readSources(db)) views.push(await readSourceView(db, source));
    return views;
  });
}
