import type { Lsn } from "../../domain/lsn";
import type { SlotBudget } from "../common/slot-budget";
import { Wakeup, pause } from "../common/waiting";
import type { Ledger } from "../ledger/ledger";
import type { SourceScope } from "../ledger/scope";
import type { TaskRunner } from "../ledger/task-runner";

const POLL_MS = 10;

/** How the rest of a session tells the stream what it knows and what it waits for. */
export class StreamControl {
  /** Somebody waits for the stream to get here, so it stores idle advances and flushes at once. */
  wantedPosition = 0n;
  /** False while the upstream may take an acknowledgement for a synchronous standby's, and until that is known. */
  mayAcknowledge = false;
  /** Asks the upstream how far it has sent. */
  ping: () => void = () => undefined;
  /** From now on, batches come from a connection that starts no earlier than the slot stands now. */
  retireFeed: () => void = () => undefined;

  readonly unflushed = new Wakeup();
  readonly flushWanted = new Wakeup();

  constructor(
    private readonly ledger: Ledger,
    /** The upstream's, at the last look. */
    public knownPosition: Lsn,
  ) {}

  hurryTo(position: Lsn): void {
    if (position <= this.ledger.durablePosition) return;
    if (position <= this.ledger.position) this.flushWanted.wake();
    if (position <= this.wantedPosition) return;
    this.wantedPosition = position;
    this.ping();
  }

  /** To be called after each commit and flush. */
  committed(): void {
    const { position, durablePosition } = this.ledger;
    if (durablePosition >= this.wantedPosition) this.wantedPosition = 0n;
    else if (position >= this.wantedPosition) this.flushWanted.wake();
    if (durablePosition < position) this.unflushed.wake();
  }

  /** Hurries the stream to `position`, and waits until that is durable. */
  async reach(position: Lsn, signal: AbortSignal): Promise<void> {
    while (this.ledger.durablePosition < position) {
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
