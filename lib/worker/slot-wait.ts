import { messageOf, type Problem } from "../domain/problem";
import type { Connection } from "../postgres/connection";
import { describeBlockers } from "../upstream/blockers";
import { readPosition, readPositionForWait } from "../upstream/position";
import { wakePrimary } from "../upstream/slots";
import type { Servers } from "./servers";
import { childController, pause } from "./waiting";
import { Stopped } from "./errors";

const POLL_MS = 200;
const REPLAY_POLL_MS = 50;

export interface SlotWait {
  servers: Servers;
  isStandby: boolean;
  canWakePrimary: boolean;
  signal: AbortSignal;
  /** Called with null once the wait is over. */
  show(obstacle: Problem | null): void;
}

async function findObstacle(
  { servers, isStandby, canWakePrimary, signal }: SlotWait,
  pid: number,
): Promise<Problem | null> {
  const code = "waiting_for_transactions";
  if (!isStandby) {
    const blockers = await servers.catalog((upstream) => describeBlockers(upstream, pid));
    if (blockers.length === 0) return null;
    return {
      code,
      message: `A snapshot can begin only once these upstream transactions have ended: ${blockers.join("; ")}.`,
      hint: "Wait for them, or end them. Tidemark blocks nobody meanwhile.",
    };
  }
  const failure = canWakePrimary
    ? await servers.primaries.use(signal, wakePrimary).then(() => null, messageOf)
    : "the source has no primary_url";
  return {
    code,
    message:
      "The standby waits for the primary's open write transactions to end, and for its next record of running transactions." +
      (failure === null ? "" : ` Tidemark cannot ask for that record: ${failure}.`),
    hint: "An idle primary writes none. Run SELECT pg_log_standby_snapshot() there.",
  };
}

/**
 * Waits until a standby has replayed all that its primary has done so far. A row written between the primary's publishing
 * of a table and a snapshot on a standby that lacks that would be in neither the snapshot nor the stream.
 */
export async function awaitReplay(wait: SlotWait): Promise<void> {
  const { servers, signal } = wait;
  if (!wait.isStandby || !wait.canWakePrimary) return;
  const { position } = await servers.primaries.use(signal, readPositionForWait);
  while ((await servers.catalog(readPosition)).position < position) {
    wait.show({
      code: "waiting_for_replay",
      message: "A snapshot can begin only once the standby has caught up with its primary.",
      hint: "Check that it is connected to its primary and that replay is not paused.",
    });
    await pause(REPLAY_POLL_MS, signal);
  }
  wait.show(null);
}

/** Runs a slot's creation on `walsender`, and meanwhile says what it waits for and wakes an idle primary. */
export async function whileSlotIsCreated<Result>(
  wait: SlotWait,
  walsender: Connection,
  create: () => Promise<Result>,
): Promise<Result> {
  const watching = childController(wait.signal);
  const watch = async (): Promise<never> => {
    for (;;) {
      await pause(POLL_MS, watching.signal);
      const obstacle = await findObstacle(wait, walsender.pid).catch(() => null);
      if (!watching.signal.aborted) wait.show(obstacle);
    }
  };
  try {
    return await Promise.race([create(), watch()]);
  } finally {
    watching.abort(new Stopped());
    wait.show(null);
  }
}
