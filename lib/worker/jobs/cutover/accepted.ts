import type { ProblemCode } from "../../../domain/problem-codes";
import type { JobSession } from "../job-session";

/** Whether the source's running cutover was told to go on in spite of this code of `not_carried`. */
export function isAccepted({ worker }: JobSession, code: ProblemCode): boolean {
  return worker.assignment.jobs.some((job) => job.kind === "cutover" && job.request.accept.includes(code));
}
