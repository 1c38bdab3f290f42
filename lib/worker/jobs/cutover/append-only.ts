/** The stream shows no update or delete of an append-only table, so a cutover has to read the table itself. */
import { isDeepStrictEqual } from "node:util";
import type { MergeCounts } from "../../../destination/merge";
import { chunksOf } from "../../../domain/chunks";
import type { NotCarried } from "../../../domain/jobs/cutover";
import { ownRowsOf } from "../../../postgres/own-rows";
import { versionSql, type TableVersions } from "../../../upstream/cutover/unstreamed-tables";
import type { Export } from "../../ledger/export";
import type { RefreshWish, JobSession } from "../job-session";
import { isAtRest, liveExports } from "../verify/settle";
import { Blocked } from "./checklist";
import { catchUp } from "./last-rows";

/** A transaction holds a lock for each of its tables and indexes. */
const TABLES_PER_REFRESH = 200;
const SNAPSHOT_WAIT_MS_MAX = 10_000;
const PREVIEW = { preview: true, deletesKeptRows: false };

export function appendOnlyTables(session: JobSession): Export[] {
  return liveExports(session).filter(({ record }) => record.baseline?.appendOnly);
}

export interface WriteWatch {
  /** Of the append-only tables, when the watch began. */
  versions: TableVersions;
  /** Whether any row has been written upstream since. */
  hasBeenWritten: () => Promise<boolean>;
}

/** The stream must have caught up before this and before each question, so that a standby has replayed the primary's commits. */
export async function watchForWrites(session: JobSession, signal: AbortSignal): Promise<WriteWatch> {
  const { counters } = session.worker;
  const shapes = appendOnlyTables(session).flatMap(({ record }) => record.baseline?.shape ?? []);
  const readVersions = async (): Promise<TableVersions> => {
    const versions: TableVersions = {};
    for (const shape of shapes) {
      const sql = versionSql(ownRowsOf({ ...shape, partitioned: shape.leaves !== null }));
      versions[shape.oid] = JSON.stringify(await session.connections.readers.use(signal, (reader) => reader.row(sql)));
    }
    return versions;
  };
  const changes = counters.updates_staged;
  const versions = await readVersions();
  return {
    versions,
    hasBeenWritten: async () =>
      counters.updates_staged !== changes || !isDeepStrictEqual(await readVersions(), versions),
  };
}

async function refreshNow(
  session: JobSession,
  tables: readonly Export[],
  how: Omit<RefreshWish, "tables">,
  signal: AbortSignal,
): Promise<Map<Export, MergeCounts>> {
  const counts = new Map<Export, MergeCounts>();
  for (const some of chunksOf(tables, TABLES_PER_REFRESH)) {
    while (!some.every((table) => isAtRest(table) || !liveExports(session).includes(table)))
      await catchUp(session, signal);
    const group = some.filter(isAtRest);
    if (group.length === 0) continue;
    const merged = await session.tasks.run(how.preview ? "preview" : "refresh", group, signal, (task) => {
      // A transaction in another database of the server delays a snapshot too, and must not prolong the pause for ever.
      const timer = setTimeout(() => {
        const obstacle = group[0]?.obstacle;
        if (group[0]?.progress.phase === "snapshot" && obstacle) task.controller.abort(new Blocked(obstacle));
      }, SNAPSHOT_WAIT_MS_MAX);
      return session.refresh({ ...how, tables: group }, task).finally(() => {
        clearTimeout(timer);
      });
    });
    for (const [place, table] of group.entries()) if (merged[place]) counts.set(table, merged[place]);
  }
  return counts;
}

/**
 * What is to be done about a table that keeps rows. Without a key, an updated row's old version looks like a kept row. But
 * every insert has arrived, so where both sides have equally many rows none was deleted, and all the surplus is old versions.
 */
function remedyFor(
  { record }: Export,
  { inserted, updated, kept }: MergeCounts,
): "none" | "merge" | "replace" | "user" {
  if (inserted + updated === 0) return "none";
  if (record.kept) return "user";
  if (record.baseline?.shape.keyColumns.length) return "merge";
  return inserted === kept ? "replace" : "user";
}

function refuseUnmendable(found: Iterable<[Export, MergeCounts]>): void {
  for (const [table, counts] of found)
    if (remedyFor(table, counts) === "user")
      throw new Blocked({
        code: "tables_differ",
        message: `${table.name} lacks updates of the upstream, and their old versions cannot be told from the rows that it keeps.`,
        hint: "Refresh it once the writers have stopped: that deletes the kept rows, unless you give keep_rows. Then start again.",
      });
}

/** Throws now if the pause would, for one of these tables. It writes nothing. */
export async function checkAppendOnlyTables(
  session: JobSession,
  names: Set<string>,
  signal: AbortSignal,
): Promise<void> {
  const keeping = appendOnlyTables(session).filter(({ name, record }) => record.keepsRows && names.has(name));
  refuseUnmendable(await refreshNow(session, keeping, PREVIEW, signal));
}

export function keptRowsNote(table: string): NotCarried {
  return { code: "kept_rows", message: `${table} was told to keep rows, and differs from the upstream.`, sql: null };
}

/**
 * Makes each hold the upstream's rows as they are now, and deletes none that it was told to keep. `refuseWrites` throws if
 * the upstream is still being written to. Gives the tables that have more rows than the upstream's.
 */
export async function readAppendOnlyTables(
  session: JobSession,
  signal: AbortSignal,
  refuseWrites: () => Promise<void>,
): Promise<NotCarried[]> {
  const tables = appendOnlyTables(session);
  const keeping = tables.filter(({ record }) => record.keepsRows);
  const found = [...(await refreshNow(session, keeping, PREVIEW, signal))];
  const needing = (remedy: ReturnType<typeof remedyFor>): Export[] =>
    found.flatMap(([table, counts]) => (remedyFor(table, counts) === remedy ? table : []));
  if (found.length > 0) await refuseWrites();
  refuseUnmendable(found);

  const merging = [...tables.filter((table) => !keeping.includes(table)), ...needing("merge")];
  await refreshNow(session, merging, { preview: false, deletesKeptRows: false }, signal);
  await refreshNow(session, needing("replace"), { preview: false, deletesKeptRows: true }, signal);
  return found.flatMap(([table, counts]) =>
    counts.kept > 0 && remedyFor(table, counts) !== "replace" ? keptRowsNote(table.name) : [],
  );
}
