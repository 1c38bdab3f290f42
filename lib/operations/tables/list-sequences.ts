import * as z from "zod";
import { readSequenceViews } from "../../destination/sequences";
import { KIB } from "../../domain/limits";
import type { SequencesView } from "../../domain/views/sequence-view";
import type { Store } from "../../store/store";
import { parseBody } from "../parse-body";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, findSource } from "../sources/find-source";

const LIMIT_MAX = 100_000;

export const querySchema = z.strictObject({
  search: z.string().max(KIB).default(""),
  limit: z.coerce.number().int().min(1).max(LIMIT_MAX).default(LIMIT_MAX),
});

/** Read from the destination, so it answers while the worker or the upstream is down. */
export async function listSequences(store: Store, name: string, query?: unknown): Promise<SequencesView> {
  const page = parseBody(querySchema, query);
  const source = await store.read((db) => findSource(db, name));
  return RequestConnections.using(definitionOf(store, source), async (servers) => {
    const { connection } = await servers.open("destination");
    return { mode: source.definition.sequences, ...(await readSequenceViews(connection, source.id, page)) };
  });
}
