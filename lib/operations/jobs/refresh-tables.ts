import * as z from "zod";
import { Refusal } from "../../domain/problem";
import { rulesOf } from "../../domain/source/rules";
import type { JobView } from "../../domain/views/view";
import { insertJob } from "../../store/jobs/jobs";
import { insertEvents } from "../../store/sources/events";
import type { SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { namedTablesSchema, parseBody } from "../parse-body";
import { refuseOnError } from "../preflight/check";
import { checkWritable } from "../preflight/destination-tables";
import { checkReadable } from "../preflight/upstream-tables";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, refuseIfFailed, withSource } from "../sources/find-source";
import { jobView } from "../sources/source-view";
import { readCurrentExports } from "../tables/current-exports";
import { exportsNamed, refuseIfInRefresh } from "../tables/named-exports";
import { canonicalNames, UpstreamTables } from "../tables/upstream-tables";
import { listOf } from "../wording";

export const requestSchema = z.strictObject({
  tables: namedTablesSchema,
  preview: z.boolean().default(false),
  keep_rows: z.boolean().default(false),
});

/** On a paused source the job waits until it is resumed. */
export async function refreshTables(store: Store, name: string, body: unknown): Promise<JobView<"refresh">> {
  const { tables: asked, preview, keep_rows } = parseBody(requestSchema, body);
  return withSource(store, name, async (source) => {
    refuseIfCutOver(source);
    refuseIfFailed(source);
    const tables = await RequestConnections.using(definitionOf(store, source), (servers) =>
      checkRefresh(store, servers, source, asked),
    );
    return store.write(async (db) => {
      await refuseIfCuttingOver(db, source.id);
      await refuseIfInRefresh(db, source.id, tables);
      const message = `Asked for ${preview ? "a preview of " : ""}a refresh of ${listOf(tables)}.`;
      await insertEvents(db, source.id, [{ level: "info", code: "refresh_requested", message, tables }]);
      return jobView(
        await insertJob(db, source.id, "refresh", { tables, preview, ...(keep_rows && { keep_rows }) }),
        name,
      );
    });
  });
}

/** Gives the exports that the names stand for. */
async function checkRefresh(
  store: Store,
  servers: RequestConnections,
  source: SourceRow,
  asked: string[],
): Promise<string[]> {
  const [upstream, destination] = await Promise.all([servers.open("upstream"), servers.open("destination")]);
  const catalog = await UpstreamTables.read(upstream.connection, source.definition.publication);
  const exports = await store.read((db) => readCurrentExports(db, source));
  const given = await canonicalNames(upstream.connection, asked);
  const names = exportsNamed(given, new Set(exports.map(({ table }) => table)), catalog);

  const live = new Set(exports.filter(({ status }) => status !== "dropped").map(({ table }) => table));
  const dropped = names.filter((table) => !live.has(table) || !catalog.find(table));
  if (dropped.length > 0)
    throw new Refusal(409, {
      code: "table_dropped",
      message: `The upstream has dropped ${listOf(dropped)}, so there is nothing to refresh it from.`,
      hint: "Remove the table from the source. Its rows stay in the destination.",
    });

  const tables = names.flatMap((table) => catalog.find(table) ?? []);
  const { checks } = await checkWritable(store, source.id, destination, tables, rulesOf(source));
  refuseOnError([...(await checkReadable(upstream, tables)), ...checks]);
  return names;
}
