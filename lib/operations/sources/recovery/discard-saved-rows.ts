import * as z from "zod";
import { dropSavedRows, readSavedRows } from "../../../destination/saved-rows";
import { Refusal } from "../../../domain/problem";
import { tableListSchema } from "../../../domain/source/definition";
import type { SourceView } from "../../../domain/views/view";
import { databaseErrorOf, SQLSTATE } from "../../../postgres/sqlstate";
import { insertEvents } from "../../../store/sources/events";
import { changeSource } from "../../../store/sources/sources";
import type { Store } from "../../../store/store";
import { parseBody } from "../../parse-body";
import { listOf } from "../../wording";
import { RequestConnections } from "../connections/request-connections";
import { definitionOf, withSource } from "../find-source";
import { getSource } from "../get-source";

/** Each is named, so that a request discards nothing that its sender has not seen. */
export const requestSchema = z.strictObject({ names: tableListSchema.min(1) });

function inUse(reason: string, hint: string): Refusal {
  return new Refusal(409, { code: "saved_rows_in_use", message: `Nothing was discarded: ${reason}.`, hint });
}

function refuseIfUsed(error: unknown): never {
  const refusal = databaseErrorOf(error);
  if (refusal?.code === SQLSTATE.lockNotAvailable)
    throw inUse("another session is using the saved rows", "Discard them again once its transaction has ended.");
  if (refusal?.code !== SQLSTATE.dependentObjects) throw error;
  throw inUse(
    refusal.detail?.replaceAll("\n", "; ") ?? refusal.message,
    "Drop what depends on the saved rows in the destination, and discard them again.",
  );
}

export async function discardSavedRows(store: Store, name: string, body: unknown): Promise<SourceView> {
  const { names } = parseBody(requestSchema, body);
  await withSource(store, name, (source) =>
    RequestConnections.using(definitionOf(store, source), async (servers) => {
      const { connection } = await servers.open("destination");
      const saved = await readSavedRows(connection, source.id);
      // One that was dropped by hand is still listed.
      const known = new Set([...saved, ...source.savedRows].map((one) => one.name));
      const unknown = names.filter((one) => !known.has(one));
      if (unknown.length > 0)
        throw new Refusal(404, {
          code: "unknown_saved_rows",
          message: `The source has no saved rows named ${listOf(unknown)}.`,
          hint:
            known.size > 0
              ? `Give each name in full. The source has ${listOf([...known])}.`
              : "It has none. They may have been discarded already.",
        });
      const meant = saved.filter((one) => names.includes(one.name));
      await dropSavedRows(connection, meant).catch(refuseIfUsed);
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
