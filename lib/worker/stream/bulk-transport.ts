/**
 * Reads a backlog in bulk, with the upstream decoding each read while the one before it is still being taken in.
 *
 * A read sends its first message only once it is decoded whole, and by then its copy of the slot stands at its end. So a
 * copy of that copy begins exactly where the read ends, and the next read starts there on a connection of its own. That
 * connection is not listened to, nor its position made known, until the earlier read has ended well. So the batcher gets
 * the messages that one connection would have sent, and the upstream decodes one read at a time and holds at most two.
 * The second copy is only borrowed: a snapshot that needs the slot ends that read, which is then made again in its turn.
 */
import type { Lsn } from "../../domain/lsn";
import { DefiniteError, messageOf } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { advanceSlot, dropSlotIfExists } from "../../upstream/slots";
import {
  BULK_SETTINGS,
  copySlot,
  hasLongReread,
  readBulk,
  readSlotSpan,
  shortenReread,
} from "../../upstream/stream/bulk-reader";
import {
  BULK_BYTES_MIN,
  READ_WAL_BYTES_MAX,
  isInflated,
  isWorthOverlapping,
  nextReadBounds,
  type FinishedRead,
  type ReadBounds,
  type ReadHistory,
  type ReadOutput,
  type SlotSpan,
} from "../../upstream/stream/bulk-sizing";
import { forbidSpilling } from "../../upstream/stream/spill-guard";
import { Stopped } from "../common/errors";
import type { SlotClaim } from "../common/slot-budget";
import { childController } from "../common/waiting";
import { SpillWatch } from "./spill-watch";
import { countingInto, durablePosition, type Transport, type TransportEnds } from "./transport";

/** A temporary copy of a slot, and the connection that it lasts as long as. */
interface Cursor {
  connection: Connection;
  claim: SlotClaim;
}

interface Read {
  cursor: Cursor;
  /** Where it began. */
  span: SlotSpan;
  bounds: ReadBounds;
  /** So far. */
  output: ReadOutput;
  /** Never rejects. */
  decoded: Promise<unknown>;
  ended: Promise<void>;
}

async function drop({ connection, claim }: Cursor): Promise<void> {
  await dropSlotIfExists(connection, claim.name);
  claim.release();
}

function finished({ output, span }: Read, next: SlotSpan): FinishedRead {
  return { ...output, walBytes: Number(next.confirmed - span.confirmed) };
}

class BacklogReader {
  /** The connection whose messages the batcher takes now. */
  private heard: Connection | null = null;
  /** Where the source's own slot was last advanced to. */
  private released: Lsn;
  private spills: SpillWatch | null = null;

  constructor(
    private readonly ends: TransportEnds,
    private readonly signal: AbortSignal,
  ) {
    this.released = ends.session.ledger.position;
  }

  readonly regulate = (): void => {
    if (this.ends.batcher.isFull) this.heard?.socket.pause();
    else this.heard?.socket.resume();
  };

  /** Gives whether it got near the head. */
  async run(): Promise<boolean> {
    const { session, batcher, arrived } = this.ends;
    const { connections, slots, worker } = session;
    const watching = connections.openUpstream({}, { signal: this.signal });
    watching.catch(() => undefined);
    let cursor = await this.connect(await slots.claim("read", { connections, signal: this.signal }));
    this.spills = new SpillWatch(await watching);
    if (!(await copySlot(cursor.connection, worker.assignment.slot, cursor.claim.name, "first"))) {
      cursor.claim.release();
      return false;
    }

    let goal: Lsn | undefined;
    for (let read: Read | null = null, ahead: Read | null = null; ;) {
      const span: SlotSpan = ahead?.span ?? (await this.prepare(cursor));
      batcher.reach(span.confirmed);
      arrived();
      goal ??= span.head;
      const history: ReadHistory | null = read && { goal, last: finished(read, span) };
      if (history && isInflated(history.last))
        throw new Error(`${history.last.walBytes} bytes of WAL gave ${history.last.bytes} of output`);
      read = ahead ?? this.startRead(cursor, span, nextReadBounds(span, history));
      if (!read) {
        await drop(cursor);
        return history !== null;
      }

      this.heard = cursor.connection;
      this.regulate();
      ahead = history && (await this.readAhead(read, history));
      await read.ended;
      this.heard = null;
      cursor.connection.socket.resume();
      // A snapshot may have displaced it. Nothing of it was heard, and this cursor stands where it began.
      if (ahead?.cursor.claim.isOver) ahead = null;
      if (!ahead) continue;
      ahead.cursor.claim.purpose = "read";
      await drop(cursor);
      cursor = ahead.cursor;
    }
  }

