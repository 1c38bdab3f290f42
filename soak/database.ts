import pg from "pg";
import { supports } from "../lib/postgres/features";
import type { TestPostgres } from "../test/support/postgres";
import type { Proxy } from "./proxy";

/** Owns the databases on both sides. It has REPLICATION and is no superuser. */
export const OWNER = "app";

/** Those that end a session or its statement. */
export function timeoutsOf({ major }: TestPostgres): string[] {
  const idle = supports(major, "idleSessionTimeout") ? ["idle_session_timeout"] : [];
  return ["statement_timeout", "idle_in_transaction_session_timeout", ...idle];
}

export interface Host {
  server: TestPostgres;
  proxy: Proxy;
}

/** One of a trial's two databases. The run's own connections go past the proxy, and come back after any fault. */
export class Database {
  readonly server: TestPostgres;
  readonly proxy: Proxy;
  readonly pool: pg.Pool;

  constructor(
    host: Host,
    readonly name: string,
  ) {
    ({ server: this.server, proxy: this.proxy } = host);
    // The faults that set timeouts are meant for Tidemark.
    const options = timeoutsOf(this.server)
      .map((timeout) => `-c ${timeout}=0`)
      .join(" ");
    this.pool = new pg.Pool({ connectionString: this.server.url(name, OWNER), options });
    // A query that is under way fails with the same error.
    const ignore = (): void => undefined;
    this.pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  }

  get urlForTidemark(): string {
    return `postgres://${OWNER}@127.0.0.1:${this.proxy.port}/${this.name}?sslmode=disable`;
  }

  async rows<Row extends object>(sql: string, values?: unknown[]): Promise<Row[]> {
    // The pool's own `query` would connect anew after each error, and tables are missing for seconds on end.
    const client = await this.pool.connect();
    try {
      return (await client.query<Row>(sql, values)).rows;
    } finally {
      client.release();
    }
  }

  /** The first column of the first row. */
  async value<Value>(sql: string, values?: unknown[]): Promise<Value | undefined> {
    return Object.values((await this.rows<Record<string, Value>>(sql, values))[0] ?? {})[0];
  }

  /** Runs as the superuser, from another database of the server. */
  async administer(...statements: string[]): Promise<void> {
    for (const sql of statements) await this.server.query("postgres", sql);
  }

  /** PostgreSQL 12 has no FORCE. A drop waits a moment for the sessions that are ending. */
  async drop(): Promise<void> {
    await this.administer(`ALTER DATABASE ${this.name} ALLOW_CONNECTIONS false`);
    await this.endSessions();
    await this.administer(`DROP DATABASE ${this.name}`);
  }

  endSessions(): Promise<void> {
    return this.administer(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${this.name}'`);
  }
}
