import { randomUUID } from "node:crypto";
import { definitionSchema } from "../../domain/source/definition";
import { rulesOf } from "../../domain/source/rules";
import { chooseSlotName } from "../../domain/source/slot-name";
import type { SourceView } from "../../domain/views/view";
import { lockClaims } from "../../store/locks";
import { readSourceCapacity } from "../../store/sources/capacity";
import { insertEvents } from "../../store/sources/events";
import { insertSource, readNamesAndSlots, sealUrls } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { refuseOnError } from "../preflight/check";
import { checkName, examine } from "../preflight/examine";
import { claimTables } from "../tables/claims";
import { awaitCapture } from "./await-worker";
import { getSource } from "./get-source";

const FIRST_SYNC = 1;

/** Writes only to the store. The worker makes the publications, the slot and the tables. */
export async function createSource(store: Store, body: unknown): Promise<SourceView> {
  const definition = parseBody(definitionSchema, body);
  const { name } = definition;
  const { checks, findings } = await examine(store, definition);
  refuseOnError(checks);
  if (!findings) throw new Error("preflight found nothing, yet no check failed");
  const { tables, boundRules, tableChoices, taken, destinationKey } = findings;

  const id = randomUUID();
  await store.write(async (db) => {
    await lockClaims(db);
    const others = await readNamesAndSlots(db);
    refuseOnError([checkName(name, others, await readSourceCapacity(db))]);
    await claimTables(db, { sourceId: id, destinationKey }, tables, rulesOf(findings));
    await insertSource(db, {
      id,
      name,
      definition: findings.definition,
      boundRules,
      tableChoices,
      sealedUrls: sealUrls(store, id, definition),
      slot: chooseSlotName(name, id, { ...taken, slots: [...taken.slots, ...others.map(({ slot }) => slot)] }),
      upstreamIdentity: findings.identity,
      destinationKey,
      syncRequested: FIRST_SYNC,
      announcement: { sync: FIRST_SYNC, added: tables, removed: [] },
    });
    await insertEvents(db, id, [{ level: "info", code: "source_created", message: "The source was created." }]);
  });
  if (definition.existing_rows === "keep") await awaitCapture(store, id, FIRST_SYNC, tables);
  return getSource(store, name);
}
