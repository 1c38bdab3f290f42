import * as z from "zod";
import { readAwaitedChanges, saveApproval } from "../../destination/progress/approvals";
import { KIB } from "../../domain/limits";
import { Refusal } from "../../domain/problem";
import type { SourceView } from "../../domain/views/view";
import { noteApproval } from "../../store/sources/approval-note";
import { insertEvents } from "../../store/sources/events";
import { requestSync } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { awaitSync } from "../sources/await-worker";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, findSource, refuseIfCutOver } from "../sources/find-source";
import { getSource } from "../sources/get-source";
import { listOf } from "../wording";

export const requestSchema = z.strictObject({ id: z.string().trim().min(1).max(KIB) });

/** Answers once a running worker has taken the tables off hold, so that a `wait` may follow. */
export async function approveSchemaChange(store: Store, name: string, body: unknown): Promise<SourceView> {
  const { id } = parseBody(requestSchema, body);
  const source = await store.read((db) => findSource(db, name));
  refuseIfCutOver(source);
  const { tables } = await RequestConnections.using(definitionOf(store, source), async (servers) => {
    const { connection } = await servers.open("destination");
    const change = (await readAwaitedChanges(connection, source.id)).find((awaited) => awaited.id === id);
    if (!change)
      throw new Refusal(409, {
        code: "unknown_schema_change",
        message:
          "No schema change with this id waits for approval. It was approved already, or its table was altered again.",
        hint: "Read the source's schema changes again, and approve what they show now.",
      });
    await saveApproval(connection, source.id, id);
    return change;
  });
  const names = tables.map(({ table }) => table);
  const message = `Approved the schema change of ${listOf(names)}.`;
  const sync = await store.write(async (db) => {
    await insertEvents(db, source.id, [{ level: "info", code: "schema_approved", message, tables: names }]);
    return requestSync(db, source.id);
  });
  await awaitSync(store, source.id, sync ?? 0);
  await store.write((db) => noteApproval(db, source.id, sync ?? 0, names));
  return getSource(store, name);
}
