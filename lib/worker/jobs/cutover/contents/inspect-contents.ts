/** Lists what of a database's contents will not be carried. It changes nothing. */
import { countOf, formatBytes, formatSeconds, someNames } from "../../../../domain/format";
import type { NotCarried } from "../../../../domain/jobs/cutover";
import { cutOverWithUpstream, needsUpstream } from "../../../../domain/jobs/remedy";
import type { ProblemCode } from "../../../../domain/problem-codes";
import type { Connection } from "../../../../postgres/connection";
import { asIfInstalled } from "../../../../schema/dump/install";
import { findBlockingBackends } from "../../../../upstream/blockers";
import { listExtensionRelations, readDatabaseProperties } from "../../../../upstream/cutover/contents";
import { Stopped } from "../../../common/errors";
import { childController, pause } from "../../../common/waiting";
import type { JobSession } from "../../job-session";
import type { CutoverRun } from "../cutover-run";
import { JOB_LOG } from "./cron-jobs";
import { carryDatabase } from "./database";
import { passExtensionTables } from "./extension-tables";
import { listOlderExtensions } from "./extension-versions";
import { passLargeObjects } from "./large-objects";
import { withSides, type Sides } from "./sides";
import { copyUnlogged } from "./unlogged-copy";
import { listUnloggedTables, type UnloggedTable } from "./unlogged-tables";

const YIELD_POLL_MS = 250;

/** Gives a sentence if `subject` could not be tried. */
async function tryCopy(
  { list, schema }: CutoverRun,
  { destination }: Sides,
  subject: string,
  signal: AbortSignal,
  copy: () => Promise<{ notCarried: NotCarried[] }>,
): Promise<string | null> {
  const found = await asIfInstalled(destination, await schema.plan(destination, signal), copy);
  if (!found) return `${subject} were not tried: one transaction cannot lock all that the cutover creates.`;
  list.notCarried(found.notCarried);
  return null;
}

/** Unlogged tables are often emptied, and a TRUNCATE must not wait for a mere trial. */
async function tryUnlogged(
  run: CutoverRun,
  session: JobSession,
  tables: readonly UnloggedTable[],
  signal: AbortSignal,
): Promise<string | null> {
  const trying = childController(signal);
  const gaveWay = new Stopped();
  const yieldToWaiters = async (pid: number): Promise<void> => {
    const findWaiters = (primary: Connection): Promise<unknown[]> => findBlockingBackends(primary, [pid]);
    do await pause(YIELD_POLL_MS, trying.signal);
    while ((await session.connections.primaries.use(signal, findWaiters)).length === 0);
    trying.abort(gaveWay);
  };
  try {
    return await run.destinations.use(trying.signal, (destination) =>
      withSides(session, destination, trying.signal, (sides) => {
        yieldToWaiters(sides.upstream.pid).catch(() => undefined);
        return tryCopy(run, sides, "Unlogged tables", trying.signal, () => copyUnlogged(sides, tables, run.schema));
      }),
    );
  } catch (error) {
    if (error !== gaveWay) throw error;
    return "Unlogged tables were not tried: the trial gave way to an upstream session that needed to lock one.";
  } finally {
    trying.abort(new Stopped());
  }
}

/** After the schema's check. Gives sentences for the step's detail, or none. */
export async function inspectContents(run: CutoverRun, session: JobSession, signal: AbortSignal): Promise<string> {
  const { list, request } = run;
  const { unlogged, sentences } = await run.destinations.use(signal, (destination) =>
    withSides(session, destination, signal, async (sides) => {
      list.notCarried(await carryDatabase(destination, await readDatabaseProperties(sides.upstream), false));
      list.notCarried(await listOlderExtensions(sides));
      const untried =
        (await listExtensionRelations(sides.upstream)).length > 0 &&
        (await tryCopy(run, sides, "Extensions' tables", signal, () => passExtensionTables(sides, run.schema)));
      const startedAtMs = performance.now();
      const { count, bytes, notCarried } = await passLargeObjects(sides, {
        writes: false,
        hashesAll: request.rehearse,
      });
      const seconds = (performance.now() - startedAtMs) / 1000;
      list.notCarried(notCarried);
      if (count > 0) list.estimate("hashing the large objects", request.rehearse ? seconds : null);
      const duration = request.rehearse
        ? `, which takes about ${formatSeconds(seconds)}, and twice that if anything commits on the upstream's server meanwhile`
        : "";
      const hashing =
        count > 0 && `The pause hashes ${countOf(count, "large object")} (${formatBytes(bytes)})${duration}.`;
      return { unlogged: await listUnloggedTables(session, sides.upstream), sentences: [untried, hashing] };
    }),
  );
  if (unlogged.length > 0) {
    const size = formatBytes(unlogged.reduce((sum, { bytes }) => sum + bytes, 0));
    sentences.push(`The pause copies ${countOf(unlogged.length, "unlogged table")} (${size}).`);
    sentences.push(await list.timed("copying the unlogged tables", () => tryUnlogged(run, session, unlogged, signal)));
  }
  return sentences.filter(Boolean).join(" ");
}

/** With the upstream lost: its settings and grants are carried as they were last read, and the rest is listed. */
export async function inspectStoredContents(run: CutoverRun, destination: Connection): Promise<void> {
  const { contents, objects } = await run.schema.upstreamSchema();
  if (!contents) return;
  const unlogged = objects.filter(({ choice, sql }) => choice === "empty" && sql.startsWith("CREATE UNLOGGED TABLE"));
  const extensionTables = contents.extensionTables.filter((name) => !JOB_LOG.includes(name));
  const remedy = cutOverWithUpstream(run.host.worker.assignment.definition.name);
  const gone = (code: ProblemCode, count: number, what: string): NotCarried[] =>
    count > 0
      ? [{ code, message: `Only the upstream had ${what}.`, sql: null, remedy: needsUpstream(remedy, code) }]
      : [];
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
