import { pipeline } from "node:stream/promises";
import copyStreams from "pg-copy-streams";
import type { Connection } from "./connection";

export interface CopyEnd {
  connection: Connection;
  sql: string;
}

/** Pipes `COPY ... TO STDOUT` into `COPY ... FROM STDIN` and gives the number of rows. A failure cuts both connections. */
export async function pipeCopy(from: CopyEnd, to: CopyEnd): Promise<number> {
  const reader = from.connection.client.query(copyStreams.to(from.sql));
  const writer = to.connection.client.query(copyStreams.from(to.sql));
  // The driver may report the end of the connection to a stream that has already failed.
  for (const stream of [reader, writer]) stream.on("error", () => undefined);
  try {
    await pipeline(reader, writer);
    return writer.rowCount;
  } catch (error) {
    from.connection.cut();
    to.connection.cut();
    throw error;
  }
}
