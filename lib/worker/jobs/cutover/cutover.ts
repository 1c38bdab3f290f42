/**
 * One run of a cutover job.
 *
 * It has one point of no return: the seal or, just before it, the first PgBouncer that leads to the destination. Until then
 * replication goes on, and a cutover that fails or is cancelled lets the writers back in. That point comes only once every
 * table holds the upstream's last commit and no later write has been seen. The seal is stored before the destination gets
 * anything that replication could not live with, and a worker that finds it stored starts no session. Every step may be
 * repeated, so after a crash the job goes on from its checklist: the long steps that are done stay done, and those whose
 * findings must be fresh run again.
 */
import type { OpenJob } from "../../../domain/jobs/job";
import { ProblemError, type Problem } from "../../../domain/problem";
import { hasRules } from "../../../domain/source/rules";
import { logIfBug, judgeError, Stopped } from "../../common/errors";
import { childController } from "../../common/waiting";
import type { JobHost } from "../job-host";
import { finish } from "./after-seal";
import { backOut } from "./back-out";
import { reachPointOfNoReturn } from "./before-seal";
import { checkBeforehand, endRehearsal } from "./beforehand";
import { Blocked } from "./checklist";
import { CutoverRun } from "./cutover-run";
import { endOverduePause } from "./overdue-pause";
import { Poolers } from "./pgbouncer/poolers";
import { takePoolers } from "./pgbouncer/take-poolers";

const HAS_RULES: Problem = {
  code: "source_has_rules",
  message:
    "The source has table_rules or destination_schemas, so the destination is not the database that the application knows.",
  hint: "Remove them, wait until the tables have been refreshed, and start again. Or move the database with a source of its own.",
};

export async function runCutoverJob(host: JobHost, job: OpenJob<"cutover">, signal: AbortSignal): Promise<void> {
  const { givenUp } = await host.ask((link) => link.readCutoverState());
  const run = new CutoverRun(host, job, signal, job.request.pgbouncer ? await Poolers.open(host) : null);
  const { poolers, wayBack } = run;
  let isCommitted = host.worker.assignment.cutoverStage !== null;
  const running = childController(host.signal);
  const overdue = job.request.pause_seconds_max !== null && endOverduePause(run, running.signal);
  try {
    if (givenUp?.jobId === job.id) throw new ProblemError(givenUp.problem);
    if (hasRules(host.worker.assignment.definition))
      await run.once("inspect", () => Promise.reject(new Blocked(HAS_RULES)));
    else if (!isCommitted && !(await poolers?.hasMoved())) {
      if (poolers) await run.once("pgbouncer", () => takePoolers(run, poolers));
      await checkBeforehand(run);
      if (wayBack)
        await run.once("way_back", () =>
          host.withSession(signal, (session, attempt) => wayBack.check(session, attempt)),
        );
      if (!job.request.rehearse) await reachPointOfNoReturn(run);
    }
    if (job.request.rehearse) await endRehearsal(run);
    else {
      isCommitted = true;
      run.limit.end();
      await finish(run);
    }
    await run.list.succeed();
  } catch (error) {
    host.signal.throwIfAborted();
    logIfBug(host.worker.log, error);
    const { problem } = judgeError(!isCommitted && signal.aborted ? signal.reason : error);
    const hint = "Replication has ended. Remove the cause and start the cutover again: it goes on from here.";
    const paused = poolers && poolers.phase !== "resuming" ? " PgBouncer stays paused until then." : "";
    if (isCommitted) await run.list.fail({ ...problem, hint: hint + paused });
    else await run.list.fail(job.request.rehearse ? problem : await backOut(run, job.id, problem));
  } finally {
    run.limit.end();
    running.abort(new Stopped());
    await overdue;
  }
}
