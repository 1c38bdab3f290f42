import { MIB } from "../domain/limits";
import type { Connection } from "./connection";
import { HEADER_BYTES } from "./frames";
import { FRAME, encodeFrame, runRawCommand, type RawListener } from "./raw-command";

const UNSENT_BYTES_MAX = MIB;

export interface CopyEnd {
  connection: Connection;
  sql: string;
}

/** Counts bytes that have come, and gives how long to wait before it is asked again. 0 lets more come. */
export type Pace = (bytes: number) => number;

interface PipeOptions {
  onError?: RawListener["error"];
  pace?: Pace;
}

/** A server's CopyData messages are also a client's, so each unbroken run of them is passed on as it lies. */
async function forwardRows(from: CopyEnd, { socket: out }: Connection, { onError, pace }: PipeOptions): Promise<void> {
  const { socket } = from.connection;
  let [run, runStart, runEnd] = [null as Buffer | null, 0, 0];
  let unpacedBytes = 0;
  let waiting: NodeJS.Timeout | undefined;
  const flush = (): void => {
    if (run) unpacedBytes += runEnd - runStart;
    if (run) out.write(run.subarray(runStart, runEnd));
    run = null;
  };
  const ending = { frame: encodeFrame("c") };
  const regulate = (): void => {
    const waitMs = pace?.(unpacedBytes) ?? 0;
    unpacedBytes = 0;
    clearTimeout(waiting);
    waiting = waitMs > 0 ? setTimeout(regulate, waitMs) : undefined;
    if (waiting || out.writableLength > UNSENT_BYTES_MAX) socket.pause();
    else socket.resume();
  };
  out.on("drain", regulate);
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
        regulate();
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
    out.off("drain", regulate);
    clearTimeout(waiting);
    socket.resume();
  }
}

async function pipe(from: CopyEnd, to: CopyEnd, options: PipeOptions): Promise<number> {
  let rows = 0;
  const writing = runRawCommand(to.connection, to.sql, {
    frame: (type, bytes, start, end) => {
      if (type === FRAME.complete) rows = Number(bytes.toString("latin1", start + "COPY ".length, end - 1));
    },
    error: options.onError,
  });
  to.connection.rawCommand = "feeding";
  try {
    // A server that has refused the rows has ended its command before they end.
    await Promise.all([
      writing,
      forwardRows(from, to.connection, options).then(() => (to.connection.rawCommand &&= "running")),
    ]);
    return rows;
  } catch (error) {
    from.connection.cut();
    to.connection.cut();
    throw error;
  }
}

/** Pipes `COPY ... TO STDOUT` into `COPY ... FROM STDIN` and gives the number of rows. A failure cuts both connections. */
export function pipeCopy(from: CopyEnd, to: CopyEnd, pace?: Pace): Promise<number> {
  return pipe(from, to, { pace });
}

/** Like `pipeCopy`, but both connections outlast an error of either server that `isExpected`. */
export async function tryPipeCopy(
  from: CopyEnd,
  to: CopyEnd,
  isExpected: (error: unknown) => boolean,
): Promise<number> {
  const errors: Error[] = [];
  const onError = (error: Error): void => {
    // A second one only follows from the first.
    if (errors.length === 0 && !isExpected(error)) throw error;
    errors.push(error);
  };
  const rows = await pipe(from, to, { onError });
  if (errors[0]) throw errors[0];
  return rows;
}
