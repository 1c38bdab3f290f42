/** When a snapshot may take a slot and a WAL sender. The server's last free ones are only for one that need not wait. */
import type { Problem } from "../../domain/problem";
import { mayWakePrimary } from "../../upstream/blockers";
import { readHeadroom, type Headroom } from "../../upstream/temporary-slots";
import type { SlotBudget } from "../common/slot-budget";
import { outwaitOpenTransactions, type SlotWait } from "../common/slot-wait";
import { pause } from "../common/waiting";

const POLL_MS = 200;
/** Enough for the short transactions that a busy server always has, and for a woken primary's record to arrive. */
const LAST_SLOT_MS_MAX = 1000;

const REMEDY = "Drop a slot or end a WAL sender that is not needed, or raise max_replication_slots or max_wal_senders.";

export const NO_HEADROOM: Problem = {
  code: "waiting_for_slot",
  message: "A snapshot needs a replication slot and a WAL sender for a moment, and the upstream has none to spare.",
  hint: `${REMEDY} The snapshot then begins by itself.`,
};

const PRIMARY_ASLEEP: Problem = {
  code: "waiting_for_slot",
  message:
    "A snapshot would hold the standby's last free replication slot or WAL sender until the primary's next record of running transactions, which Tidemark cannot ask for.",
  hint: `${REMEDY} Or give the source a primary_url whose role may execute pg_log_standby_snapshot().`,
};

const NEEDS_LULL = `Wait for them, or end them. The upstream is short of slots or WAL senders, so the snapshot also needs a moment with no long transaction. ${REMEDY}`;

function fewestOf({ slots, senders }: Headroom): number {
  return Math.min(slots, senders);
}

async function isPrimaryAsleep({ connections, signal, isStandby, canWakePrimary }: SlotWait): Promise<boolean> {
  return isStandby && !(canWakePrimary && (await connections.primaries.use(signal, mayWakePrimary)));
}

/** Waits, holding neither, until a slot and a sender may be taken. */
export async function awaitHeadroom(wait: SlotWait, budget: SlotBudget): Promise<void> {
  const showNeedingLull = (obstacle: Problem | null): void => {
    wait.show(obstacle && { ...obstacle, hint: NEEDS_LULL });
  };
  for (let headroom = await wait.connections.catalog(readHeadroom); ;) {
    const hasWaited = await outwaitOpenTransactions(fewestOf(headroom) > 1 ? wait : { ...wait, show: showNeedingLull });
    headroom = await wait.connections.catalog(readHeadroom);
    if (fewestOf(headroom) > 1) return;
    if (fewestOf(headroom) < 1) wait.show(NO_HEADROOM);
    else if (await isPrimaryAsleep(wait)) wait.show(PRIMARY_ASLEEP);
    // After a long wait, other long transactions may have begun.
    else if (!hasWaited) return;
    if (headroom.slots <= 1) await budget.evictReads();
    await pause(POLL_MS, wait.signal);
  }
}

/** Returns once a slot's creation should be given up: it has to wait, and leaves nothing free for anybody else. */
export async function awaitExhaustion({ connections, signal }: SlotWait, isWaiting: () => boolean): Promise<void> {
  await pause(LAST_SLOT_MS_MAX, signal);
  while (!isWaiting() || fewestOf(await connections.catalog(readHeadroom)) > 0) await pause(POLL_MS, signal);
}
