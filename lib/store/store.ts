import { DrizzleQueryError } from "drizzle-orm";
import { drizzle, type NodePgDatabase } from "drizzle-orm/node-postgres";
import pg from "pg";
import { SecretBox } from "./secrets";

export type Database = NodePgDatabase;

export interface StoreOptions {
  url: string;
  /** 32 bytes in base64. */
  secretKey: string;
  connectionsMax?: number;
}

const CONNECT_TIMEOUT_MS = 10_000;
const QUERY_TIMEOUT_MS = 60_000;

// A process that freezes inside a transaction must not keep its row locks from its successor.
const BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'";
const BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/** Errors also reach whoever is using the connection, but an `error` event with no listener ends the process. */
function ignoreError(): void {
  return;
}

/** Left to itself, `pg` takes these three modes for `verify-full`. */
export function withLibpqSslModes(url: string): string {
  const isAffected = /[?&]sslmode=(prefer|require|verify-ca)(&|$)/.test(url) && !/[?&]uselibpqcompat=/.test(url);
  return isAffected ? `${url}&uselibpqcompat=true` : url;
}

export class Store {
  readonly secrets: SecretBox;
  private readonly config: pg.ClientConfig;
  private readonly pool: pg.Pool;
  private readonly sessions = new Set<pg.Client>();

  constructor({ url, secretKey, connectionsMax = 10 }: StoreOptions) {
    this.secrets = new SecretBox(secretKey);
    this.config = {
      connectionString: withLibpqSslModes(url),
      application_name: "tidemark store",
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      query_timeout: QUERY_TIMEOUT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
    };
    this.pool = new pg.Pool({ ...this.config, max: connectionsMax });
    this.pool.on("error", ignoreError).on("connect", (client) => client.on("error", ignoreError));
  }

  get closed(): boolean {
    return this.pool.ending;
  }

  /** All of `work` sees the store as it was at one moment. */
  read<Result>(work: (db: Database) => Promise<Result>): Promise<Result> {
    return this.transact(BEGIN_READ, work);
  }

  write<Result>(work: (db: Database) => Promise<Result>): Promise<Result> {
    return this.transact(BEGIN_WRITE, work);
  }

  /** A connection outside the pool, for what lasts as long as a session does: LISTEN and advisory locks. */
  async openSession(): Promise<pg.Client> {
    const session = new pg.Client(this.config);
    session.on("error", ignoreError).on("end", () => this.sessions.delete(session));
    try {
      await session.connect();
      await session.query("SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'");
      if (this.closed) throw new Error("The store is closed.");
    } catch (error) {
      await session.end();
      throw error;
    }
    this.sessions.add(session);
    return session;
  }

  async close(): Promise<void> {
    if (this.closed) return;
    await Promise.all([this.pool.end(), ...[...this.sessions].map((session) => session.end())]);
  }

  private async transact<Result>(begin: string, work: (db: Database) => Promise<Result>): Promise<Result> {
    const client = await this.begin(begin);
    let broken = false;
    try {
      const result = await work(drizzle({ client }));
      await client.query("COMMIT");
      return result;
    } catch (error) {
      await client.query("ROLLBACK").catch(() => (broken = true));
      // Drizzle's wrapper hides the server's message behind the statement and all of its parameters.
      throw error instanceof DrizzleQueryError ? (error.cause ?? error) : error;
    } finally {
      client.release(broken);
    }
  }

  /** A restart of the server kills every pooled connection, which may show only when one is used. */
  private async begin(statement: string): Promise<pg.PoolClient> {
    for (let suspects = this.pool.idleCount; ; suspects--) {
      const client = await this.pool.connect();
      try {
        await client.query(statement);
        return client;
      } catch (error) {
        client.release(true);
        if (suspects === 0) throw error;
      }
    }
  }
}

/** Connects only when it is first used. */
export function openStore(options: StoreOptions): Store {
  return new Store(options);
}
