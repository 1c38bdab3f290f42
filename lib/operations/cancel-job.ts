import { Refusal } from "../domain/problem";
import type { JobView } from "../domain/view";
import { insertEvents } from "../store/events";
import { requestCancellation, updateRunningJobs } from "../store/jobs";
import { isWorkerAlive } from "../store/sources";
import type { Store } from "../store/store";
import { getJob } from "./get-job";
import { findJob } from "./support/find-job";
import { listOf } from "./support/wording";

const CANCELLED = { code: "cancelled", message: "The job was cancelled.", hint: "Start it again when you want it." };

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
    const message = `Asked to cancel the refresh of ${listOf(job.request.tables)}.`;
    await insertEvents(db, source.id, [{ level: "info", code: "cancel_requested", message }]);
    await requestCancellation(db, job);
    if (!isWorkerAlive(source)) await updateRunningJobs(db, source.id, { status: "failed", error: CANCELLED }, id);
  });
  return getJob(store, id);
}
