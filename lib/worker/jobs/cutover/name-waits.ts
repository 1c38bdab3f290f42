import type { CutoverStepName } from "../../../domain/jobs/cutover";
import type { Problem } from "../../../domain/problem";
import { Stopped } from "../../common/errors";
import { childController, pause } from "../../common/waiting";
import type { JobSession } from "../job-session";
import { liveExports } from "../verify/settle";
import type { CutoverRun } from "./cutover-run";

const POLL_MS = 500;
const WAITING = "waiting_for_transactions";

/** That of a verification, or of a table's copy. */
function waitOf(session: JobSession): Problem | null {
  return (
    session.worker.warnings.get(WAITING) ??
    liveExports(session).find(({ obstacle }) => obstacle?.code === WAITING)?.obstacle ??
    null
  );
}

/** While `work` runs, the step's detail names the upstream transactions that hold it up. */
export async function namingWaits<Result>(
  { list, signal }: CutoverRun,
  step: CutoverStepName,
  session: JobSession,
  work: () => Promise<Result>,
): Promise<Result> {
  const watching = childController(signal);
  const watch = async (): Promise<never> => {
    for (let shown: string | null = null; ;) {
      await pause(POLL_MS, watching.signal);
      const wait = waitOf(session);
      const detail = wait && `${wait.message} ${wait.hint}`;
      if (detail === shown) continue;
      shown = detail;
      list.mark(step, "running", detail);
      await list.save();
    }
  };
  const watched = watch().catch(() => undefined);
  try {
    return await work();
  } finally {
    watching.abort(new Stopped());
    // A save that came late would put the checklist back.
    await watched;
  }
}
