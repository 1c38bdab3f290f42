import type { JobView } from "../../domain/views/view";
import type { Store } from "../../store/store";
import { jobView } from "../sources/source-view";
import { findJob } from "./find-job";

export async function getJob(store: Store, id: string): Promise<JobView> {
  const { job, source } = await store.read((db) => findJob(db, id));
  return jobView(job, source.name);
}
