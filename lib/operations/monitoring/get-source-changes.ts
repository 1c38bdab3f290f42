/**
 * A page keeps a source's tables and asks for those that changed. Its cursor has three parts: a digest of the details, a
 * digest of all that shapes the rows without writing them, and the newest revision of a row. Where the second differs,
 * every row is sent again; so a cursor that is old, foreign or garbled costs a full answer and is never wrong.
 */
import { createHash } from "node:crypto";
import type { SourceChangesView } from "../../domain/views/dashboard-view";
import { readRecentRefreshes } from "../../store/jobs/jobs";
import { readVerdicts } from "../../store/jobs/verdicts";
import { readExportsAfter, readExportsVersion } from "../../store/sources/dashboard";
import type { Store } from "../../store/store";
import { findSource } from "../sources/find-source";
import { headOf, jobView } from "../sources/source-view";
import { outstanding, readCurrentExports, tablesBeingRefreshed } from "../tables/current-exports";

export function getSourceChanges(store: Store, name: string, cursor: string): Promise<SourceChangesView> {
  const [, knownDetails, knownShape, knownRevision] = /^(\w+)\.(\w+)\.(\d{1,15})$/.exec(cursor) ?? [];
  return store.read(async (db) => {
    const source = await findSource(db, name);
    const jobs = await readRecentRefreshes(db, source.id);
    const details = {
      definition: source.definition,
      saved_rows: source.savedRows,
      jobs: jobs.map((job) => jobView(job, name)),
    };
    const refreshing = tablesBeingRefreshed(jobs);
    const announced = outstanding(source);
    const { digest, revision } = await readExportsVersion(db, source.id);
    const [detailsDigest, shape] = [digestOf(details), digestOf([source.id, digest, announced, [...refreshing]])];

    const isComplete = shape !== knownShape || Number(knownRevision) > revision;
    const removed = new Set(announced.removed);
    const exports = isComplete
      ? await readCurrentExports(db, source)
      : (await readExportsAfter(db, source.id, Number(knownRevision))).filter(({ table }) => !removed.has(table));
    const verdicts = await readVerdicts(db, source.id, isComplete ? undefined : exports.map(({ table }) => table));
    return {
      cursor: `${detailsDigest}.${shape}.${revision}`,
      head: headOf(source),
      details: detailsDigest === knownDetails ? null : details,
      is_complete: isComplete,
      tables: exports.map((entry) => ({
        ...entry,
        refreshing: entry.refreshing || refreshing.has(entry.table),
        verified: verdicts.get(entry.table) ?? null,
      })),
    };
  });
}

function digestOf(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 24);
}
