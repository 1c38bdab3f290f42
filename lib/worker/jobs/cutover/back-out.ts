/** Undoes a cutover that has not reached its point of no return. What cannot be undone at once is tried again between jobs. */
import { removeFromDestination } from "../../../destination/progress/cleanup";
import { endWriteRefusal } from "../../../destination/write-refusal";
import { messageOf, type Problem } from "../../../domain/problem";
import { reversed } from "../../../domain/source/move";
import { Connection } from "../../../postgres/connection";
import { removeFromUpstream } from "../../../upstream/cleanup";
import type { JobHost } from "../job-host";
import type { CutoverRun } from "./cutover-run";
import { Poolers } from "./pgbouncer/poolers";
import { letWritersBack } from "./writers";

const REMOVAL_RETRY_MS = 10_000;
const WAY_BACK_LEFT = "way_back_left";

/** The destination stays read-only while a PgBouncer may lead there. Gives the warning of those that stay paused. */
async function releasePoolers(host: JobHost, poolers: Poolers): Promise<Problem | null> {
  const left = await poolers.resume();
  if (left) return left;
  const { id, definition } = host.worker.assignment;
  if (poolers.phase !== "resuming")
    await Connection.using(
      definition.destination_url,
      { applicationName: "tidemark", signal: host.signal },
      (destination) => endWriteRefusal(destination, id, "cutover"),
    );
  await poolers.forget();
  return null;
}

/** Of a reverse source that never began. Tells whether all is gone. */
async function removeWayBack(host: JobHost): Promise<boolean> {
  const { wayBack } = await host.ask((link) => link.readCutoverState());
  if (!wayBack) return true;
  const own = { sourceId: wayBack.id, slot: wayBack.slot, definition: reversed(host.worker.assignment.definition) };
  const left = [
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
export async function backOut(
  { host, list, request, poolers }: CutoverRun,
  jobId: string,
  problem: Problem,
): Promise<Problem> {
  await host.save({ state: { givenUp: { jobId, problem } } });
  const wasPaused = poolers !== null && poolers.phase !== "untouched";
  await poolers?.decide("undoing");
  const outcomes: (string | null)[] = [];
  if (request.stop_writers && list.statusOf("stop_writers") !== "pending")
    outcomes.push(
      await letWritersBack(host).catch(
        (error: unknown) =>
          `The upstream is still read-only (${messageOf(error)}): allow its writes again once it can be reached.`,
      ),
    );
  if (poolers)
    outcomes.push(
      await releasePoolers(host, poolers).then(
        (left) => left?.message ?? (wasPaused ? "PgBouncer has been resumed." : null),
        (error: unknown) => `The destination stays read-only until it can be reached (${messageOf(error)}).`,
      ),
    );
  await removeWayBack(host);
  return { ...problem, message: [problem.message, ...outcomes].filter(Boolean).join(" ") };
}

/** Between jobs, goes on with what a cutover had to leave. */
export class CutoverKeeper {
  private mayHavePoolers = true;
  private removalDueAtMs = 0;

  constructor(private readonly host: JobHost) {}

  jobEnded(): void {
    [this.mayHavePoolers, this.removalDueAtMs] = [true, 0];
  }

  /** Never fails. */
  async keep(): Promise<void> {
    const { host } = this;
    if (!this.mayHavePoolers && performance.now() < this.removalDueAtMs) return;
    // After the seal the next request goes on with both. The worker's own assignment may not show that yet.
    const assignment = await host.ask((link) => link.readAssignment());
    if (!assignment || assignment.cutoverStage === "sealed" || assignment.jobs.some(({ kind }) => kind === "cutover"))
      return;
    if (this.mayHavePoolers) {
      const poolers = await Poolers.open(host);
      // One that is untouched may be that of a job which has just been stored.
      const isDue = poolers !== null && poolers.phase !== "untouched";
      if (isDue && poolers.phase !== "resuming") await poolers.decide("undoing");
      this.mayHavePoolers = isDue && (await releasePoolers(host, poolers).catch(() => true)) !== null;
    }
    if (performance.now() >= this.removalDueAtMs)
      this.removalDueAtMs = (await removeWayBack(host)) ? Infinity : performance.now() + REMOVAL_RETRY_MS;
  }
}