  explain(failure: unknown): string {
    return this.spills?.hasCancelled ? "a read's output outgrew the upstream's memory" : messageOf(failure);
  }

  private async connect(claim: SlotClaim): Promise<Cursor> {
    const { connections } = this.ends.session;
    const connection = await claim.connect((signal) => connections.openUpstream(BULK_SETTINGS, { signal }));
    await forbidSpilling(connection);
    return { connection, claim };
  }

  /** Lets go of WAL that is no longer needed, and gives where the next read begins. */
  private async prepare({ connection, claim }: Cursor): Promise<SlotSpan> {
    const durable = durablePosition(this.ends);
    if (durable - this.released >= READ_WAL_BYTES_MAX) {
      await advanceSlot(connection, this.ends.session.worker.assignment.slot, durable);
      this.released = durable;
    }
    const span = await readSlotSpan(connection, claim.name);
    if (span.head - span.confirmed < BULK_BYTES_MIN || !hasLongReread(span)) return span;
    await shortenReread(connection, claim.name);
    return readSlotSpan(connection, claim.name);
  }

  /** Starts the read that follows `read`. With no slot or connection to spare, the reads take turns on one cursor. */
  private async readAhead(read: Read, history: ReadHistory): Promise<Read | null> {
    const { connections, slots } = this.ends.session;
    if (!isWorthOverlapping(read.bounds, history.last)) return null;
    const claim = slots.claimReadAhead({ connections, signal: this.signal });
    if (!claim) return null;
    try {
      // Opened while the upstream decodes: once messages pour in, each round trip waits behind many of them.
      const cursor = await this.connect(claim);
      await read.decoded;
      if (await copySlot(cursor.connection, read.cursor.claim.name, claim.name, "second")) {
        const span = await this.prepare(cursor);
        const ahead = this.startRead(cursor, span, nextReadBounds(span, { ...history, underWay: read.bounds }));
        if (ahead) return ahead;
      }
      await drop(cursor);
    } catch {
      await claim.abandon();
    }
    return null;
  }

  /** Its messages wait in the socket until the connection is `heard`. */
  private startRead(cursor: Cursor, span: SlotSpan, bounds: ReadBounds | null): Read | null {
    if (!bounds) return null;
    const { session, batcher, arrived } = this.ends;
    const { connection, claim } = cursor;
    const output: ReadOutput = { messages: 0, bytes: 0 };
    const deliver = countingInto(this.ends);
    let onFirstRow = (): void => undefined;
    const firstRow = new Promise<void>((resolve) => (onFirstRow = resolve));
    connection.socket.pause();
    const ended = readBulk(
      connection,
      { slot: claim.name, publications: session.publications, ...bounds },
      {
        decoded: () => {
          if (this.heard !== connection) throw new Error("a read sent its messages out of turn");
          onFirstRow();
        },
        message: (bytes, start, end) => {
          output.messages++;
          output.bytes += end - start;
          deliver(bytes, start, end);
        },
        pause: () => {
          this.regulate();
          // Otherwise the rest of a full batch is only moments away.
          if (batcher.isFull) arrived();
        },
      },
    );
    const decoded = Promise.race([firstRow, ended.catch(() => undefined)]);
    this.spills?.watch(connection, decoded);
    return { cursor, span, bounds, output, decoded, ended };
  }
}

/** It is only a short cut. When it fails, as on too much output or with no slot to spare, the protocol does the work. */
export function openBulkTransport(ends: TransportEnds): Transport {
  const { session, signal, arrived } = ends;
  const reading = childController(signal);
  const reader = new BacklogReader(ends, reading.signal);
  const transport: Transport = { state: "bulk", regulate: reader.regulate };
  session.stream.ping = arrived;
  void reader
    .run()
    .catch((error: unknown) => {
      if (error instanceof DefiniteError) session.fail(error);
      else if (!signal.aborted) session.worker.log.info(`Reading the backlog in bulk failed: ${reader.explain(error)}`);
      return false;
    })
    .then((isNearHead) => {
      transport.state = isNearHead ? "caught_up" : "failed";
      reading.abort(new Stopped());
      arrived();
      // The next session ends all that this one left.
      session.slots.sweep().catch((error: unknown) => {
        session.fail(error);
      });
    });
  return transport;
}
