/** The steps that change the two databases but can still be given up. */
import type { JobSession } from "../job-session";
import { appendOnlyTables, readAppendOnlyTables, watchForWrites } from "./append-only";
import { carryContents, prepareContents } from "./contents/contents";
import type { CutoverRun } from "./cutover-run";
import { syncSequencesNow, advanceOtherSequences, catchUp, catchUpWithCatalog } from "./last-rows";
import { analyzeLacking } from "./schema/statistics";
import { readWriters, stopWriters, writesGoOn } from "./writers";

/** Few, since the upstream's writers are waiting. */
const PAUSED_ATTEMPTS_MAX = 3;

export async function reachSeal(run: CutoverRun): Promise<void> {
  const { host, list, signal } = run;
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
  if (!run.request.upstream_lost)
    await list.persevere(PAUSED_ATTEMPTS_MAX, signal, () =>
      host.withSession(signal, (session, attempt) => pauseAndDrain(run, session, attempt)),
    );
  signal.throwIfAborted();
  await host.replication.end();
  await list.save({ stage: "sealed" });
}

async function pauseAndDrain(run: CutoverRun, session: JobSession, signal: AbortSignal): Promise<void> {
  const { host, list } = run;
  const { stop_writers } = run.request;
  const refuseWriters = async (hasNewChanges: boolean): Promise<void> => {
    const writers = await readWriters(session, signal);
    if (writers.length > 0 || hasNewChanges) throw writesGoOn(writers, stop_writers);
  };
  if (!stop_writers) list.skip(["stop_writers"], "Not asked for.");
  else
    await list.step("stop_writers", async () => {
      // Whatever can be waited for now does not lengthen the pause.
      await catchUp(session, signal);
      await followSchema(run, session, signal);
      await run.destinations.use(signal, (destination) => run.schema.fill(destination, signal));
      list.refuseBlockers();
      list.result.pause_started_at ??= new Date().toISOString();
      await list.save();
      return stopWriters(host, session, signal);
    });

  await list.begin("drain");
  await refuseWriters(false);
  await catchUpWithCatalog(host, session, signal);
  const hasBeenWritten = await watchForWrites(session, signal);
  const refuseWrites = async (): Promise<void> => {
    // Writers first: one that commits after this look is then seen by the stream.
    await refuseWriters(false);
    await catchUp(session, signal);
    await refuseWriters(await hasBeenWritten());
  };
  const [keptRows] = await Promise.all([
    readAppendOnlyTables(session, signal, refuseWrites),
    followSchema(run, session, signal),
  ]);
  list.notCarried(keptRows);
  const contents = await carryContents(run, session, signal);
  await run.destinations.use(signal, (destination) => run.schema.fill(destination, signal));
  list.refuseBlockers();
  list.mark(
    "drain",
    "done",
    `Every table holds the last commit. Append-only tables read: ${appendOnlyTables(session).length}. ${contents.detail}`.trim(),
  );

  await list.begin("sequences");
  await syncSequencesNow(session);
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
