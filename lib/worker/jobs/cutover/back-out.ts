/** Undoes a cutover that has not reached its point of no return. What cannot be undone at once is tried again between jobs. */
import { removeFromDestination } from "../../../destination/progress/cleanup";
import { endWriteRefusal } from "../../../destination/write-refusal";
import { messageOf, type Problem } from "../../../domain/problem";
import { reversed } from "../../../domain/source/move";
import { Connection } from "../../../postgres/connection";
import { removeFromUpstream, removePublications } from "../../../upstream/cleanup";
import { pause } from "../../common/waiting";
import type { JobHost } from "../job-host";
import type { CutoverRun } from "./cutover-run";
import { Poolers } from "./pgbouncer/poolers";
import { letWritersBack } from "./writers";

const REMOVAL_RETRY_MS = 10_000;
const UNDO_RETRY_MS = 500;
const POOLED_PATIENCE_MS = 15_000;
const WAY_BACK_LEFT = "way_back_left";
const STILL_READ_ONLY = "upstream_read_only";

/** Gives the warning of those that are not done with. The destination stays read-only while one may lead there too early. */
async function releasePoolers(host: JobHost, poolers: Poolers): Promise<Problem | null> {
  const left =
    poolers.phase === "withheld"
      ? await poolers.watch(
          "The destination differs",
          "Run the SQL of the cutover's items that block, then RELOAD and RESUME.",
        )
      : await poolers.resume();
  if (left) return left;
  const { id, definition } = host.worker.assignment;
  if (poolers.phase === "undoing")
    await Connection.using(
      definition.destination_url,
      { applicationName: "tidemark", signal: host.signal },
      (destination) => endWriteRefusal(destination, id, "cutover"),
    );
  await poolers.forget();
  return null;
}

/** Tries for `patienceMs`, and warns if the upstream stays read-only. Gives what has become of it. */
async function undoStop(host: JobHost, patienceMs: number): Promise<{ isDone: boolean; outcome: string | null }> {
  const { warnings } = host.worker;
  for (const untilMs = performance.now() + patienceMs; ;)
    try {
      const outcome = await letWritersBack(host);
      warnings.delete(STILL_READ_ONLY);
      return { isDone: true, outcome };
    } catch (error) {
      const message = `The upstream is still read-only (${messageOf(error)}).`;
      const hint = "Tidemark lets its writers back in once it can be reached.";
      warnings.set(STILL_READ_ONLY, { code: STILL_READ_ONLY, message, hint });
      if (performance.now() >= untilMs) return { isDone: false, outcome: `${message} ${hint}` };
      await pause(UNDO_RETRY_MS, host.signal);
    }
}

/** Of a reverse source that never began. Tells whether all is gone. */
async function removeWayBack(host: JobHost): Promise<boolean> {
  const { wayBack } = await host.ask((link) => link.readCutoverState());
  if (!wayBack) return true;
  const { slot, definition } = host.worker.assignment;
  const own = { sourceId: wayBack.id, slot: wayBack.slot, definition: reversed(definition) };
  const left = [
    ...(definition.publication === null ? [] : await removePublications({ sourceId: wayBack.id, slot, definition })),
    ...(await removeFromUpstream({ ...own, force: true })).left,
    ...(await removeFromDestination({ ...own, dropsSchema: true })).left,
  ];
  const { warnings } = host.worker;
  const message = `Of a way back that was given up, these are left: ${left.join("; ")}.`;
  if (left.length > 0)
    warnings.set(WAY_BACK_LEFT, { code: WAY_BACK_LEFT, message, hint: "Tidemark tries again by itself." });
  else {
    await host.save({ state: { wayBack: null } });
    warnings.delete(WAY_BACK_LEFT);
  }
  return left.length === 0;
}

/** Gives the problem, with what has become of the upstream. The application comes first. */
export async function backOut({ host, poolers }: CutoverRun, jobId: string, problem: Problem): Promise<Problem> {
  await host.save({ state: { givenUp: { jobId, problem } } });
  const isTaken = poolers !== null && poolers.phase !== "untouched";
  await (isTaken ? poolers.decide("undoing") : poolers?.forget());
  // Clients that PgBouncer holds can wait out a restart of the upstream.
  const outcomes = [(await undoStop(host, isTaken ? POOLED_PATIENCE_MS : 0)).outcome];
  if (isTaken)
    outcomes.push(
      await releasePoolers(host, poolers).then(
        (left) => left?.message ?? "PgBouncer leads to the upstream, and is not paused.",
        (error: unknown) => `The destination stays read-only until it can be reached (${messageOf(error)}).`,
      ),
    );
  await removeWayBack(host);
  await host.ask((link) => link.giveUpReturn());
  return { ...problem, message: [problem.message, ...outcomes].filter(Boolean).join(" ") };
}

/** Between jobs, goes on with what a cutover had to leave. */
export class CutoverKeeper {
  private dueAtMs = 0;

  constructor(private readonly host: JobHost) {}

  jobEnded(): void {
    this.dueAtMs = 0;
  }

  /** Never fails. */
  async keep(): Promise<void> {
    if (performance.now() < this.dueAtMs) return;
    const { host } = this;
    // The worker's own assignment may not show the seal yet.
    const assignment = await host.ask((link) => link.readAssignment());
    if (!assignment || assignment.jobs.some(({ kind }) => kind === "cutover")) return;
    const { givenUp, writersStopped, pgbouncer, wayBack } = await host.ask((link) => link.readCutoverState());
    // One that is untouched may be that of a job which has just been stored.
    const poolers = pgbouncer && pgbouncer.phase !== "untouched" ? await Poolers.open(host) : null;
    const stage = assignment.cutoverStage;
    if (stage === "sealed") {
      // The next request goes on with all of it.
      await poolers?.watch(
        "Replication has ended and the cutover has stopped",
        "Remove the cause, and start it again.",
      );
      this.dueAtMs = performance.now() + REMOVAL_RETRY_MS;
      return;
    }
    if (stage === null) await poolers?.decide("undoing");
    const isStopped = stage === null && givenUp && writersStopped && !(await undoStop(host, 0)).isDone;
    const isPaused = poolers && (await releasePoolers(host, poolers).catch(() => true));
    const isLeft = wayBack && !(await removeWayBack(host));
    if (!isStopped && !isPaused) this.dueAtMs = isLeft ? performance.now() + REMOVAL_RETRY_MS : Infinity;
  }
}
