import type { SourceView } from "../../domain/views/view";
import type { Store } from "../../store/store";
import { findSource } from "./find-source";
import { readSourceView } from "./source-view";

export function getSource(store: Store, name: string): Promise<SourceView> {
  return store.read(async (db) => readSourceView(db, await findSource(db, name)));
}
