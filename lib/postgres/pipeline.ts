import type pg from "pg";
import type { Connection } from "./connection";

export interface Statement {
  sql: string;
  /** A Buffer is bound in binary format. */
  values?: (string | Buffer | null)[];
  /** The input of a `COPY ... FROM STDIN`. */
  copyData?: Buffer;
}

export class StatementError extends Error {
  constructor(
    readonly statementIndex: number,
    cause: Error,
  ) {
    super(cause.message, { cause });
  }
}

/** The part of the driver's connection that its own query classes use and its typings leave out. */
interface Wire {
  stream: pg.Connection["stream"];
  close(message: { type: "S"; name: string }): void;
  parse(message: { name: string; text: string }): void;
  bind(message: { statement: string; values: unknown[] }): void;
  execute(message: object): void;
  sendCopyFromChunk(chunk: Buffer): void;
  endCopyFrom(): void;
  sync(): void;
}

function send(wire: Wire, statements: readonly Statement[]): void {
  const uses = new Map<string, number>();
  for (const { sql } of statements) uses.set(sql, (uses.get(sql) ?? 0) + 1);
  // A statement that repeats is parsed once. Names are reused from one pipeline to the next, so they cannot pile up.
  const names = new Map<string, string>();

  wire.stream.cork();
  for (const { sql, values = [], copyData } of statements) {
    let name = names.get(sql);
    if (name === undefined) {
      name = uses.get(sql) === 1 ? "" : `pipeline_${names.size}`;
      if (name) {
        names.set(sql, name);
        wire.close({ type: "S", name });
      }
      wire.parse({ name, text: sql });
    }
    wire.bind({ statement: name, values });
    wire.execute({});
    if (copyData) {
      wire.sendCopyFromChunk(copyData);
      wire.endCopyFrom();
    }
  }
  wire.sync();
  wire.stream.uncork();
}

/** Runs statements in one round trip and gives the row count of each. The server skips all that follow a failure. */
export function runPipeline(connection: Connection, statements: readonly Statement[]): Promise<number[]> {
  return new Promise((resolve, reject) => {
    const rowCounts: number[] = [];
    const ignore = (): void => undefined;
    connection.client.query({
      submit: (wire: pg.Connection): void => {
        send(wire as unknown as Wire, statements);
      },
      handleCommandComplete: ({ text }: { text: string }): void => {
        rowCounts.push(Number(text.slice(text.lastIndexOf(" ") + 1)) || 0);
      },
      handleReadyForQuery: (): void => {
        resolve(rowCounts);
      },
      handleError: (error: Error): void => {
        reject(new StatementError(rowCounts.length, error));
      },
      handleRowDescription: ignore,
      handleDataRow: ignore,
      handleCopyInResponse: ignore,
    });
  });
}
