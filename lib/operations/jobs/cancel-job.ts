import { CANCELLED } from "../../domain/jobs/job";
import { Refusal } from "../../domain/problem";
import type { JobView } from "../../domain/views/view";
import { requestCancellation, updateRunningJobs } from "../../store/jobs/jobs";
import { insertEvents } from "../../store/sources/events";
import { isWorkerAlive, isWorkerWanted } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { listOf } from "../wording";
import { findJob } from "./find-job";
import { getJob } from "./get-job";

/** A worker ends the job when it sees the request, unless it finishes first. With no worker, it ends here. */
export async function cancelJob(store: Store, id: string): Promise<JobView> {
  await store.write(async (db) => {
    const { job, source } = await findJob(db, id);
    if (job.status !== "running") {
      if (job.error?.code === CANCELLED.code) return;
      throw new Refusal(409, {
        code: "job_ended",
        message: `The job has already ${job.status}.`,
        hint: "Only a running job can be cancelled.",
      });
    }
    if (job.kind === "cutover" && source.cutoverStage !== null)
      throw new Refusal(409, {
        code: "cutover_committed",
        message: "Replication has ended, so the cutover can only go on.",
        hint: "Wait for the job to end. To stay with the upstream, then allow its writes again and delete the source.",
      });
    const what = "preview" in job.request ? `refresh of ${listOf(job.request.tables)}` : `${job.kind} job`;
    const message = `Asked to cancel the ${what}.`;
    const tables = "tables" in job.request ? (job.request.tables ?? "all") : undefined;
    await insertEvents(db, source.id, [{ level: "info", code: "cancel_requested", message, tables }]);
    await requestCancellation(db, job);
    // Only a worker can take back what a cutover has done to the upstream.
    const needsWorker = job.kind === "cutover" && isWorkerWanted(source);
    if (!isWorkerAlive(source) && !needsWorker)
      await updateRunningJobs(db, source.id, { status: "failed", error: CANCELLED }, id);
  });
  return getJob(store, id);
}
