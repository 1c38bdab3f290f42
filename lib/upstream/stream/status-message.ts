/** What logical and physical streams share: the server's keepalive, and the status that answers it. */
import type { Lsn } from "../../domain/lsn";
import { POSTGRES_EPOCH_MS } from "../../pgoutput/messages";

const KEEPALIVE = 0x6b;

/** Null for any other message. */
export function readKeepalive(
  bytes: Buffer,
  start: number,
  end: number,
): { position: Lsn; wantsReply: boolean } | null {
  if (bytes[start] !== KEEPALIVE) return null;
  return { position: bytes.readBigUInt64BE(start + 1), wantsReply: bytes[end - 1] === 1 };
}

export function clockMicros(): bigint {
  return BigInt(Date.now() - POSTGRES_EPOCH_MS) * 1000n;
}

export function statusMessage(received: Lsn, flushed: Lsn, wantsReply: boolean): Buffer {
  const status = Buffer.alloc(34, "r");
  status.writeBigUInt64BE(received, 1);
  status.writeBigUInt64BE(flushed, 9);
  status.writeBigUInt64BE(flushed, 17);
  status.writeBigInt64BE(clockMicros(), 25);
  status.writeUInt8(Number(wantsReply), 33);
  return status;
}

/**
 * "Received, nothing flushed". A server that is shutting down waits for this answer, which confirms nothing and can never
 * count as a synchronous standby's word.
 */
export function receiptMessage(position: Lsn): Buffer {
  return statusMessage(position, 0n, false);
}
