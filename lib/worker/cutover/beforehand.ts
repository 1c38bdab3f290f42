/** The steps that a rehearsal shares with a cutover. Writes go on meanwhile. */
import { CUTOVER_STEPS } from "../../domain/cutover";
import type { TableVerification } from "../../domain/verify";
import type { Session } from "../session";
import { liveExports } from "../verify/settle";
import { describeVerification, verifyTables } from "../verify/verify-job";
import { keptRowsNote, watchForWrites } from "./append-only";
import { Blocked } from "./checklist";
import { inspectContents } from "./contents/contents";
import type { CutoverRun } from "./cutover-run";
import { catchUp, catchUpWithCatalog } from "./last-rows";
import { listShortfalls } from "./lost-upstream";
import { checkMayStopWriters, describeWriters, watchWriters, writesGoOn } from "./writers";

export async function checkBeforehand(run: CutoverRun): Promise<void> {
  if (run.request.upstream_lost) {
    run.list.skip(["writers", "verify", "stop_writers"], "The upstream is lost.");
    await run.once("inspect", () => inspectAlone(run));
    return;
  }
  const steps = [
    ["inspect", inspect],
    ["writers", findWriters],
    ["verify", verify],
  ] as const;
  for (const [name, work] of steps)
    await run.once(name, () => run.host.withSession(run.signal, (session, signal) => work(run, session, signal)));
}

async function inspect(run: CutoverRun, session: Session, signal: AbortSignal): Promise<string> {
  await catchUpWithCatalog(run.host, session, signal);
  const contents = await run.destinations.use(signal, async (destination) => {
    await run.schema.read(session, destination, signal);
    await run.schema.check(destination, signal);
    return inspectContents(run, session, destination, signal);
  });
  run.list.refuseBlockers();
  return `Tables streaming: ${liveExports(session).length}. Things not carried: ${run.list.result.not_carried.length}. ${contents}`.trim();
}

async function inspectAlone(run: CutoverRun): Promise<string> {
  await run.destinations.use(run.signal, async (destination) => {
    run.list.notCarried(await listShortfalls(destination, run.host.worker.assignment.id, false));
    await run.schema.check(destination, run.signal);
  });
  run.list.refuseBlockers();
  const { readAt } = await run.schema.upstreamSchema();
  return readAt ? `Going by the upstream's schema as it was read at ${readAt}.` : "Going by the destination alone.";
}

async function findWriters(run: CutoverRun, session: Session, signal: AbortSignal): Promise<string> {
  const { result } = run.list;
  await catchUp(session, signal);
  const startedAt = new Date().toISOString();
  const hasBeenWritten = await watchForWrites(session, signal);
  result.writers = await watchWriters(session, signal);
  await catchUp(session, signal);
  const isQuiet = result.writers.length === 0 && !(await hasBeenWritten());
  if (run.request.stop_writers) await checkMayStopWriters(session, signal);
  else if (!isQuiet) throw writesGoOn(result.writers, false);
  else if (!result.rehearsal) result.pause_started_at = startedAt;
  if (isQuiet) return "Nobody is writing.";
  return `Writes go on${result.writers.length > 0 ? `, by ${describeWriters(result.writers)}` : ""}. The pause will stop them.`;
}

async function verify(run: CutoverRun, session: Session, signal: AbortSignal): Promise<string> {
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
  if (inTheWay.length === 0) return describeVerification(result);
  throw new Blocked({
    code: "tables_differ",
    message: describeVerification({ equal: false, tables: inTheWay }),
    hint: "Refresh these tables, then start again.",
  });
}

export async function endRehearsal(run: CutoverRun): Promise<void> {
  const { list, signal } = run;
  if (list.statusOf("inspect") === "done") {
    const plan = await run.destinations.use(signal, (destination) => run.schema.plan(destination, signal));
    list.skip(["prepare_schema"], `Statements that would run: ${plan.early.length}.`);
    list.skip(["finish_schema"], `Statements that would run: ${plan.paused.length}.`);
  }
  list.skip(CUTOVER_STEPS, "Not in a rehearsal.");
  list.result.ready = list.result.steps.every(({ status }) => status !== "blocked");
}
