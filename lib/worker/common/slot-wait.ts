import { backoffMs } from "../../domain/backoff";
import { messageOf, type Problem } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import {
  describeBlockers,
  listOpenTransactions,
  listReplayedOpenTransactions,
  type OpenTransaction,
} from "../../upstream/blockers";
import { readPosition, readPositionForWait } from "../../upstream/position";
import { wakePrimary } from "../../upstream/slots";
import type { SessionConnections } from "./connections";
import { Stopped } from "./errors";
import { childController, pause } from "./waiting";

const POLL_MS = 200;
const REPLAY_POLL_MS = 50;
/** Most transactions end within moments, and are not worth naming. */
const TRANSACTION_POLL = { firstMs: 5, longestMs: POLL_MS };
const HOLDERS_NAMED_MAX = 10;

export interface SlotWait {
  connections: SessionConnections;
  isStandby: boolean;
  canWakePrimary: boolean;
  signal: AbortSignal;
  /** Called with null once the wait is over. */
  show(obstacle: Problem | null): void;
}

function waitingFor(holders: readonly string[]): Problem {
  const more = holders.length - HOLDERS_NAMED_MAX;
  const named = holders.slice(0, HOLDERS_NAMED_MAX).join("; ") + (more > 0 ? ` and ${more} more` : "");
  return {
    code: "waiting_for_transactions",
    message: `A snapshot can begin only once these upstream transactions have ended: ${named}.`,
    hint: "Wait for them, or end them. Tidemark blocks nobody meanwhile.",
  };
}

function listWriters({ connections, isStandby, canWakePrimary, signal }: SlotWait): Promise<OpenTransaction[]> {
  if (!isStandby) return connections.catalog(listOpenTransactions);
  return canWakePrimary
    ? connections.primaries.use(signal, listOpenTransactions)
    : connections.catalog(listReplayedOpenTransactions);
}

/** Waits as a slot's creation would, but holds no slot and no sender. Gives whether that took more than a moment. */
export async function outwaitOpenTransactions(wait: SlotWait): Promise<boolean> {
  let open = await listWriters(wait);
  const awaited = new Set(open.map(({ xid }) => xid));
  let isLong = false;
  for (let polls = 1; open.length > 0; polls++) {
    const pauseMs = backoffMs(TRANSACTION_POLL, polls);
    isLong = pauseMs === TRANSACTION_POLL.longestMs;
    if (isLong) wait.show(waitingFor([...new Set(open.map(({ holder }) => holder))]));
    await pause(pauseMs, wait.signal);
    open = (await listWriters(wait)).filter(({ xid }) => awaited.has(xid));
  }
  return isLong;
}

async function findObstacle(
  { connections, isStandby, canWakePrimary, signal }: SlotWait,
  pid: number,
): Promise<Problem | null> {
  if (!isStandby) {
    const blockers = await connections.catalog((upstream) => describeBlockers(upstream, pid));
    return blockers.length === 0 ? null : waitingFor(blockers);
  }
  const failure = canWakePrimary
    ? await connections.primaries.use(signal, wakePrimary).then(() => null, messageOf)
    : "the source has no primary_url";
  return {
    code: "waiting_for_transactions",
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
  const { connections, signal } = wait;
  if (!wait.isStandby || !wait.canWakePrimary) return;
  const { position } = await connections.primaries.use(signal, readPositionForWait);
  while ((await connections.catalog(readPosition)).position < position) {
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
