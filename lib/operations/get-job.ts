import type { JobView } from "../domain/view";
import type { Store } from "../store/store";
import { findJob } from "./support/find-job";
import { jobView } from "./support/source-view";

export async function getJob(store: Store, id: string): Promise<JobView> {
  const { job, source } = await store.read((db) => findJob(db, id));
  return jobView(job, source.name);
}
