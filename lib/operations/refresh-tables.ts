import * as z from "zod";
import { Refusal } from "../domain/problem";
import type { JobView } from "../domain/view";
import { insertEvents } from "../store/events";
import { insertJob } from "../store/jobs";
import type { SourceRow } from "../store/sources";
import type { Store } from "../store/store";
import { refuseOnError } from "./preflight/check";
import { checkWritable } from "./preflight/destination-tables";
import { checkReadable } from "./preflight/upstream-tables";
import { readCurrentExports } from "./support/current-exports";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, refuseIfFailed, withSource } from "./support/find-source";
import { exportsNamed, refuseIfInRefresh } from "./support/named-exports";
import { namedTablesSchema, parseBody } from "./support/parse-body";
import { Servers } from "./support/servers";
import { jobView } from "./support/source-view";
import { canonicalNames, UpstreamTables } from "./support/upstream-tables";
import { listOf } from "./support/wording";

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
    const tables = await Servers.using(definitionOf(store, source), (servers) =>
      checkRefresh(store, servers, source, asked),
    );
    return store.write(async (db) => {
      await refuseIfCuttingOver(db, source.id);
      await refuseIfInRefresh(db, source.id, tables);
      const message = `Asked for ${preview ? "a preview of " : ""}a refresh of ${listOf(tables)}.`;
      await insertEvents(db, source.id, [{ level: "info", code: "refresh_requested", message }]);
      return jobView(
        await insertJob(db, source.id, "refresh", { tables, preview, ...(keep_rows && { keep_rows }) }),
        name,
      );
    });
  });
}

/** Gives the exports that the names stand for. */
async function checkRefresh(store: Store, servers: Servers, source: SourceRow, asked: string[]): Promise<string[]> {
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
  const { checks } = await checkWritable(store, source.id, destination, tables);
  refuseOnError([...(await checkReadable(upstream, tables)), ...checks]);
  return names;
}
