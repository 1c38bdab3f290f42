import { pause } from "../../../common/waiting";
import type { CutoverRun } from "../cutover-run";
import type { Poolers } from "./poolers";

const RETRY_MS = 1000;

/** Ends the pause. `stragglers` goes on with those that have not moved until `signal` aborts, and never fails. */
export async function resumePoolers(
  { list }: CutoverRun,
  poolers: Poolers,
  signal: AbortSignal,
): Promise<{ stragglers: Promise<void> } | null> {
  if (!list.result.safe_to_switch) {
    list.mark(
      "resume",
      "blocked",
      "The destination differs, so PgBouncer stays paused. Run the SQL of the items that block, then RELOAD and RESUME.",
    );
    await poolers.decide("withheld");
    return null;
  }
  await poolers.decide("resuming");
  const left = await poolers.resume();
  if (list.statusOf("resume") === "pending") list.timePause();
  if (left) list.mark("resume", "blocked", `${left.message} ${left.hint}`);
  const follow = async (): Promise<void> => {
    for (let open = left; open; open = await poolers.resume()) await pause(RETRY_MS, signal);
    list.mark("resume", "done", "Every PgBouncer leads to the destination, and has been resumed.");
    await poolers.forget();
  };
  return { stragglers: follow().catch(() => undefined) };
}
