import * as z from "zod";
import { Refusal } from "../../domain/problem";
import type { JobView } from "../../domain/views/view";
import { insertJob, readRunningJobs } from "../../store/jobs/jobs";
import { insertEvents } from "../../store/sources/events";
import { requestSync, type SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { namedTablesSchema, parseBody } from "../parse-body";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, refuseIfCutOver, refuseIfCuttingOver, refuseIfFailed, withSource } from "../sources/find-source";
import { jobView } from "../sources/source-view";
import { readCurrentExports } from "../tables/current-exports";
import { exportsNamed } from "../tables/named-exports";
import { canonicalNames, UpstreamTables } from "../tables/upstream-tables";
import { listOf } from "../wording";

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
      await insertEvents(db, source.id, [
        { level: "info", code: "verify_requested", message, tables: tables ?? "all" },
      ]);
      return jobView(await insertJob(db, source.id, "verify", { tables, scheduled: false }), name);
    });
  });
}

function resolveTables(store: Store, source: SourceRow, asked: string[]): Promise<string[]> {
  return RequestConnections.using(definitionOf(store, source), async (servers) => {
    const { connection } = await servers.open("upstream");
    const catalog = await UpstreamTables.read(connection, source.definition.publication);
    const exports = await store.read((db) => readCurrentExports(db, source));
    return exportsNamed(await canonicalNames(connection, asked), new Set(exports.map(({ table }) => table)), catalog);
  });
}
