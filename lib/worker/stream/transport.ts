/** A transport brings pgoutput messages to a batcher: the replication protocol near the head, and `bulk-transport.ts` far behind. */
import type { Lsn } from "../../domain/lsn";
import type { Continuity } from "../../upstream/stream/continuity";
import { LogicalStream, type StreamListener } from "../../upstream/stream/logical-stream";
import type { Batcher } from "./batcher";
import type { StreamContext } from "./control";
import type { UnstreamableChanges } from "./unstreamable-changes";

export interface TransportEnds {
  session: StreamContext;
  continuity: Continuity;
  batcher: Batcher;
  unstreamable: UnstreamableChanges;
  /** Closes the transport. */
  signal: AbortSignal;
  /** There may be a batch to take. */
  arrived: () => void;
}

export interface Transport {
  state: "protocol" | "bulk" | "caught_up" | "failed";
  /** Stops reading while the batcher is full, and goes on when it is not. */
  regulate(): void;
}

export function countingInto({ session, batcher, unstreamable }: TransportEnds): StreamListener["message"] {
  const { counters } = session.worker;
  return unstreamable.before((bytes, start, end) => {
    counters.messages_received++;
    counters.bytes_received += end - start;
    batcher.message(bytes, start, end);
  });
}

export function durablePosition({ session, continuity }: TransportEnds): Lsn {
  return continuity.isProven ? session.ledger.durablePosition : 0n;
}

export async function openProtocolTransport(ends: TransportEnds): Promise<Transport> {
  const { session, continuity, batcher, unstreamable, signal, arrived } = ends;
  const { slot } = session.worker.assignment;
  const regulate = (): void => {
    stream.hold(batcher.isFull);
  };
  const transport: Transport = { state: "protocol", regulate };
  const walsender = await session.connections.openWalsender(signal);
  await unstreamable.prepare(walsender);
  const stream = new LogicalStream(
    walsender,
    {
      slot,
      publications: session.publications,
      start: continuity.start,
      durablePosition: () => (session.stream.mayAcknowledge ? durablePosition(ends) : 0n),
      knownPosition: () => session.stream.knownPosition,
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
        const fatal = unstreamable.judge(error);
        if (fatal) session.fail(fatal);
        else transport.state = "failed";
        arrived();
      },
    },
  );
  session.stream.ping = () => {
    stream.ping();
    arrived();
  };
  return transport;
}
