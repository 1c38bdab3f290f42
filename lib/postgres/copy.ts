import { MIB } from "../domain/limits";
import type { Connection } from "./connection";
import { HEADER_BYTES } from "./frames";
import { FRAME, encodeFrame, runRawCommand, type RawListener } from "./raw-command";

const UNSENT_BYTES_MAX = MIB;

export interface CopyEnd {
  connection: Connection;
  sql: string;
}

/** A server's CopyData messages are also a client's, so each unbroken run of them is passed on as it lies. */
async function forwardRows(from: CopyEnd, { socket: out }: Connection, onError: RawListener["error"]): Promise<void> {
  const { socket } = from.connection;
  let [run, runStart, runEnd] = [null as Buffer | null, 0, 0];
  const flush = (): void => {
    if (run) out.write(run.subarray(runStart, runEnd));
    run = null;
  };
  const ending = { frame: encodeFrame("c") };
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
      error:
        onError &&
        ((error) => {
          onError(error);
          ending.frame = encodeFrame("f", Buffer.from("the reading failed\0"));
        }),
    });
    // Only once the reader has ended: the rows may have stopped short because of an error.
    out.write(ending.frame);
  } finally {
    out.off("drain", resume);
  }
}

async function pipe(from: CopyEnd, to: CopyEnd, onError?: RawListener["error"]): Promise<number> {
  let rows = 0;
  const writing = runRawCommand(to.connection, to.sql, {
    frame: (type, bytes, start, end) => {
      if (type === FRAME.complete) rows = Number(bytes.toString("latin1", start + "COPY ".length, end - 1));
    },
    error: onError,
  });
  to.connection.rawCommand = "feeding";
  try {
    // A server that has refused the rows has ended its command before they end.
    await Promise.all([
      writing,
      forwardRows(from, to.connection, onError).then(() => (to.connection.rawCommand &&= "running")),
    ]);
    return rows;
  } catch (error) {
    from.connection.cut();
    to.connection.cut();
    throw error;
  }
}

/** Pipes `COPY ... TO STDOUT` into `COPY ... FROM STDIN` and gives the number of rows. A failure cuts both connections. */
export function pipeCopy(from: CopyEnd, to: CopyEnd): Promise<number> {
  return pipe(from, to);
}

/** Like `pipeCopy`, but both connections outlast an error of either server that `isExpected`. */
export async function tryPipeCopy(
  from: CopyEnd,
  to: CopyEnd,
  isExpected: (error: unknown) => boolean,
): Promise<number> {
  const errors: Error[] = [];
  const rows = await pipe(from, to, (error) => {
    // A second one only follows from the first.
    if (errors.length === 0 && !isExpected(error)) throw error;
    errors.push(error);
  });
  if (errors[0]) throw errors[0];
  return rows;
}
