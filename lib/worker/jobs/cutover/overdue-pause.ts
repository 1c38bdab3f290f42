/**
 * Ends an overdue pause while the job waits for the store.
 *
 * The job is past its limit, so all that it will do once the store answers is to undo the pause, which may be repeated.
 * The danger is another worker that has the source by now. So the writers are let in only under a lock on this worker's
 * epoch: one that took over earlier has changed that, and one that takes over later begins its own pause.
 */
import { lockFence } from "../../../destination/progress/progress";
import { messageOf } from "../../../domain/problem";
import { Connection } from "../../../postgres/connection";
import { pause } from "../../common/waiting";
import type { CutoverRun } from "./cutover-run";
import { undoOwnStop } from "./writers";

const POLL_MS = 100;
/** A store that is up answers sooner. */
const STORE_PATIENCE_MS = 500;

async function letWritersIn({ host, poolers, ownStop }: CutoverRun, signal: AbortSignal): Promise<void> {
  const { assignment, fence } = host.worker;
  const { destination_url } = assignment.definition;
  const options = { applicationName: "tidemark", settings: { default_transaction_read_only: "off" }, signal };
  await Connection.using(destination_url, options, (destination) =>
    destination.transaction(async () => {
      if (!fence || !(await lockFence(destination, fence))) throw new Error("another worker has the source");
      if (ownStop) await undoOwnStop(host, ownStop, signal);
      await poolers?.resumeUnmoved();
    }),
  );
}

/** Never fails. `signal` aborts when the job ends. */
export async function endOverduePause(run: CutoverRun, signal: AbortSignal): Promise<void> {
  const { host, limit } = run;
  for (let lastError = ""; !signal.aborted;)
    try {
      await pause(POLL_MS, signal);
      if (!limit.isOverdue || host.storeWaitMs < STORE_PATIENCE_MS) continue;
      await letWritersIn(run, signal);
      const message = "The pause was given up while the store could not be reached.";
      host.worker.addEvent({ level: "warning", code: "pause_too_long", message });
      return;
    } catch (error) {
      if (error === signal.reason || messageOf(error) === lastError) continue;
      lastError = messageOf(error);
      host.worker.log.warn(`An overdue pause cannot be ended yet: ${lastError}`);
    }
}
