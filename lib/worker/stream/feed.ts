/**
 * Batches from the stream position on, through one lane. To change lanes a feed ends, and the next one starts from the
 * stream position as after any reconnect: so the change needs no argument of its own.
 */
import { DefiniteError } from "../../domain/problem";
import { POSTGRES_EPOCH_MS, type Begin } from "../../pgoutput/messages";
import { BULK_BYTES_MIN } from "../../upstream/bulk-reader";
import { Continuity } from "../../upstream/continuity";
import { readSlot, slotProblem } from "../../upstream/slots";
import { Stopped } from "../errors";
import type { Session } from "../session";
import { Bell, childController } from "../waiting";
import { Batcher, type Batch } from "./batcher";
import { openBulkLane, openProtocolLane, type Lane } from "./lanes";

const TAKE_POLL_MS = 250;
/** The protocol is outrun once it has delivered nothing younger than this, for this long. */
const OUTRUN_MS = 5000;
const LAST_POSITION = 2n ** 64n - 1n;

/** The lane has nothing more to give. */
export class FeedEnded extends Error {}

export function isFarBehind({ knownPosition, ledger }: Session): boolean {
  return knownPosition - ledger.position >= BULK_BYTES_MIN;
}

export class Feed {
  private freshAtMs = performance.now();

  private constructor(
    private readonly session: Session,
    private readonly batcher: Batcher,
    readonly lane: Lane,
    private readonly arrived: Bell,
    private readonly controller: AbortController,
  ) {}

  static async open(session: Session, inBulk: boolean): Promise<Feed> {
    const { ledger, servers, worker } = session;
    const { slot } = worker.assignment;
    const state = await servers.catalog((upstream) => readSlot(upstream, slot));
    const problem = slotProblem(slot, state, ledger.position);
    if (problem) throw new DefiniteError(problem);

    const continuity = new Continuity(ledger.position, ledger.lastCommit, state?.confirmedFlush ?? 0n);
    const [batcher, bell, controller] = [
      new Batcher(ledger.position, continuity),
      new Bell(),
      childController(session.signal),
    ];
    const ends = { session, continuity, batcher, signal: controller.signal, arrived: bell.ring };
    return new Feed(session, batcher, await (inBulk ? openBulkLane(ends) : openProtocolLane(ends)), bell, controller);
  }

  get isOutrun(): boolean {
    return (
      this.lane.state === "protocol" && performance.now() - this.freshAtMs > OUTRUN_MS && isFarBehind(this.session)
    );
  }

  async next(): Promise<Batch> {
    const { batcher, session, lane } = this;
    for (;;) {
      const hasEnded = lane.state === "caught_up" || lane.state === "failed";
      const oldest = batcher.oldestWaiting;
      const batch = batcher.take(performance.now(), hasEnded ? LAST_POSITION : session.wantedPosition);
      if (batch) {
        this.noteAge(batch, oldest);
        lane.regulate();
        return batch;
      }
      if (hasEnded) throw new FeedEnded();
      await this.arrived.wait(TAKE_POLL_MS, this.controller.signal);
    }
  }

  close(): void {
    this.controller.abort(new Stopped());
  }

  private noteAge(batch: Batch, oldest: Begin | null): void {
    const committedAtMs = oldest ? POSTGRES_EPOCH_MS + Number(oldest.commitMicros / 1000n) : Date.now();
    if (oldest) this.session.worker.lagClock.mark(oldest.commitLsn + 1n, committedAtMs);
    // Large transactions gain nothing from bulk reads.
    if (!batch.reached || Date.now() - committedAtMs < OUTRUN_MS) this.freshAtMs = performance.now();
  }
}
