import { takeSnapshot, type Snapshot } from "../../upstream/snapshot";
import { whileSlotIsCreated, type SlotWait } from "../slot-wait";

/** Takes a session's snapshots. */
export class SnapshotQueue {
  constructor(private readonly sourceSlot: string) {}

  /** The snapshot is begun after this call, and lasts until the wait's signal aborts. */
  async take(wait: SlotWait): Promise<Snapshot> {
    const walsender = await wait.servers.openWalsender(wait.signal);
    return whileSlotIsCreated(wait, walsender, () => takeSnapshot(walsender, this.sourceSlot));
  }
}
