import { MIB } from "../domain/limits";
import type { Connection } from "./connection";
import { HEADER_BYTES } from "./frames";
import { FRAME, encodeFrame, runRawCommand } from "./raw-command";

const UNSENT_BYTES_MAX = MIB;

export interface CopyEnd {
  connection: Connection;
  sql: string;
}

/** A server's CopyData messages are also a client's, so each unbroken run of them is passed on as it lies. */
async function forwardRows(from: CopyEnd, { socket: out }: Connection): Promise<void> {
  const { socket } = from.connection;
  let [run, runStart, runEnd] = [null as Buffer | null, 0, 0];
  const flush = (): void => {
    if (run) out.write(run.subarray(runStart, runEnd));
    run = null;
  };
  const resume = (): unknown => socket.resume();
  out.on("drain", resume);
  try {
    await runRawCommand(from.connection, from.sql, {
      frame: (type, bytes, start, end) => {
        if (type !== FRAME.copyData) return;
        if (bytes !== run || start - HEADER_BYTES !== runEnd) {
          if (!out.writableCorked) out.cork();
          flush();
          [run, runStart] = [bytes, start - HEADER_BYTES];
        }
        runEnd = end;
      },
      chunkEnd: () => {
        flush();
        out.uncork();
        if (out.writableLength > UNSENT_BYTES_MAX) socket.pause();
      },
    });
    // Only once the reader has ended well: the rows may have stopped short because of an error.
    out.write(encodeFrame("c"));
  } finally {
    out.off("drain", resume);
  }
}

/** Pipes `COPY ... TO STDOUT` into `COPY ... FROM STDIN` and gives the number of rows. A failure cuts both connections. */
export async function pipeCopy(from: CopyEnd, to: CopyEnd): Promise<number> {
  let rows = 0;
  const writing = runRawCommand(to.connection, to.sql, {
    frame: (type, bytes, start, end) => {
      if (type === FRAME.complete) rows = Number(bytes.toString("latin1", start + "COPY ".length, end - 1));
    },
  });
  to.connection.rawCommand = "feeding";
  try {
    await Promise.all([writing, forwardRows(from, to.connection).then(() => (to.connection.rawCommand = "running"))]);
    return rows;
  } catch (error) {
    from.connection.cut();
    to.connection.cut();
    throw error;
  }
}
