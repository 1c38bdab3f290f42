/**
 * What the database holds beside its replicated rows and its dumped schema.
 *
 * Data is copied before the seal, since only then can the cutover still be given up: the bulk ahead of the pause, and
 * the rest in it. What would act in the destination (settings, grants, scheduled jobs) is tried and stored before the
 * seal, and takes effect after it.
 */
import { isDeepStrictEqual } from "node:util";
import { countOf, formatBytes, formatSeconds, someNames } from "../../../../domain/format";
import type { NotCarried } from "../../../../domain/jobs/cutover";
import { messageOf } from "../../../../domain/problem";
import type { ProblemCode } from "../../../../domain/problem-codes";
import type { Connection } from "../../../../postgres/connection";
import { isRefusal } from "../../../../schema/ddl/ddl-observer";
import { readDatabaseProperties } from "../../../../upstream/cutover/contents";
import { readTableVersions } from "../../../../upstream/cutover/unstreamed-tables";
import type { JobSession } from "../../job-session";
import type { CutoverRun } from "../cutover-run";
import { JOB_LOG, switchJobsOn } from "./cron-jobs";
import { carryDatabase } from "./database";
import { listExtensionTables, passExtensionTables } from "./extension-tables";
import { listOlderExtensions } from "./extension-versions";
import { digestLargeObjects, hasLargeObjectWriter, passLargeObjects } from "./large-objects";
import { Marks, readRoles, type Sides } from "./sides";
import { copyUnlogged, listUnloggedTables, planUnlogged, unloggedRowsLost } from "./unlogged-tables";

export interface CarriedContents {
  /** A sentence for the step's detail, or none. */
  detail: string;
  /** Whether the upstream's have changed since they were copied. */
  hasBeenWritten: () => Promise<boolean>;
}

function withSides<Result>(
  session: JobSession,
  destination: Connection,
  signal: AbortSignal,
  work: (sides: Sides) => Promise<Result>,
): Promise<Result> {
  return session.connections.primaries.use(signal, async (upstream) => {
    const { role } = await upstream.row<{ role: string }>("SELECT current_user AS role");
    const marks = await Marks.open(destination, session.worker.assignment.id);
    return work({ upstream, upstreamRole: role, destination, roles: await readRoles(destination), marks });
  });
}

/** Lists what will not be carried, and changes nothing. Gives a sentence for the step's detail, or none. */
export function inspectContents(
  { list, request }: CutoverRun,
  session: JobSession,
  destination: Connection,
  signal: AbortSignal,
): Promise<string> {
  return withSides(session, destination, signal, async (sides) => {
    list.notCarried(await carryDatabase(destination, await readDatabaseProperties(sides.upstream), false));
    list.notCarried(await listOlderExtensions(sides));
    list.notCarried((await passExtensionTables(sides, false)).notCarried);
    const unlogged = await listUnloggedTables(session, sides.upstream);
    list.notCarried((await planUnlogged(sides, unlogged)).notCarried);
    const startedAtMs = performance.now();
    const objects = await passLargeObjects(sides, { writes: false, hashesAll: request.rehearse });
    const seconds = (performance.now() - startedAtMs) / 1000;
    list.notCarried(objects.notCarried);

    const unloggedBytes = unlogged.reduce((sum, { bytes }) => sum + bytes, 0);
    const hashing = request.rehearse
      ? `, which takes about ${formatSeconds(seconds)}, and twice that if anything commits on the upstream's server meanwhile`
      : "";
    return [
      unlogged.length > 0 &&
        `The pause copies ${countOf(unlogged.length, "unlogged table")} (${formatBytes(unloggedBytes)}).`,
      objects.count > 0 &&
        `The pause hashes ${countOf(objects.count, "large object")} (${formatBytes(objects.bytes)})${hashing}.`,
    ]
      .filter(Boolean)
      .join(" ");
  });
}

