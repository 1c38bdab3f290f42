import type { CutoverRequest } from "../../domain/jobs/cutover";
import { Refusal, type Problem } from "../../domain/problem";
import type { JobView } from "../../domain/views/view";
import { insertJob, readNewestJob, readRunningJobs, updateRunningJobs } from "../../store/jobs/jobs";
import { noteWayBack, readLegs } from "../../store/jobs/moves";
import { readCutoverState, saveMigrationProgress } from "../../store/jobs/verify-cutover";
import { insertEvents } from "../../store/sources/events";
import { changeSource, isWorkerWanted, relaunch, type SourceRow } from "../../store/sources/sources";
import type { Database, Store } from "../../store/store";
import { findAnsweringServer } from "../../upstream/cutover/answers";
import { parseBody } from "../parse-body";
import {
  cutoverRunning,
  definitionOf,
  refuseIfCutOver,
  refuseIfCuttingOver,
  refuseIfFailed,
  refuseIfPoolersPaused,
  withSource,
} from "../sources/find-source";
import { jobView } from "../sources/source-view";
import { describePoolers, requestSchema, withDefaults } from "./cutover-request";

/** Once replication has ended, the way back and the paused PgBouncers are those of the job that ended it. */
async function continuing(db: Database, sourceId: string, request: CutoverRequest): Promise<CutoverRequest> {
  const earlier = (await readNewestJob(db, sourceId, "cutover"))?.request;
  return {
    ...request,
    reverse: earlier?.reverse === true && !request.upstream_lost,
    pgbouncer: earlier?.pgbouncer ?? null,
  };
}

const SUPERSEDED: Problem = {
  code: "cancelled",
  message: "A cutover took the job's place.",
  hint: "Start it again if the cutover does not go through.",
};

function refuseUnlessReplicating(source: SourceRow): void {
  refuseIfFailed(source);
  if (source.upstreamIdentity?.isPhysicalReplica && source.definition.primary === null)
    throw new Refusal(422, {
      code: "no_primary_url",
      message: "The upstream is a standby, and only its primary shows who writes and what was last committed.",
      hint: "Give the source a primary_url.",
    });
}

/** The job needs a worker, which would resume the replication of a source whose upstream is there after all. */
async function refuseIfAnswering(store: Store, source: SourceRow): Promise<void> {
  const server = await findAnsweringServer(definitionOf(store, source));
  if (server !== null)
    throw new Refusal(409, {
      code: "source_paused",
      message: `The source is paused, and its ${server} still answers.`,
      hint: "Resume it, and cut over without upstream_lost. To go on all the same, accept upstream_answers.",
    });
}

/** Only a cutover that leaves them out, as when they are gone for good, may take the place of those that are still waited for. */
async function refuseIfItReplacesPaused(
  store: Store,
  db: Database,
  sourceId: string,
  request: CutoverRequest,
): Promise<void> {
  const { pgbouncer: earlier } = await readCutoverState(db, sourceId);
  if (!earlier) return;
  const names = describePoolers(JSON.parse(store.secrets.open(earlier.sealedUrls, sourceId)) as string[]);
  const isNamed = names.some((name) => !earlier.resumed.includes(name) && request.pgbouncer?.urls.includes(name));
  if (request.rehearse || isNamed) await refuseIfPoolersPaused(db, sourceId);
}

/** The former leg's last step needs its records, which a way back of this one would take over. */
async function refuseIfOtherLegCutsOver(db: Database, source: SourceRow): Promise<void> {
  for (const { id } of await readLegs(db, source)) await refuseIfCuttingOver(db, id);
}

/** A cutover that failed after replication had ended is taken up again by another request. */
export async function cutOverSource(store: Store, name: string, body: unknown): Promise<JobView<"cutover">> {
  const given = parseBody(requestSchema, body);
  const request = withDefaults(given);
  const { rehearse, upstream_lost } = request;
  return withSource(store, name, async (source) => {
    if (source.cutoverStage === "complete" || rehearse) refuseIfCutOver(source);
    if (source.intent !== "run" && (rehearse || !upstream_lost))
      throw new Refusal(409, { code: "source_paused", message: "The source is paused.", hint: "Resume it first." });
    if (source.intent !== "run" && source.cutoverStage === null && !request.accept.includes("upstream_answers"))
      await refuseIfAnswering(store, source);
    if (!upstream_lost && source.cutoverStage === null) refuseUnlessReplicating(source);
    return store.write(async (db) => {
      const running = await readRunningJobs(db, source.id);
      const other = running.find(({ kind }) => kind === "cutover");
      if (other) throw cutoverRunning(other.id);
      if (!rehearse) await refuseIfOtherLegCutsOver(db, source);
      if (request.pgbouncer && source.cutoverStage === null)
        await refuseIfItReplacesPaused(store, db, source.id, request);
      // A refresh is waited for, where there is an upstream to finish it. The cutover verifies by itself.
      for (const { id, kind } of running)
        if (!rehearse && (kind === "verify" || upstream_lost))
          await updateRunningJobs(db, source.id, { status: "failed", error: SUPERSEDED }, id);
      if (!isWorkerWanted(source)) await changeSource(db, source.id, { ...relaunch(), intent: "run" });
      const message = `Asked for ${rehearse ? "a rehearsal of " : ""}a cutover${upstream_lost ? " without the upstream" : ""}.`;
      await insertEvents(db, source.id, [{ level: "info", code: "cutover_requested", message }]);
      if (!rehearse) await noteWayBack(db, source.id, "returning");
      if (source.cutoverStage !== null)
        return jobView(await insertJob(db, source.id, "cutover", await continuing(db, source.id, request)), name);
      if (given.pgbouncer) {
        const { urls, database } = given.pgbouncer;
        const sealedUrls = store.secrets.seal(JSON.stringify(urls), source.id);
        await saveMigrationProgress(db, source.id, {
          state: { pgbouncer: { sealedUrls, database, phase: "untouched", hasPaused: false, resumed: [] } },
        });
      }
      return jobView(await insertJob(db, source.id, "cutover", request), name);
    });
  });
}
