import { DefiniteError } from "../../domain/problem";
import { POSTGRES_EPOCH_MS } from "../../pgoutput/messages";
import { Continuity } from "../../upstream/continuity";
import { LogicalStream } from "../../upstream/logical-stream";
import { readSlot, slotProblem } from "../../upstream/slots";
import { Stopped, connectionError } from "../errors";
import type { Session } from "../session";
import { Bell, childController } from "../waiting";
import { Batcher, type Batch } from "./batcher";

const TAKE_POLL_MS = 250;

/** One connection's worth of batches, from the stream position on. */
export class Feed {
  private readonly arrived = new Bell();
  private stream: LogicalStream | null = null;

  private constructor(
    private readonly session: Session,
    private readonly batcher: Batcher,
    private readonly controller: AbortController,
  ) {}

  static async open(session: Session): Promise<Feed> {
    const { ledger, servers, worker } = session;
    const { slot } = worker.assignment;
    const controller = childController(session.signal);
    const walsender = await servers.openWalsender(controller.signal);
    const state = await servers.catalog((upstream) => readSlot(upstream, slot));
    const problem = slotProblem(slot, state, ledger.position);
    if (problem) throw new DefiniteError(problem);

    const continuity = new Continuity(ledger.position, ledger.lastCommit, state?.confirmedFlush ?? 0n);
    const batcher = new Batcher(ledger.position, continuity);
    const feed = new Feed(session, batcher, controller);
    const stream = new LogicalStream(
      walsender,
      {
        slot,
        publications: session.publications,
        start: continuity.start,
        durablePosition: () => (continuity.isProven ? ledger.position : 0n),
      },
      {
        message: (bytes, start, end) => {
          worker.counters.messages_received++;
          worker.counters.bytes_received += end - start;
          batcher.message(bytes, start, end);
        },
        keepalive: (position) => {
          batcher.reach(position);
        },
        pause: () => {
          stream.hold(batcher.isFull);
          feed.arrived.ring();
        },
        failure: (error) => {
          if (!controller.signal.aborted) session.fail(connectionError("upstream", error));
        },
      },
    );
    feed.stream = stream;
    session.pingStream = () => {
      stream.ping();
      feed.arrived.ring();
    };
    return feed;
  }

  async next(): Promise<Batch> {
    const { batcher, session } = this;
    for (;;) {
      const oldest = batcher.oldestWaiting;
      const batch = batcher.take(performance.now(), session.wantedPosition);
      if (batch) {
        if (oldest)
          session.worker.lagClock.mark(oldest.commitLsn + 1n, POSTGRES_EPOCH_MS + Number(oldest.commitMicros / 1000n));
        this.stream?.hold(batcher.isFull);
        return batch;
      }
      await this.arrived.wait(TAKE_POLL_MS, this.controller.signal);
    }
  }

  close(): void {
    this.controller.abort(new Stopped());
    this.stream?.close();
  }
}
