import type { Lsn } from "../../domain/lsn";
import type { SlotBudget } from "../common/slot-budget";
import { pause } from "../common/waiting";
import type { Ledger } from "../ledger/ledger";
import type { SourceScope } from "../ledger/scope";
import type { TaskRunner } from "../ledger/task-runner";

const POLL_MS = 10;

/** How the rest of a session tells the stream what it knows and what it waits for. */
export class StreamControl {
  /** Somebody waits for the stream to get here, so it stores idle advances at once. */
  wantedPosition = 0n;
  /** False while the upstream may take an acknowledgement for a synchronous standby's, and until that is known. */
  mayAcknowledge = false;
  /** Asks the upstream how far it has sent. */
  ping: () => void = () => undefined;
  /** From now on, batches come from a connection that starts no earlier than the slot stands now. */
  retireFeed: () => void = () => undefined;

  constructor(
    private readonly ledger: Ledger,
    /** The upstream's, at the last look. */
    public knownPosition: Lsn,
  ) {}

  hurryTo(position: Lsn): void {
    if (position <= this.ledger.position || position <= this.wantedPosition) return;
    this.wantedPosition = position;
    this.ping();
  }

  /** Hurries the stream to `position`, and waits until it is there. */
  async reach(position: Lsn, signal: AbortSignal): Promise<void> {
    while (this.ledger.position < position) {
      this.hurryTo(position);
      await pause(POLL_MS, signal);
    }
  }
}

export interface StreamContext extends SourceScope {
  readonly stream: StreamControl;
  readonly slots: SlotBudget;
  readonly tasks: TaskRunner;
  /** Ends the session. */
  fail(error: unknown): void;
}
