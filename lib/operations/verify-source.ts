import * as z from "zod";
import { Refusal } from "../domain/problem";
import type { JobView } from "../domain/view";
import { insertEvents } from "../store/events";
import { insertJob, readRunningJobs } from "../store/jobs";
import { requestSync, type SourceRow } from "../store/sources";
import type { Store } from "../store/store";
import { readCurrentExports } from "./support/current-exports";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, refuseIfFailed, withSource } from "./support/find-source";
import { exportsNamed } from "./support/named-exports";
import { namedTablesSchema, parseBody } from "./support/parse-body";
import { Servers } from "./support/servers";
import { jobView } from "./support/source-view";
import { canonicalNames, UpstreamTables } from "./support/upstream-tables";
import { listOf } from "./support/wording";

const QUEUED_MAX = 10;

export const requestSchema = z.strictObject({ tables: namedTablesSchema.optional() });

/** Verifications run one after another. On a paused source they wait until it is resumed. */
export async function verifySource(store: Store, name: string, body: unknown): Promise<JobView<"verify">> {
  const { tables: asked } = parseBody(requestSchema, body);
  return withSource(store, name, async (source) => {
    refuseIfCutOver(source);
    refuseIfFailed(source);
    const tables = asked ? await resolveTables(store, source, asked) : null;
    return store.write(async (db) => {
      await refuseIfCuttingOver(db, source.id);
      if ((await readRunningJobs(db, source.id, "verify")).length >= QUEUED_MAX)
        throw new Refusal(429, {
          code: "too_many_jobs",
          message: `The source already has ${QUEUED_MAX} verifications to run.`,
          hint: "Wait for one to end, or cancel one.",
        });
      // So that a table created just before the request is among them.
      await requestSync(db, source.id);
      const message = `A verification of ${tables ? listOf(tables) : "every table"} was requested.`;
      await insertEvents(db, source.id, [{ level: "info", code: "verify_requested", message }]);
      return jobView(await insertJob(db, source.id, "verify", { tables, scheduled: false }), name);
    });
  });
}

function resolveTables(store: Store, source: SourceRow, asked: string[]): Promise<string[]> {
  return Servers.using(definitionOf(store, source), async (servers) => {
    const { connection } = await servers.open("upstream");
    const catalog = await UpstreamTables.read(connection, source.definition.publication);
    const exports = await store.read((db) => readCurrentExports(db, source));
    return exportsNamed(await canonicalNames(connection, asked), new Set(exports.map(({ table }) => table)), catalog);
  });
}
