import { refuseWrites, whyWritesCannotBeRefused } from "../../../../destination/write-refusal";
import { Blocked } from "../checklist";
import type { CutoverRun } from "../cutover-run";
import type { Poolers } from "./poolers";

/** Checks them, and makes the destination read-only: somebody else's RELOAD could send the application there early. */
export async function takePoolers(run: CutoverRun, poolers: Poolers): Promise<string> {
  const { id, definition } = run.host.worker.assignment;
  const found = await poolers.check().finally(() => run.request.rehearse && poolers.forget());
  return run.destinations.use(run.signal, async (destination) => {
    const obstacle = await whyWritesCannotBeRefused(destination, definition.destination_url);
    if (obstacle) throw new Blocked({ code: "cannot_refuse_writes", ...obstacle });
    if (run.request.rehearse) return found;
    await poolers.decide("checked");
    await refuseWrites(destination, id, "cutover");
    return `${found} The destination is read-only until the switch.`;
  });
}
