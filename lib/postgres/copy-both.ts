import type pg from "pg";
import type { Connection } from "./connection";
import { FRAME, encodeFrame, runRawCommand } from "./raw-command";

export interface CopyBothListener {
  data(bytes: Buffer, start: number, end: number): void;
  /** After the last message of each read from the socket. */
  chunkEnd(): void;
  notice(notice: pg.DatabaseError): void;
  /** Called once. The connection has been cut by then. */
  failure(error: unknown): void;
}

/** Runs a streaming replication command, which ends only with its connection, and gives a function that answers it. */
export function startCopyBoth(
  connection: Connection,
  command: string,
  listener: CopyBothListener,
): (payload: Buffer) => void {
  runRawCommand(connection, command, {
    frame: (type, bytes, start, end) => {
      if (type === FRAME.copyData) listener.data(bytes, start, end);
      else if (type === FRAME.copyDone || type === FRAME.complete) throw new Error("The server ended the stream");
    },
    chunkEnd: () => {
      listener.chunkEnd();
    },
    notice: (notice) => {
      listener.notice(notice);
    },
  }).catch((error: unknown) => {
    listener.failure(error);
  });
  return (payload) => {
    if (!connection.socket.destroyed) connection.socket.write(encodeFrame("d", payload));
  };
}
