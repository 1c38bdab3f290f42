import { DrizzleQueryError } from "drizzle-orm";
import { drizzle, type NodePgDatabase } from "drizzle-orm/node-postgres";
import type pg from "pg";
import { ProblemError } from "../domain/problem";
import { dial } from "../postgres/dial";
import { ClientPool } from "./client-pool";
import { SecretBox } from "./secrets";
import { parseStoreUrl } from "./store-url";

export type Database = NodePgDatabase;

export interface StoreOptions {
  url: string;
  /** 32 bytes in base64. */
  secretKey: string;
  connectionsMax?: number;
}

const QUERY_TIMEOUT_MS = 60_000;

// A process that freezes inside a transaction must not keep its row locks from its successor.
const BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'";
const BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

async function connect(url: string): Promise<pg.Client> {
  try {
    // Parsed each time, so that a renewed certificate is read.
    return await dial(parseStoreUrl(url), { applicationName: "tidemark store", queryTimeoutMs: QUERY_TIMEOUT_MS });
  } catch (error) {
    // Callers would take a problem for one of the source's own, and stop it. Trouble with the store is waited out.
    throw error instanceof ProblemError ? new Error(`${error.message} ${error.problem.hint}`) : error;
  }
}

export class Store {
  readonly secrets: SecretBox;
  private readonly url: string;
  private readonly pool: ClientPool;
  /** Drizzle learns the names of the columns anew for each that is made. */
  private readonly databases = new WeakMap<pg.Client, Database>();
  private readonly sessions = new Set<pg.Client>();

  constructor({ url, secretKey, connectionsMax = 10 }: StoreOptions) {
    this.secrets = new SecretBox(secretKey);
    this.url = url;
    this.pool = new ClientPool(() => connect(url), connectionsMax);
  }

  get closed(): boolean {
    return this.pool.isClosed;
  }

  /** All of `work` sees the store as it was at one moment. */
  read<Result>(work: (db: Database) => Promise<Result>): Promise<Result> {
    return this.transact(BEGIN_READ, work);
  }

  write<Result>(work: (db: Database) => Promise<Result>): Promise<Result> {
    return this.transact(BEGIN_WRITE, work);
  }

  /** One statement as a transaction of its own, in one round trip. */
  async runPrepared<Row extends object>(statement: pg.QueryConfig & { name: string }): Promise<Row[]> {
    const client = await this.pool.acquire();
    let broken = true;
    try {
      const { rows } = await client.query<Row>(statement);
      broken = false;
      return rows;
    } finally {
      this.pool.release(client, broken);
    }
  }

  /** A connection outside the pool, for what lasts as long as a session does: LISTEN and advisory locks. */
  async openSession(): Promise<pg.Client> {
    const session = await connect(this.url);
    session.on("end", () => this.sessions.delete(session));
    try {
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
    await Promise.all([this.pool.close(), ...[...this.sessions].map((session) => session.end())]);
  }

  private async transact<Result>(begin: string, work: (db: Database) => Promise<Result>): Promise<Result> {
    const client = await this.begin(begin);
    let broken = false;
    try {
      const db = this.databases.get(client) ?? drizzle({ client });
      this.databases.set(client, db);
      const result = await work(db);
      await client.query("COMMIT");
      return result;
    } catch (error) {
      await client.query("ROLLBACK").catch(() => (broken = true));
      // Drizzle's wrapper hides the server's message behind the statement and all of its parameters.
      throw error instanceof DrizzleQueryError ? (error.cause ?? error) : error;
    } finally {
      this.pool.release(client, broken);
    }
  }

  /** A restart of the server kills every pooled connection, which may show only when one is used. */
  private async begin(statement: string): Promise<pg.Client> {
    for (let suspects = this.pool.idleCount; ; suspects--) {
      const client = await this.pool.acquire();
      try {
        await client.query(statement);
        return client;
      } catch (error) {
        this.pool.release(client, true);
        if (suspects === 0) throw error;
      }
    }
  }
}

/** Connects only when it is first used. */
export function openStore(options: StoreOptions): Store {
  return new Store(options);
}
