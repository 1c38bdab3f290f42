/** The steps that a rehearsal shares with a cutover. Writes go on meanwhile. */
import { someNames } from "../../../domain/format";
import { CUTOVER_STEPS } from "../../../domain/jobs/cutover";
import { describePauseEstimate } from "../../../domain/jobs/pause-estimate";
import type { TableVerification } from "../../../domain/jobs/verify";
import type { Problem } from "../../../domain/problem";
import { listLocaleChange } from "../../../schema/read/locale";
import { unlessAborted } from "../../common/waiting";
import type { JobSession } from "../job-session";
import { readWholeCatalogVersion } from "../schema/read-schemas";
import { liveExports } from "../verify/settle";
import { describeVerification, verifyTables } from "../verify/verify-job";
import { appendOnlyTables, checkAppendOnlyTables, keptRowsNote, watchForWrites } from "./append-only";
import { Blocked } from "./checklist";
import { inspectContents, inspectStoredContents } from "./contents/inspect-contents";
import type { CutoverRun } from "./cutover-run";
import { inspectSequences } from "./inspect-sequences";
import { catchUp, catchUpWithCatalog } from "./last-rows";
import { foreseeShortfalls, listAnswering, listKnownDifferences } from "./lost-upstream";
import { namingWaits } from "./name-waits";
import { checkMayStopWriters, describeWriters, refuseLockers, watchWriters, writesGoOn } from "./writers";

export async function checkBeforehand(run: CutoverRun): Promise<void> {
  if (run.request.upstream_lost) {
    run.list.skip(["writers", "verify", "stop_writers"], "Not without the upstream.");
    await run.once("inspect", () => inspectAlone(run));
    return;
  }
  const steps = [
    ["inspect", inspect],
    ["writers", findWriters],
    ["verify", verify],
  ] as const;
  for (const [name, work] of steps)
    await run.once(name, () =>
      run.host.withSession(run.signal, (session, signal) =>
        namingWaits(run, name, session, () => work(run, session, signal)),
      ),
    );
}

async function inspect(run: CutoverRun, session: JobSession, signal: AbortSignal): Promise<string> {
  await refuseLockers(session, signal);
  await catchUpWithCatalog(run.host, session, signal);
  await run.destinations.use(signal, async (destination) => {
    await run.schema.read(session, destination, signal);
    await run.schema.check(destination, signal);
    const { carried } = await run.schema.plan(destination, signal);
    run.list.notCarried(await inspectSequences(session, destination, carried, signal));
    run.list.notCarried(
      await session.connections.catalog((upstream) => listLocaleChange(upstream, destination, session.definition)),
    );
  });
  const contents = await inspectContents(run, session, signal);
  await run.list.timed("looking for DDL", () => readWholeCatalogVersion(session));
  await run.list.timed("setting the sequences", () => unlessAborted(session.sequences.nextRound(), signal));
  run.list.refuseBlockers();
  return `Tables streaming: ${liveExports(session).length}. Things not carried: ${run.list.result.not_carried.length}. ${contents}`.trim();
}

async function inspectAlone(run: CutoverRun): Promise<string> {
  run.list.notCarried(await listAnswering(run.host, run.signal));
  await run.destinations.use(run.signal, async (destination) => {
    run.list.notCarried(await foreseeShortfalls(run.host, destination, run.signal));
    run.list.notCarried(await listKnownDifferences(run.host, destination));
    await run.schema.check(destination, run.signal);
    await inspectStoredContents(run, destination);
  });
  run.list.refuseBlockers();
  const { readAt } = await run.schema.upstreamSchema();
  return readAt ? `Going by the upstream's schema as it was read at ${readAt}.` : "Going by the destination alone.";
}

async function findWriters(run: CutoverRun, session: JobSession, signal: AbortSignal): Promise<string> {
  const { result } = run.list;
  await catchUp(session, signal);
  const startedAt = new Date().toISOString();
  const { hasBeenWritten } = await watchForWrites(session, signal);
  result.writers = await watchWriters(session, signal);
  await catchUp(session, signal);
  const isQuiet = result.writers.length === 0 && !(await hasBeenWritten());
  const writers = result.writers.length > 0 ? `, by ${describeWriters(result.writers)}` : "";
  const finding = isQuiet ? "Nobody is writing." : `Writes go on${writers}.`;
  if (!run.request.stop_writers) {
    if (!isQuiet) throw writesGoOn(result.writers, false);
    if (!result.rehearsal) result.pause_started_at = startedAt;
    return finding;
  }
  if (await checkMayStopWriters(run.list, session, signal))
    return `${finding} The pause will not stop the sessions and roles that were accepted.`;
  return isQuiet ? finding : `${finding} The pause will stop them.`;
}

/** A refresh mends a difference, but not what kept a table from being compared. */
function problemOf(tables: TableVerification[]): Problem {
  const differing = tables.filter(({ error }) => !error);
  const cause = tables.find(({ error }) => error)?.error;
  const hint = "Refresh these tables, then start again.";
  if (!cause) return { code: "tables_differ", message: describeVerification({ equal: false, tables }), hint };
  const affected = tables.filter(({ error }) => error?.message === cause.message).map(({ table }) => table);
  const others = differing.length > 0 ? ` ${describeVerification({ equal: false, tables: differing })}` : "";
  return { ...cause, message: `Not compared: ${someNames(affected)}. ${cause.message}${others}` };
}

async function verify(run: CutoverRun, session: JobSession, signal: AbortSignal): Promise<string> {
  const result = await verifyTables(session, null, { signal, onPhase: () => undefined });
  await run.list.save({ verifications: result.tables });
  const kept = new Set(liveExports(session).flatMap(({ name, record }) => (record.kept ? name : [])));
  const differing = result.tables.filter(({ equal }) => equal !== true);
  const archives = new Set(liveExports(session).flatMap(({ name, record }) => (record.keepsRows ? name : [])));
  const keepsRows = ({ table, upstream_rows, destination_rows }: TableVerification): boolean =>
    kept.has(table) || (archives.has(table) && (destination_rows ?? 0) > (upstream_rows ?? 0));
  run.list.notCarried(differing.filter(keepsRows).map(({ table }) => keptRowsNote(table)));
  const inTheWay = differing.filter(
    ({ table, equal, append_only }) => equal === null || !(append_only || kept.has(table)),
  );
  if (inTheWay.length > 0) throw new Blocked(problemOf(inTheWay));
  await checkAppendOnlyTables(session, new Set(differing.map(({ table }) => table)), signal);
  if (appendOnlyTables(session).length > 0) run.list.estimate("refreshing the append-only tables", null);
  return describeVerification(result);
}

export async function endRehearsal(run: CutoverRun): Promise<void> {
  const { list, signal } = run;
  if (list.statusOf("inspect") === "done") {
    const plan = await run.destinations.use(signal, (destination) => run.schema.plan(destination, signal));
    list.skip(["prepare_schema"], `Statements that would run: ${plan.early.length}.`);
    if (list.result.pause_estimate) list.mark("drain", "skipped", describePauseEstimate(list.result.pause_estimate));
    list.skip(["finish_schema"], `Statements that would run: ${plan.paused.length}.`);
  }
  list.skip(CUTOVER_STEPS, "Not in a rehearsal.");
  list.result.ready = list.result.steps.every(({ status }) => status !== "blocked");
}
