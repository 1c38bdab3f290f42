/** Tells a primary which rows to keep, in the words that a physical standby uses. The server never answers them. */
import type pg from "pg";
import { formatLsn, type Lsn } from "../domain/lsn";
import type { Connection } from "../postgres/connection";
import { startCopyBoth } from "../postgres/copy-both";
import { quoteIdentifier } from "../postgres/quote";
import { clockMicros, readKeepalive, receiptMessage } from "./stream/status-message";
import { oldestXid, type FullXid } from "./xid";

/** Null holds nothing back. */
export interface Horizons {
  xmin: FullXid | null;
  catalogXmin: FullXid | null;
}

/** The part of the driver's connection that its typings leave out. */
interface Wire extends pg.Connection {
  sendCopyFromChunk(chunk: Buffer): void;
  endCopyFrom(): void;
}

function feedbackMessage({ xmin, catalogXmin }: Horizons): Buffer {
  const message = Buffer.alloc(25, "h");
  let at = message.writeBigInt64BE(clockMicros(), 1);
  // With a wrong epoch the server ignores the whole message.
  for (const xid of [xmin ?? 0n, catalogXmin ?? 0n]) {
    at = message.writeUInt32BE(Number(BigInt.asUintN(32, xid)), at);
    at = message.writeUInt32BE(Number(xid >> 32n), at);
  }
  return message;
}

/** With no RESERVE_WAL, and never told of a flush, the slot keeps no WAL. */
export async function createGuardSlot(walsender: Connection, slot: string, isTemporary: boolean): Promise<void> {
  await walsender.execute(
    `CREATE_REPLICATION_SLOT ${quoteIdentifier(slot)} ${isTemporary ? "TEMPORARY" : ""} PHYSICAL`,
  );
}

/** Starts a stream at the primary's flush position, sends both horizons and ends it. The slot keeps them. */
export function pulseSlot(walsender: Connection, slot: string, flushed: Lsn, horizons: Horizons): Promise<void> {
  return new Promise((resolve, reject) => {
    const ignore = (): void => undefined;
    walsender.client.query({
      submit: (wire: pg.Connection): void => {
        wire.once("replicationStart", () => {
          (wire as Wire).sendCopyFromChunk(feedbackMessage(horizons));
          (wire as Wire).endCopyFrom();
        });
        wire.query(`START_REPLICATION SLOT ${quoteIdentifier(slot)} PHYSICAL ${formatLsn(flushed)}`);
      },
      handleReadyForQuery: (): void => {
        resolve();
      },
      handleError: reject,
      handleCopyData: ignore,
      handleCommandComplete: ignore,
      handleRowDescription: ignore,
      handleDataRow: ignore,
    });
  });
}

/**
 * Without a slot the horizon belongs to the session, which forgets it at the end of any transaction, and an idle session
 * runs some by itself. So this one stays in the stream and discards the WAL. A failure cuts `walsender`.
 */
export function startSlotlessFeedback(walsender: Connection, flushed: Lsn): (horizons: Horizons) => void {
  const ignore = (): void => undefined;
  const send = startCopyBoth(walsender, `START_REPLICATION PHYSICAL ${formatLsn(flushed)}`, {
    data: (bytes, start, end) => {
      const keepalive = readKeepalive(bytes, start, end);
      if (keepalive?.wantsReply) send(receiptMessage(keepalive.position));
    },
    chunkEnd: ignore,
    notice: ignore,
    failure: ignore,
  });
  return ({ xmin, catalogXmin }) => {
    send(feedbackMessage({ xmin: oldestXid([xmin, catalogXmin]), catalogXmin: null }));
  };
}
