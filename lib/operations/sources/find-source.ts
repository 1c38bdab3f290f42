import { ProblemError, Refusal } from "../../domain/problem";
import { sourceNameSchema, type Definition } from "../../domain/source/definition";
import { readRunningJobs } from "../../store/jobs/jobs";
import { listPausingSources } from "../../store/jobs/verify-cutover";
import { sourceLockName, withLock } from "../../store/locks";
import { readSourceById, readSourceByName, unsealDefinition, type SourceRow } from "../../store/sources/sources";
import type { Database, Store } from "../../store/store";

export async function findSource(db: Database, name: string): Promise<SourceRow> {
  const source = sourceNameSchema.safeParse(name).success ? await readSourceByName(db, name) : undefined;
  if (source) return source;
  throw new Refusal(404, {
    code: "unknown_source",
    message: `There is no source named ${JSON.stringify(name)}.`,
    hint: "Check the name against the list of sources.",
  });
}

/** Requests that change one source take turns, so what one has checked still holds when it writes. */
export async function withSource<Result>(
  store: Store,
  name: string,
  work: (source: SourceRow) => Promise<Result>,
): Promise<Result> {
  await store.read((db) => findSource(db, name));
  return withLock(store, sourceLockName(name), async () => work(await store.read((db) => findSource(db, name))));
}

/** With its secrets. */
export function definitionOf(store: Store, source: SourceRow): Definition {
  try {
    return unsealDefinition(store, source);
  } catch (error) {
    throw error instanceof ProblemError ? new Refusal(409, error.problem, { cause: error }) : error;
  }
}

export function refuseIfCutOver(source: Pick<SourceRow, "cutoverStage"> & Partial<Pick<SourceRow, "move">>): void {
  if (source.cutoverStage !== null)
    throw new Refusal(409, {
      code: "source_cut_over",
      message: "The source has been cut over: its destination now has writes of its own.",
      hint: source.move?.reverseId
        ? "The move goes on with its newest source, whose cutover goes the other way. The source's migration names it."
        : "Create a new source to replicate again.",
    });
}

/** A rehearsal stands in nobody's way. */
export async function refuseIfCuttingOver(db: Database, sourceId: string): Promise<void> {
  const job = (await readRunningJobs(db, sourceId, "cutover")).find(({ request }) => !request.rehearse);
  if (job) throw cutoverRunning(job.id);
}

export async function refuseIfPoolersPaused(db: Database, sourceId: string): Promise<void> {
  if ((await listPausingSources(db, { sourceId })).length > 0)
    throw new Refusal(409, {
      code: "pgbouncer_paused",
      message: "A PgBouncer that the source's cutover paused has not been resumed yet.",
      hint: "The source's warning says what it waits for. If that PgBouncer is gone for good, cut over without it, or delete the source with force.",
    });
}

/** Its rows would meet the application's, and the two databases would both take writes. */
export async function refuseIfReversed(db: Database, { move }: SourceRow): Promise<void> {
  const reverse = move?.reverseId ? await readSourceById(db, move.reverseId) : undefined;
  if (reverse?.cutoverStage === null)
    throw new Refusal(409, {
      code: "source_reversed",
      message: `The source ${reverse.name} writes to the upstream, as the way back.`,
      hint: `To go back, cut ${reverse.name} over. Otherwise delete it first.`,
    });
}

export function cutoverRunning(jobId: string): Refusal {
  return new Refusal(409, {
    code: "cutover_running",
    message: "A job is running a cutover of this source.",
    hint: `Wait for it to end, or cancel it. Its id is ${jobId}.`,
  });
}

export function refuseIfFailed({ status, error }: Pick<SourceRow, "status" | "error">): void {
  if (status === "failed")
    throw new Refusal(409, {
      code: "source_failed",
      message: `The source has failed${error ? `: ${error.message}` : "."}`,
      hint: error?.hint ?? "Mend the cause, then resume the source.",
    });
}
