import { onTestFinished } from "vitest";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { listSources } from "../../lib/operations/sources/list-sources";
import { Pair, type Rig } from "../support/rig";
import { expectSafe, type Job } from "./mending";

/** The source that the job has made. The test may delete either. */
export function reverseOf(rig: Rig, pair: Pair, job: Job): Pair {
  expectSafe(job);
  const reverse = new Pair(rig.engine, job.result!.reverse_source!, pair.down, pair.up);
  pair.isCreated = false;
  onTestFinished(async () => {
    for (const { name } of await listSources(pair.store))
      if ([pair.name, reverse.name].includes(name)) await deleteSource(pair.store, name, { force: true });
  });
  return reverse;
}
