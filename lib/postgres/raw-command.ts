import pg from "pg";
import type { Connection } from "./connection";
import { FrameSplitter, type FrameHandler } from "./frames";

export const FRAME = { copyData: 0x64, copyDone: 0x63, complete: 0x43, error: 0x45, notice: 0x4e, ready: 0x5a };

export interface RawListener {
  /** Every message but errors, notices and the last. The bytes are the listener's to keep. */
  frame: FrameHandler;
  /** After the last message of each read from the socket. */
  chunkEnd?(): void;
  notice?(notice: pg.DatabaseError): void;
  /** Without it, an error of the server is a failure. */
  error?(error: pg.DatabaseError): void;
}

export function encodeFrame(type: string, payload: Buffer = Buffer.alloc(0)): Buffer {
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
  return Object.assign(error, {
    code: field("C"),
    detail: field("D"),
    hint: field("H"),
    routine: field("R"),
    schema: field("s"),
    table: field("t"),
    column: field("c"),
    dataType: field("d"),
    constraint: field("n"),
  });
}

/**
 * Runs a command on an idle connection with its socket taken from the driver, which reuses its buffer and makes objects
 * for each message, where we want millions of messages left in the bytes that they came in. Any failure, also one
 * that the listener throws, cuts the connection.
 */
export async function runRawCommand(connection: Connection, command: string, listener: RawListener): Promise<void> {
  const { socket, lost } = connection;
  lost.throwIfAborted();
  const driverListeners = socket.listeners("data") as ((chunk: Buffer) => void)[];
  const over = new AbortController();
  connection.rawCommand = "running";
  try {
    await new Promise<void>((resolve, reject) => {
      const splitter = new FrameSplitter((type, bytes, start, end) => {
        if (type === FRAME.error) {
          const error = serverMessage(bytes.toString("utf8", start, end), "error");
          if (!listener.error) throw error;
          listener.error(error);
        } else if (type === FRAME.notice)
          listener.notice?.(serverMessage(bytes.toString("utf8", start, end), "notice"));
        else if (type === FRAME.ready) resolve();
        else listener.frame(type, bytes, start, end);
      });
      const fail = (error: unknown): void => {
        connection.cut();
        reject(error instanceof Error ? error : new Error(String(error)));
      };
      socket.removeAllListeners("data").on("data", (chunk: Buffer) => {
        if (socket.destroyed) return;
        try {
          splitter.push(chunk);
          listener.chunkEnd?.();
        } catch (error) {
          fail(error);
        }
      });
      lost.addEventListener(
        "abort",
        () => {
          fail(lost.reason);
        },
        { signal: over.signal },
      );
      socket.write(encodeFrame("Q", Buffer.from(`${command}\0`)));
    });
  } finally {
    over.abort();
    connection.rawCommand = null;
    socket.removeAllListeners("data");
    for (const driverListener of socket.destroyed ? [] : driverListeners) socket.on("data", driverListener).resume();
  }
}
