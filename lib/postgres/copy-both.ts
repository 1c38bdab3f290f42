import pg from "pg";
import type { Connection } from "./connection";
import { FrameSplitter } from "./frames";

const COPY_DATA = 0x64;
const ERROR = 0x45;
const NOTICE = 0x4e;
const COPY_DONE = 0x63;
const COMMAND_COMPLETE = 0x43;

export interface CopyBothListener {
  data(bytes: Buffer, start: number, end: number): void;
  /** After the last message of each read from the socket. */
  chunkEnd(chunkBytes: number): void;
  notice(notice: pg.DatabaseError): void;
  /** Called once. The connection has been cut by then. */
  failure(error: unknown): void;
}

function frame(type: string, payload: Buffer): Buffer {
  const header = Buffer.alloc(5, type);
  header.writeUInt32BE(4 + payload.length, 1);
  return Buffer.concat([header, payload]);
}

function serverMessage(fields: string, name: "error" | "notice"): pg.DatabaseError {
  const field = (code: string): string | undefined =>
    fields
      .split("\0")
      .find((text) => text.startsWith(code))
      ?.slice(1);
  const error = new pg.DatabaseError(field("M") ?? "", fields.length, name);
  return Object.assign(error, { code: field("C"), detail: field("D"), hint: field("H"), routine: field("R") });
}

/**
 * Runs a streaming replication command, and gives a function that sends a message back. It takes the socket from the
 * driver for good: the driver reuses its buffer and makes objects for each message, where we want to keep the bytes.
 */
export function startCopyBoth(
  connection: Connection,
  command: string,
  listener: CopyBothListener,
): (payload: Buffer) => void {
  const { socket, lost } = connection;
  let failed = false;
  const fail = (error: unknown): void => {
    if (failed) return;
    failed = true;
    connection.cut();
    listener.failure(error);
  };

  const splitter = new FrameSplitter((type, bytes, start, end) => {
    if (type === COPY_DATA) listener.data(bytes, start, end);
    else if (type === NOTICE) listener.notice(serverMessage(bytes.toString("utf8", start, end), "notice"));
    else if (type === ERROR) throw serverMessage(bytes.toString("utf8", start, end), "error");
    else if (type === COPY_DONE || type === COMMAND_COMPLETE) throw new Error("The server ended the stream");
  });
  socket.removeAllListeners("data");
  socket.on("data", (chunk: Buffer) => {
    if (failed) return;
    try {
      splitter.push(chunk);
      listener.chunkEnd(chunk.length);
    } catch (error) {
      fail(error);
    }
  });
  lost.addEventListener("abort", () => {
    fail(lost.reason);
  });
  lost.throwIfAborted();

  socket.write(frame("Q", Buffer.from(`${command}\0`)));
  return (payload) => {
    if (!socket.destroyed) socket.write(frame("d", payload));
  };
}
