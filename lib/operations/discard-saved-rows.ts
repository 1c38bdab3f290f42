import * as z from "zod";
import { dropSavedRows, readSavedRows } from "../destination/saved-rows";
import { tableListSchema } from "../domain/definition";
import { Refusal } from "../domain/problem";
import type { SourceView } from "../domain/view";
import { insertEvents } from "../store/events";
import { changeSource } from "../store/sources";
import type { Store } from "../store/store";
import { getSource } from "./get-source";
import { definitionOf, withSource } from "./support/find-source";
import { parseBody } from "./support/parse-body";
import { Servers } from "./support/servers";
import { listOf } from "./support/wording";

/** Each is named, so that a request discards nothing that its sender has not seen. */
export const requestSchema = z.strictObject({ names: tableListSchema.min(1) });

export async function discardSavedRows(store: Store, name: string, body: unknown): Promise<SourceView> {
  const { names } = parseBody(requestSchema, body);
  await withSource(store, name, (source) =>
    Servers.using(definitionOf(store, source), async (servers) => {
      const { connection } = await servers.open("destination");
      const saved = await readSavedRows(connection, source.id);
      // One that was dropped by hand is still listed.
      const known = new Set([...saved, ...source.savedRows].map((one) => one.name));
      const unknown = names.filter((one) => !known.has(one));
      if (unknown.length > 0)
        throw new Refusal(404, {
          code: "unknown_saved_rows",
          message: `The source has no saved rows named ${listOf(unknown)}.`,
          hint: "Give each name as the source's saved_rows has it. They may have been discarded already.",
        });
      await dropSavedRows(
        connection,
        saved.filter((one) => names.includes(one.name)),
      );
      const savedRows = await readSavedRows(connection, source.id);
      await store.write(async (db) => {
        await changeSource(db, source.id, { savedRows });
        await insertEvents(db, source.id, [
          { level: "info", code: "saved_rows_discarded", message: `Discarded ${listOf(names)}.` },
        ]);
      });
    }),
  );
  return getSource(store, name);
}
