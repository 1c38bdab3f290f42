/** Between a request and the worker's next look at the catalog, the stored exports are not yet the source's. */
import type { JobRow } from "../../store/jobs/jobs";
import type { Announcement, StoredExport } from "../../store/schema";
import { readExports } from "../../store/sources/exports";
import {
  changeSource,
  readSourceById,
  requestSync,
  type SourceRowUpdate,
  type SourceRow,
} from "../../store/sources/sources";
import type { Database } from "../../store/store";

export const NO_POSITION = { offset_committed: "0/0", lag_bytes: 0, lag_seconds: 0 };
export const NO_TRAFFIC = { messages_received: 0, bytes_received: 0, updates_staged: 0, updates_committed: 0 };

/** The requests to add and remove that the stored exports do not reflect yet. */
export function outstanding({ announcement, syncCompleted }: SourceRow): Omit<Announcement, "sync"> {
  return syncCompleted < announcement.sync ? announcement : { added: [], removed: [] };
}

/** The exports last reported, without tables removed since and with a pending one for each added since. */
export async function readCurrentExports(db: Database, source: SourceRow): Promise<StoredExport[]> {
  const { added, removed } = outstanding(source);
  const gone = new Set(removed);
  const reported = (await readExports(db, source.id)).filter(({ table }) => !gone.has(table));
  const known = new Set(reported.map(({ table }) => table));
  return [...reported, ...added.filter((table) => !known.has(table)).map(pendingExport)];
}

/** Writes a new choice of tables. Gives the sync request whose report will reflect it. */
export async function announceTables(
  db: Database,
  sourceId: string,
  { added, removed }: Omit<Announcement, "sync">,
  changes: SourceRowUpdate,
): Promise<number> {
  const sync = await requestSync(db, sourceId);
  const source = await readSourceById(db, sourceId);
  if (sync === undefined || !source) throw new Error("the source was deleted while it was locked");
  const earlier = outstanding(source);
  const gone = new Set(removed);
  const announcement = {
    sync,
    added: [...new Set([...earlier.added.filter((table) => !gone.has(table)), ...added])],
    removed: [...new Set([...earlier.removed, ...removed])],
  };
  await changeSource(db, sourceId, { ...changes, announcement });
  return sync;
}

/** The tables that running jobs are about to rewrite, whether or not the worker has begun. */
export function tablesBeingRefreshed(jobs: readonly JobRow[]): Set<string> {
  return new Set(
    jobs.flatMap(({ status, request }) =>
      status === "running" && "preview" in request && !request.preview ? request.tables : [],
    ),
  );
}

function pendingExport(table: string): StoredExport {
  return {
    ...NO_TRAFFIC,
    id: `pending ${table}`,
    table,
    status: "pending",
    phase: null,
    error: null,
    warnings: [],
    refreshing: false,
    append_only: false,
    keeps_rows: false,
    upstream_oid: null,
    position: NO_POSITION,
    offset_regressions: 0,
    snapshot_records_known: 0,
    snapshot_records_staged: 0,
    snapshot_committed: false,
    parked_bytes: 0,
    drift: 0,
  };
}
