import * as z from "zod";
import { Refusal } from "../../domain/problem";
import { readJob, type JobRow } from "../../store/jobs/jobs";
import { readSourceById, type SourceRow } from "../../store/sources/sources";
import type { Database } from "../../store/store";

export async function findJob(db: Database, id: string): Promise<{ job: JobRow; source: SourceRow }> {
  const job = z.guid().safeParse(id).success ? await readJob(db, id) : undefined;
  const source = job && (await readSourceById(db, job.sourceId));
  if (job && source) return { job, source };
  throw new Refusal(404, {
    code: "unknown_job",
    message: `There is no job ${JSON.stringify(id)}.`,
    hint: "Check the id. A job is forgotten with its source, and some time after it has ended.",
  });
}
