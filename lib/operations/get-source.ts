import type { SourceView } from "../domain/view";
import type { Store } from "../store/store";
import { findSource } from "./support/find-source";
import { readSourceView } from "./support/source-view";

export function getSource(store: Store, name: string): Promise<SourceView> {
  return store.read(async (db) => readSourceView(db, await findSource(db, name)));
}
