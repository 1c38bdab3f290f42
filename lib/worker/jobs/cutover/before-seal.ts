/** The steps that change the two databases but can still be given up. */
import { unlessAborted } from "../../common/waiting";
import type { JobSession } from "../job-session";
import { readWholeCatalogVersion } from "../schema/read-schemas";
import { appendOnlyTables, readAppendOnlyTables, watchForWrites } from "./append-only";
import { Blocked } from "./checklist";
import { carryContents, prepareContents } from "./contents/contents";
import type { CutoverRun } from "./cutover-run";
import { syncSequencesNow, advanceOtherSequences, catchUp, catchUpWithCatalog } from "./last-rows";
import { analyzeLacking } from "./schema/statistics";
import { readWriters, stopWriters, writesGoOn } from "./writers";

/** Few, since the upstream's writers are waiting. */
const PAUSED_ATTEMPTS_MAX = 3;

const SMALL_LAG_MS = 1000;
const LAG_ROUNDS_MAX = 30;

export async function reachPointOfNoReturn(run: CutoverRun): Promise<void> {
  const { host, list, signal, wayBack, poolers, limit } = run;
  await run.once("prepare_schema", async () => {
    const count = await run.destinations.use(signal, (destination) => run.schema.prepare(destination, signal));
    list.refuseBlockers();
    await prepareContents(run);
    await run.destinations.use(signal, async (destination) => {
      await run.schema.fill(destination, signal);
      // What fails here is tried again after the pause, and listed then.
      await analyzeLacking(destination, (await run.schema.plan(destination, signal)).carried);
    });
    list.refuseBlockers();
    return `Statements run: ${count}.`;
  });
  if (wayBack)
    await run.once("prepare_way_back", () =>
      host.withSession(signal, (session, attempt) => wayBack.prepare(session, attempt)),
    );
  if (!run.request.upstream_lost)
    await list.persevere(PAUSED_ATTEMPTS_MAX, limit.signal, () =>
      host.withSession(limit.signal, (session, attempt) => pauseAndDrain(run, session, attempt)),
    );
  // The next step cannot be given up while it waits for the store, so it begins only if that answers.
  if (run.request.pause_seconds_max !== null) await host.ask((link) => link.readCutoverState());
  limit.signal.throwIfAborted();
  limit.end();
  await poolers?.reload();
}

/** The pause drains what the last round left, which is about as much as that round took. */
async function awaitSmallLag(
  { request, wayBack }: CutoverRun,
  session: JobSession,
  signal: AbortSignal,
): Promise<void> {
  const smallMs = Math.max(SMALL_LAG_MS, ((request.pause_seconds_max ?? 0) * 1000) / 10);
  for (let rounds = 0; rounds < LAG_ROUNDS_MAX; rounds++) {
    const startedAtMs = performance.now();
    await wayBack?.skipOwnWrites(signal);
    await catchUp(session, signal);
    if (performance.now() - startedAtMs < smallMs) return;
  }
  // With no limit, stopping the writers is the way to catch up.
  if (request.pause_seconds_max !== null)
    throw new Blocked({
      code: "lag_too_large",
      message: `The source does not come within ${smallMs / 1000} s of the upstream, so the pause was not begun.`,
      hint: "Start again when less is written, or raise pause_seconds_max.",
    });
}

async function pauseAndDrain(run: CutoverRun, session: JobSession, signal: AbortSignal): Promise<void> {
  const { host, list, limit } = run;
  const { stop_writers } = run.request;
  const refuseWriters = async (hasNewChanges: boolean): Promise<void> => {
    const writers = await readWriters(session, signal);
    if (writers.length > 0 || hasNewChanges) throw writesGoOn(writers, stop_writers);
  };
  let checkedVersion: string | undefined;
  if (!stop_writers) list.skip(["stop_writers"], "Not asked for.");
  else
    await list.step("stop_writers", async () => {
      // Whatever can be waited for now does not lengthen the pause.
      checkedVersion = await readWholeCatalogVersion(session);
      await catchUpWithCatalog(host, session, signal);
      await followSchema(run, session, signal);
      await run.destinations.use(signal, (destination) => run.schema.fill(destination, signal));
      list.refuseBlockers();
      await run.wayBack?.adopt(session, signal);
      await run.destinations.use(signal, async (destination) => {
        await run.restorer?.prepare(destination, signal);
        await run.schema.warmUp(destination, signal);
      });
      await awaitSmallLag(run, session, signal);
      list.result.pause_started_at ??= new Date().toISOString();
      limit.arm();
      host.replication.deferProgress();
      await list.save();
      await run.poolers?.pause(signal);
      return stopWriters(run, session, signal);
    });

  await list.begin("drain");
  await refuseWriters(false);
  await catchUp(session, signal);
  let watch = await watchForWrites(session, signal);
  const areSequencesSet = syncSequencesNow(session).then(
    () => true,
    () => false,
  );
  // A look at each table would make the pause grow with the schema, so it is taken only after DDL.
  const hasRunDdl = (await readWholeCatalogVersion(session)) !== checkedVersion;
  if (hasRunDdl) {
    await catchUpWithCatalog(host, session, signal);
    watch = await watchForWrites(session, signal);
  }
  const refuseWrites = async (): Promise<void> => {
    // Writers first: one that commits after this look is then seen by the stream.
    await refuseWriters(false);
    await catchUp(session, signal);
    await refuseWriters(await watch.hasBeenWritten());
  };
  const [keptRows] = await Promise.all([
    readAppendOnlyTables(session, signal, refuseWrites),
    hasRunDdl && followSchema(run, session, signal),
  ]);
  list.notCarried(keptRows);
  const contents = await carryContents(run, session, watch.versions, signal);
  await run.destinations.use(signal, (destination) => run.schema.fill(destination, signal));
  list.refuseBlockers();
  await run.wayBack?.adopt(session, signal);
  list.mark(
    "drain",
    "done",
    `Every table holds the last commit. Append-only tables read: ${appendOnlyTables(session).length}. ${contents.detail}`.trim(),
  );

  await list.begin("sequences");
  if (hasRunDdl || !(await unlessAborted(areSequencesSet, signal)))
    await unlessAborted(syncSequencesNow(session), signal);
  await run.destinations.use(signal, async (destination) => {
    const { carried } = await run.schema.plan(destination, signal);
    list.notCarried(await advanceOtherSequences(session, destination, carried, signal));
  });
  list.refuseBlockers();
  await refuseWriters(false);
  await refuseWriters(await contents.hasBeenWritten());
  await refuseWrites();
}

/** The upstream may have run DDL since its schema was read. */
async function followSchema(run: CutoverRun, session: JobSession, signal: AbortSignal): Promise<void> {
  const isCurrent = await run.schema.isCurrent(session);
  await run.destinations.use(signal, async (destination) => {
    if (!isCurrent) await run.schema.read(session, destination, signal);
    if (!isCurrent) await run.schema.check(destination, signal);
    run.list.refuseBlockers();
    await run.schema.prepare(destination, signal);
  });
}
