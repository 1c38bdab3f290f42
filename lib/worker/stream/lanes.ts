/** A lane brings pgoutput messages to a batcher: the replication protocol near the head, and `bulk-lane.ts` far behind. */
import type { Lsn } from "../../domain/lsn";
import type { Continuity } from "../../upstream/continuity";
import { LogicalStream, type StreamListener } from "../../upstream/logical-stream";
import type { Screen } from "../screen";
import type { Session } from "../session";
import type { Batcher } from "./batcher";

export interface LaneEnds {
  session: Session;
  continuity: Continuity;
  batcher: Batcher;
  screen: Screen;
  /** Closes the lane. */
  signal: AbortSignal;
  /** There may be a batch to take. */
  arrived: () => void;
}

export interface Lane {
  state: "protocol" | "bulk" | "caught_up" | "failed";
  /** Stops reading while the batcher is full, and goes on when it is not. */
  regulate(): void;
}

export function countingInto({ session, batcher, screen }: LaneEnds): StreamListener["message"] {
  const { counters } = session.worker;
  return screen.before((bytes, start, end) => {
    counters.messages_received++;
    counters.bytes_received += end - start;
    batcher.message(bytes, start, end);
  });
}

export function durablePosition({ session, continuity }: LaneEnds): Lsn {
  return continuity.isProven ? session.ledger.position : 0n;
}

export async function openProtocolLane(ends: LaneEnds): Promise<Lane> {
  const { session, continuity, batcher, screen, signal, arrived } = ends;
  const { slot } = session.worker.assignment;
  const regulate = (): void => {
    stream.hold(batcher.isFull);
  };
  const lane: Lane = { state: "protocol", regulate };
  const walsender = await session.servers.openWalsender(signal);
  await screen.prepare(walsender);
  const stream = new LogicalStream(
    walsender,
    {
      slot,
      publications: session.publications,
      start: continuity.start,
      durablePosition: () => (session.mayAcknowledge ? durablePosition(ends) : 0n),
    },
    {
      message: countingInto(ends),
      keepalive: (position) => {
        batcher.reach(position);
      },
      pause: () => {
        regulate();
        arrived();
      },
      failure: (error) => {
        if (signal.aborted) return;
        const fatal = screen.judge(error);
        if (fatal) session.fail(fatal);
        else lane.state = "failed";
        arrived();
      },
    },
  );
  session.pingStream = () => {
    stream.ping();
    arrived();
  };
  return lane;
}