/** With the upstream lost: its settings and grants are carried as they were last read, and the rest is listed. */
export async function inspectStoredContents(run: CutoverRun, destination: Connection): Promise<void> {
  const { contents, objects } = await run.schema.upstreamSchema();
  if (!contents) return;
  const unlogged = objects.filter(({ choice, sql }) => choice === "empty" && sql.startsWith("CREATE UNLOGGED TABLE"));
  const extensionTables = contents.extensionTables.filter((name) => !JOB_LOG.includes(name));
  const gone = (code: ProblemCode, count: number, what: string): NotCarried[] =>
    count > 0 ? [{ code, message: `Only the upstream had ${what}.`, sql: null }] : [];
  run.list.notCarried([
    ...(await carryDatabase(destination, contents.database, false)),
    ...gone(
      "unlogged_rows",
      unlogged.length,
      `the rows of unlogged tables: ${someNames(unlogged.map(({ relation }) => String(relation)))}`,
    ),
    ...gone(
      "large_objects",
      contents.largeObjects,
      `the contents of ${countOf(contents.largeObjects, "large object")}`,
    ),
    ...gone(
      "extension_data",
      extensionTables.length,
      `your rows in tables of extensions: ${someNames(extensionTables)}`,
    ),
  ]);
}

/** Once the schema is prepared: copies whatever need not wait for the pause. */
export async function prepareContents(run: CutoverRun): Promise<void> {
  const { host, list } = run;
  if (run.request.upstream_lost) {
    const { contents } = await run.schema.upstreamSchema();
    await list.save({ state: { deferred: contents ? { database: contents.database, activeJobs: [] } : null } });
    return;
  }
  await host.withSession(run.signal, (session, signal) =>
    run.destinations.use(signal, (destination) =>
      withSides(session, destination, signal, async (sides) => {
        list.notCarried((await passExtensionTables(sides, true)).notCarried);
        list.notCarried((await passLargeObjects(sides, { writes: true, hashesAll: false })).notCarried);
      }),
    ),
  );
}

/** In the pause, once every replicated table holds its last rows. */
export async function carryContents(
  run: CutoverRun,
  session: JobSession,
  signal: AbortSignal,
): Promise<CarriedContents> {
  const { list } = run;
  const ask = <Result>(work: (upstream: Connection) => Promise<Result>): Promise<Result> =>
    session.connections.primaries.use(signal, work);
  const use = <Result>(work: (sides: Sides) => Promise<Result>): Promise<Result> =>
    run.destinations.use(signal, (destination) => withSides(session, destination, signal, work));
  const readCommits = async (upstream: Connection): Promise<string> =>
    (await upstream.row<{ commits: string }>("SELECT pg_current_snapshot()::text AS commits")).commits;
  const readVersions = async (upstream: Connection): Promise<Record<string, string>> => {
    const unlogged = (await listUnloggedTables(session, upstream)).map(({ oid }) => oid);
    return readTableVersions(upstream, [...unlogged, ...(await listExtensionTables(upstream))]);
  };

  // First, so that a write during the copy makes them differ.
  const commits = await ask(readCommits);
  const versions = await ask(readVersions);
  const { objects, copies } = await use(async (sides) => {
    const database = await readDatabaseProperties(sides.upstream);
    list.notCarried(await carryDatabase(sides.destination, database, false));
    const { activeJobs, notCarried } = await passExtensionTables(sides, true);
    const objects = await passLargeObjects(sides, { writes: true, hashesAll: true });
    const unlogged = await planUnlogged(sides, await listUnloggedTables(session, sides.upstream));
    const absent = unlogged.absent.map(({ sqlName }) =>
      unloggedRowsLost(sqlName, "the destination lacks the table", null),
    );
    list.notCarried([...notCarried, ...objects.notCarried, ...unlogged.notCarried, ...absent]);
    await list.save({ state: { deferred: { database, activeJobs }, unstreamedVersions: versions } });
    return { objects, copies: unlogged.copies };
  });
  // Apart, since a copy that fails costs both connections.
  const rows = await use((sides) => copyUnlogged(sides, copies)).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    list.notCarried([
      { code: "unlogged_rows", message: `Unlogged tables could not be copied: ${messageOf(error)}.`, sql: null },
    ]);
    return 0;
  });

  return {
    detail: [
      copies.length > 0 && `Unlogged rows copied: ${rows}.`,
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
  list.notCarried(await destination.transaction(() => switchJobsOn(destination, deferred.activeJobs)));
  await (await Marks.open(destination, host.worker.assignment.id)).clear();
}
