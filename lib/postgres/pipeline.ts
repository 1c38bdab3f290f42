import type pg from "pg";
import type { Connection } from "./connection";
import { WireWriter } from "./wire-writer";

export interface Statement {
  sql: string;
  /** A Buffer is bound in binary format. */
  values?: (string | Buffer | null)[];
  /** The input of a `COPY ... FROM STDIN`. */
  copyData?: Buffer;
  /** It comes again and again, and one plan suits all its values. The server keeps it for a while. */
  isKept?: boolean;
}

export class StatementError extends Error {
  constructor(
    readonly statementIndex: number,
    cause: Error,
  ) {
    super(cause.message, { cause });
  }
}

const KEPT_MAX = 200;
/** A plan that scans a table while it is small must not outlast that by much. */
const KEPT_MS = 5000;

/** The names of a connection's prepared statements, by their SQL. Names are used again, so they cannot pile up. */
class KeptStatements {
  readonly names = new Map<string, string>();
  private sinceMs = 0;

  /** Before each pipeline. */
  expire(): void {
    const nowMs = performance.now();
    if (nowMs - this.sinceMs < KEPT_MS) return;
    this.names.clear();
    this.sinceMs = nowMs;
  }
}

const keptByConnection = new WeakMap<Connection, KeptStatements>();

function encode(statements: readonly Statement[], { names: kept }: KeptStatements): Buffer[] {
  const uses = new Map<string, number>();
  for (const { sql, isKept } of statements) if (!isKept) uses.set(sql, (uses.get(sql) ?? 0) + 1);
  const repeated = new Map<string, string>();
  const wire = new WireWriter();
  for (const { sql, values = [], copyData, isKept } of statements) {
    let name = kept.get(sql) ?? repeated.get(sql);
    if (name === undefined) {
      name = "";
      if (isKept && kept.size < KEPT_MAX) kept.set(sql, (name = `kept_${kept.size}`));
      else if (uses.get(sql) !== 1) repeated.set(sql, (name = `pipeline_${repeated.size}`));
      wire.parse(name, sql);
    }
    wire.execute(name, values);
    if (copyData) wire.copy(copyData);
  }
  return wire.end();
}

/** Runs statements in one round trip and gives the row count of each. The server skips all that follow a failure. */
export function runPipeline(connection: Connection, statements: readonly Statement[]): Promise<number[]> {
  const kept = keptByConnection.get(connection) ?? new KeptStatements();
  keptByConnection.set(connection, kept);
  return new Promise((resolve, reject) => {
    const rowCounts: number[] = [];
    const ignore = (): void => undefined;
    connection.client.query({
      submit: ({ stream }: pg.Connection): void => {
        kept.expire();
        stream.cork();
        for (const bytes of encode(statements, kept)) stream.write(bytes);
        stream.uncork();
      },
      handleCommandComplete: ({ text }: { text: string }): void => {
        rowCounts.push(Number(text.slice(text.lastIndexOf(" ") + 1)) || 0);
      },
      handleReadyForQuery: (): void => {
        resolve(rowCounts);
      },
      handleError: (error: Error): void => {
        // Some may not have been parsed.
        kept.names.clear();
        reject(new StatementError(rowCounts.length, error));
      },
      handleRowDescription: ignore,
      handleDataRow: ignore,
      handleCopyInResponse: ignore,
    });
  });
}
