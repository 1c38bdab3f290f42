/**
 * Reads a backlog in bulk, with the upstream decoding each read while the one before it is still being taken in.
 *
 * A read sends its first message only once it is decoded whole, and by then its copy of the slot stands at its end. So a
 * copy of that copy begins exactly where the read ends, and the next read starts there on a connection of its own. That
 * connection is not listened to, nor its position made known, until the earlier read has ended well. So the batcher gets
 * the messages that one connection would have sent, and the upstream decodes one read at a time and holds at most two.
 */
import type { Lsn } from "../../domain/lsn";
import { DefiniteError, messageOf } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import {
  BULK_BYTES_MIN,
  BULK_READ_BYTES_MAX,
  BULK_SETTINGS,
  copySlot,
  endCopies,
  hasLongReread,
  newCopyName,
  nextBulkEnd,
  openingShares,
  readBulk,
  readSlotSpan,
  shortenReread,
  type SlotSpan,
} from "../../upstream/bulk-reader";
import { advanceSlot } from "../../upstream/slots";
import { Stopped } from "../errors";
import { childController, pause } from "../waiting";
import { countingInto, durablePosition, type Lane, type LaneEnds } from "./lanes";

/** A session that has heard of its cut is gone by then. */
const CUT_GRACE_MS = 2000;

/** A temporary copy of a slot, and the connection that it lasts as long as. */
interface Cursor {
  connection: Connection;
  slot: string;
}

interface Read {
  /** Never rejects. */
  decoded: Promise<unknown>;
  ended: Promise<void>;
}

class BacklogReader {
  /** The connection whose messages the batcher takes now. */
  private heard: Connection | null = null;
  private readonly copies: string[] = [];

  constructor(
    private readonly ends: LaneEnds,
    private readonly signal: AbortSignal,
  ) {}

  readonly regulate = (): void => {
    if (this.ends.batcher.isFull) this.heard?.socket.pause();
    else this.heard?.socket.resume();
  };

  /** Gives whether it got near the head. */
  async run(): Promise<boolean> {
    const { session, batcher, arrived } = this.ends;
    const { slot } = session.worker.assignment;
    let cursor = await this.copyOf(await this.connect(), slot);
    if (!cursor) return false;
    let earlier: { cursor: Cursor; read: Read } | null = null;
    let released = session.ledger.position;
    let shares: readonly number[] | undefined;

    for (let reads = 0; ;) {
      const span = await spanOf(cursor);
      shares ??= openingShares(span);
      const end = nextBulkEnd(span, shares[reads]);
      if (durablePosition(this.ends) - released >= BULK_READ_BYTES_MAX)
        await advanceSlot(cursor.connection, slot, (released = durablePosition(this.ends)));
      const read: Read | null = end === null ? null : this.startRead(cursor, end);

      const hasWaited = earlier !== null;
      await earlier?.read.ended;
      earlier?.cursor.connection.cut();
      earlier = null;
      batcher.reach(span.confirmed);
      arrived();
      // The head has moved on meanwhile.
      if (!read && hasWaited) continue;
      if (!read) return reads > 0;

      reads++;
      this.heard = cursor.connection;
      this.regulate();
      // Opened while the upstream decodes: once messages pour in, each round trip waits behind many of them.
      const connecting = this.connect().catch(() => null);
      await read.decoded;
      const connection = await connecting;
      // With no slot or connection to spare, the reads take turns on this one.
      const next: Cursor | null = connection && (await this.copyOf(connection, cursor.slot).catch(() => null));
      if (next) [earlier, cursor] = [{ cursor, read }, next];
      else await read.ended;
    }
  }

  /** Behind a fault of the network the upstream never hears of a cut, and the copy would keep WAL for good. */
  async endLeftovers(): Promise<void> {
    const { servers, signal } = this.ends.session;
    await pause(CUT_GRACE_MS, signal);
    await servers.catalog((upstream) => endCopies(upstream, this.copies));
  }

  private connect(): Promise<Connection> {
    return this.ends.session.servers.openUpstream(BULK_SETTINGS, { signal: this.signal });
  }

  private async copyOf(connection: Connection, slot: string): Promise<Cursor | null> {
    const own = this.ends.session.worker.assignment.slot;
    const name = newCopyName(own);
    this.copies.push(name);
    let isCopied = false;
    try {
      isCopied = await copySlot(connection, slot, name, slot === own ? "first" : "second");
      return isCopied ? { connection, slot: name } : null;
    } finally {
      if (!isCopied) connection.cut();
    }
  }

  /** Its messages wait in the socket until the connection is `heard`. */
  private startRead({ connection, slot }: Cursor, end: Lsn): Read {
    const { session, batcher, arrived } = this.ends;
    let onFirstRow = (): void => undefined;
    const firstRow = new Promise<void>((resolve) => (onFirstRow = resolve));
    const decoded = (): void => {
      if (this.heard !== connection) throw new Error("a read sent its messages out of turn");
      onFirstRow();
    };
    const onPause = (): void => {
      this.regulate();
      // Otherwise the rest of a full batch is only moments away.
      if (batcher.isFull) arrived();
    };
    connection.socket.pause();
    const listener = { message: countingInto(this.ends), pause: onPause, decoded };
    const ended = readBulk(connection, { slot, publications: session.publications, end }, listener);
    return { ended, decoded: Promise.race([firstRow, ended.catch(() => undefined)]) };
  }
}

async function spanOf({ connection, slot }: Cursor): Promise<SlotSpan> {
  const span = await readSlotSpan(connection, slot);
  if (span.head - span.confirmed < BULK_BYTES_MIN || !hasLongReread(span)) return span;
  await shortenReread(connection, slot);
  return readSlotSpan(connection, slot);
}

/** It is only a short cut. When it fails, as under `temp_file_limit` or with no slot to spare, the protocol does the work. */
export function openBulkLane(ends: LaneEnds): Lane {
  const { session, signal, arrived } = ends;
  const reading = childController(signal);
  const reader = new BacklogReader(ends, reading.signal);
  const lane: Lane = { state: "bulk", regulate: reader.regulate };
  session.pingStream = arrived;
  void reader
    .run()
    .catch((error: unknown) => {
      if (error instanceof DefiniteError) session.fail(error);
      else if (!signal.aborted) session.worker.log.info(`Reading the backlog in bulk failed: ${messageOf(error)}`);
      return false;
    })
    .then((isNearHead) => {
      lane.state = isNearHead ? "caught_up" : "failed";
      reading.abort(new Stopped());
      arrived();
      // The next session ends all that this one left.
      reader.endLeftovers().catch((error: unknown) => {
        session.fail(error);
      });
    });
  return lane;
}
