import * as z from "zod";
import { Refusal, type Problem } from "../../domain/problem";
import type { JobView } from "../../domain/views/view";
import { insertJob, readRunningJobs, updateRunningJobs } from "../../store/jobs/jobs";
import { insertEvents } from "../../store/sources/events";
import { changeSource, isWorkerWanted, relaunch, type SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { findAnsweringServer } from "../../upstream/cutover/answers";
import { parseBody } from "../parse-body";
import { cutoverRunning, definitionOf, refuseIfCutOver, refuseIfFailed, withSource } from "../sources/find-source";
import { jobView } from "../sources/source-view";

const CODE_CHARS_MAX = 100;
const ACCEPTED_MAX = 100;

export const requestSchema = z
  .strictObject({
    rehearse: z.boolean().default(false),
    stop_writers: z.boolean().default(false),
    upstream_lost: z.boolean().default(false),
    accept: z
      .array(z.string().trim().toLowerCase().min(1).max(CODE_CHARS_MAX))
      .max(ACCEPTED_MAX)
      .default([])
      .describe("Codes of `not_carried` that are not to block."),
  })
  .refine(
    ({ stop_writers, upstream_lost }) => !(stop_writers && upstream_lost),
    "The writers of a lost upstream cannot be stopped",
  );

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

/** A cutover that failed after replication had ended is taken up again by another request. */
export async function cutOverSource(store: Store, name: string, body: unknown): Promise<JobView<"cutover">> {
  const request = parseBody(requestSchema, body);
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
      // A refresh is waited for, where there is an upstream to finish it. The cutover verifies by itself.
      for (const { id, kind } of running)
        if (!rehearse && (kind === "verify" || upstream_lost))
          await updateRunningJobs(db, source.id, { status: "failed", error: SUPERSEDED }, id);
      if (!isWorkerWanted(source)) await changeSource(db, source.id, { ...relaunch(), intent: "run" });
      const message = `Asked for ${rehearse ? "a rehearsal of " : ""}a cutover${upstream_lost ? " without the upstream" : ""}.`;
      await insertEvents(db, source.id, [{ level: "info", code: "cutover_requested", message }]);
      return jobView(await insertJob(db, source.id, "cutover", request), name);
    });
  });
}
