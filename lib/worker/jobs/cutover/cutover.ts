/**
 * One run of a cutover job.
 *
 * It has one point of no return, the seal. Before it replication goes on, and a cutover that fails or is cancelled lets
 * the writers back in. The seal comes only once every table holds the upstream's last commit and no later write has
 * been seen. It is stored before the destination gets anything that replication could not live with, and a worker that
 * finds it stored starts no session. Every step may be repeated, so after a crash the job goes on from its checklist:
 * the long steps that are done stay done, and those whose findings must be fresh run again.
 */
import type { OpenJob } from "../../../domain/jobs/job";
import { messageOf, type Problem } from "../../../domain/problem";
import { logIfBug, judgeError } from "../../common/errors";
import type { JobHost } from "../job-host";
import { finish } from "./after-seal";
import { reachSeal } from "./before-seal";
import { checkBeforehand, endRehearsal } from "./beforehand";
import { CutoverRun } from "./cutover-run";
import { letWritersBack } from "./writers";

export async function runCutoverJob(host: JobHost, job: OpenJob<"cutover">, signal: AbortSignal): Promise<void> {
  const run = new CutoverRun(host, job, signal);
  let isSealed = host.worker.assignment.cutoverStage !== null;
  try {
    if (!isSealed) await checkBeforehand(run);
    if (job.request.rehearse) await endRehearsal(run);
    else {
      if (!isSealed) await reachSeal(run);
      isSealed = true;
      await finish(run);
    }
    await run.list.succeed();
  } catch (error) {
    host.signal.throwIfAborted();
    logIfBug(host.worker.log, error);
    const { problem } = judgeError(!isSealed && signal.aborted ? signal.reason : error);
    const hint = "Replication has ended. Remove the cause and start the cutover again: it goes on from here.";
    await run.list.fail(isSealed ? { ...problem, hint } : await backOut(run, problem));
  }
}

async function backOut(run: CutoverRun, problem: Problem): Promise<Problem> {
  if (run.request.rehearse || run.list.statusOf("stop_writers") === "pending" || !run.request.stop_writers)
    return problem;
  const outcome = await letWritersBack(run.host).then(
    (sentence) => (sentence === null ? "" : ` ${sentence}`),
    (error: unknown) =>
      ` The upstream is still read-only (${messageOf(error)}): allow its writes again once it can be reached.`,
  );
  return { ...problem, message: problem.message + outcome };
}
