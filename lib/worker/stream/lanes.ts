/** The two ways in which pgoutput messages reach a batcher: the replication protocol near the head, bulk reads far behind. */
import type { Lsn } from "../../domain/lsn";
import { DefiniteError, messageOf } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import {
  BULK_BYTES_MIN,
  BULK_READ_BYTES_MAX,
  BULK_SETTINGS,
  copySlot,
  nextBulkEnd,
  openingShares,
  readBulk,
  readSlotSpan,
  shortenReread,
} from "../../upstream/bulk-reader";
import type { Continuity } from "../../upstream/continuity";
import { LogicalStream, type StreamListener } from "../../upstream/logical-stream";
import { advanceSlot } from "../../upstream/slots";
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

function countingInto({ session, batcher, screen }: LaneEnds): StreamListener["message"] {
  const { counters } = session.worker;
  return screen.before((bytes, start, end) => {
    counters.messages_received++;
    counters.bytes_received += end - start;
    batcher.message(bytes, start, end);
  });
}

function durablePosition({ session, continuity }: LaneEnds): Lsn {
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
    { slot, publications: session.publications, start: continuity.start, durablePosition: () => durablePosition(ends) },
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

/** Gives whether it got near the head. */
async function readBacklog(ends: LaneEnds, reader: Connection, regulate: () => void): Promise<boolean> {
  const { session, batcher, arrived } = ends;
  const { slot } = session.worker.assignment;
  const copy = await copySlot(reader, slot);
  if (copy === null) return false;
  const pause = (): void => {
    regulate();
    // Otherwise the rest of a full batch is only moments away.
    if (batcher.isFull) arrived();
  };

  let released = session.ledger.position;
  let shares: readonly number[] | undefined;
  for (let reads = 0; ; reads++) {
    let span = await readSlotSpan(reader, copy);
    batcher.reach(span.confirmed);
    arrived();
    if (span.head - span.confirmed >= BULK_BYTES_MIN) {
      await shortenReread(reader, copy);
      span = await readSlotSpan(reader, copy);
    }
    shares ??= openingShares(span);
    const end = nextBulkEnd(span, shares[reads]);
    if (end === null) return reads > 0;
    if (durablePosition(ends) - released >= BULK_READ_BYTES_MAX)
      await advanceSlot(reader, slot, (released = durablePosition(ends)));
    await readBulk(
      reader,
      { slot: copy, publications: session.publications, end },
      { message: countingInto(ends), pause },
    );
  }
}

/** It is only a short cut. When it fails, as under `temp_file_limit` or with no free slot, the protocol does the work. */
export async function openBulkLane(ends: LaneEnds): Promise<Lane> {
  const { session, batcher, signal, arrived } = ends;
  const reader = await session.servers.openUpstream(BULK_SETTINGS, { signal });
  const regulate = (): void => {
    if (batcher.isFull) reader.socket.pause();
    else reader.socket.resume();
  };
  const lane: Lane = { state: "bulk", regulate };
  session.pingStream = arrived;
  void readBacklog(ends, reader, regulate)
    .catch((error: unknown) => {
      if (error instanceof DefiniteError) session.fail(error);
      else if (!signal.aborted) session.worker.log.info(`Reading the backlog in bulk failed: ${messageOf(error)}`);
      return false;
    })
    .then((isNearHead) => {
      lane.state = isNearHead ? "caught_up" : "failed";
      reader.cut();
      arrived();
    });
  return lane;
}
