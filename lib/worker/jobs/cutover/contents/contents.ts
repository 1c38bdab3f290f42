/**
 * What the database holds beside its replicated rows and its dumped schema.
 *
 * Data is copied before the seal, since only then can the cutover still be given up: the bulk ahead of the pause, and
 * the rest in it. What would act in the destination (settings, grants, scheduled jobs) is tried and stored before the
 * seal, and takes effect after it.
 */
import { isDeepStrictEqual } from "node:util";
import type { Connection } from "../../../../postgres/connection";
import { xidNameSql } from "../../../../postgres/features";
import { readDatabaseProperties } from "../../../../upstream/cutover/contents";
import {
  LARGE_OBJECTS_OID,
  readTableVersions,
  type TableVersions,
} from "../../../../upstream/cutover/unstreamed-tables";
import type { JobSession } from "../../job-session";
import type { CutoverRun } from "../cutover-run";
import { switchJobsOn } from "./cron-jobs";
import { carryDatabase } from "./database";
import { listExtensionTables, passExtensionTables } from "./extension-tables";
import { digestLargeObjects, hasLargeObjectWriter, passLargeObjects } from "./large-objects";
import { Marks, withSides, type Sides } from "./sides";
import { copyUnlogged } from "./unlogged-copy";
import { listUnloggedTables } from "./unlogged-tables";

export interface CarriedContents {
  /** A sentence for the step's detail, or none. */
  detail: string;
  /** Whether the upstream's have changed since they were copied. */
  hasBeenWritten: () => Promise<boolean>;
}

/** Once the schema is prepared: copies whatever need not wait for the pause. */
export async function prepareContents(run: CutoverRun): Promise<void> {
  const { host, list } = run;
  if (run.request.upstream_lost) {
    const { contents } = await run.schema.upstreamSchema();
    const deferred = contents ? { database: contents.database, activeJobs: [] } : null;
    await list.save({ state: { deferred, unstreamedVersions: null, appendOnlyOids: [] } });
    return;
  }
  await host.withSession(run.signal, (session, signal) =>
    run.destinations.use(signal, (destination) =>
      withSides(session, destination, signal, async (sides) => {
        list.notCarried((await passExtensionTables(sides, null)).notCarried);
        list.notCarried((await passLargeObjects(sides, { writes: true, hashesAll: false })).notCarried);
      }),
    ),
  );
}

/** In the pause, once every replicated table holds its last rows. */
export async function carryContents(
  run: CutoverRun,
  session: JobSession,
  appendOnlyVersions: TableVersions,
  signal: AbortSignal,
): Promise<CarriedContents> {
  const { list } = run;
  const ask = <Result>(work: (upstream: Connection) => Promise<Result>): Promise<Result> =>
    session.connections.primaries.use(signal, work);
  const use = <Result>(work: (sides: Sides) => Promise<Result>): Promise<Result> =>
    run.destinations.use(signal, (destination) => withSides(session, destination, signal, work));
  const readCommits = async (upstream: Connection): Promise<string> =>
    (
      await upstream.row<{ commits: string }>(
        `SELECT ${xidNameSql(upstream.major, "pg_current_snapshot")}()::text AS commits`,
      )
    ).commits;
  const readVersions = async (upstream: Connection): Promise<TableVersions> => {
    const unlogged = (await listUnloggedTables(session, upstream)).map(({ oid }) => oid);
    return readTableVersions(upstream, [...unlogged, ...(await listExtensionTables(upstream))]);
  };

  // First, so that a write during the copy makes them differ.
  const commits = await ask(readCommits);
  const versions = await ask(readVersions);
  const { objects, unlogged } = await use(async (sides) => {
    const database = await readDatabaseProperties(sides.upstream);
    list.notCarried(await carryDatabase(sides.destination, database, false));
    const { activeJobs, notCarried } = await passExtensionTables(sides, null);
    const objects = await passLargeObjects(sides, { writes: true, hashesAll: true });
    list.notCarried([...notCarried, ...objects.notCarried]);
    const unstreamedVersions = { ...versions, ...appendOnlyVersions, [LARGE_OBJECTS_OID]: objects.digest };
    const appendOnlyOids = Object.keys(appendOnlyVersions).map(Number);
    await list.save({ state: { deferred: { database, activeJobs }, unstreamedVersions, appendOnlyOids } });
    const tables = await listUnloggedTables(session, sides.upstream);
    if (tables.length === 0) return { objects, unlogged: null };
    await sides.marks.prepare();
    const unlogged = await sides.destination.transaction(() => copyUnlogged(sides, tables, null));
    list.notCarried(unlogged.notCarried);
    return { objects, unlogged };
  });

  return {
    detail: [
      unlogged && `Unlogged rows copied: ${unlogged.rows}.`,
      objects.count > 0 && `Large objects hashed: ${objects.count}, and copied: ${objects.copied}.`,
    ]
      .filter(Boolean)
      .join(" "),
    hasBeenWritten: () =>
      ask(async (upstream) => {
        if (await hasLargeObjectWriter(upstream)) return true;
        // Where nothing on the whole server has committed, nothing need be read again.
        if ((await readCommits(upstream)) === commits) return false;
        if (!isDeepStrictEqual(await readVersions(upstream), versions)) return true;
        return (await digestLargeObjects(upstream)) !== objects.digest;
      }),
  };
}

/** After the seal and the schema, and so with no upstream. It may be repeated. */
export async function finishContents({ host, list }: CutoverRun, destination: Connection): Promise<void> {
  const { deferred } = await host.ask((link) => link.readCutoverState());
  if (!deferred) return;
  list.notCarried(await carryDatabase(destination, deferred.database, true));
  list.notCarried(await switchJobsOn(destination, deferred.activeJobs));
  await (await Marks.open(destination, host.worker.assignment)).clear();
}
