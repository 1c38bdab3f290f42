/** PgBouncer's admin console. It speaks only the simple protocol, and takes no setting. */
import type pg from "pg";
import { messageOf, ProblemError } from "../domain/problem";
import { describeHost, parseConnectionString, type Host } from "./connection-string";
import { dial } from "./dial";
import { quoteIdentifier } from "./quote";

const ANSWER_MS_MAX = 5000;
const IDLE_MS_MAX = 5000;

/** A row of SHOW DATABASES. */
export interface PooledDatabase {
  /** Null for a Unix socket. It may be a list. */
  host: string | null;
  port: number;
  database: string;
  isPaused: boolean;
}

type Row = Record<string, string | number | null>;

/** Keeps its connection for a moment, since logging in for each command would lengthen a pause. */
export class PgBouncer {
  readonly host: Host;
  readonly name: string;
  private readonly settings: ReturnType<typeof parseConnectionString>;
  private idle: { client: pg.Client; timer: NodeJS.Timeout } | null = null;

  constructor(
    url: string,
    readonly database: string,
  ) {
    const given = parseConnectionString(url);
    const connectTimeoutMs = Math.min(given.connectTimeoutMs, ANSWER_MS_MAX);
    this.settings = { ...given, database: "pgbouncer", sessionKind: "any", connectTimeoutMs };
    [this.host] = given.hosts as [Host];
    this.name = describeHost(this.host);
  }

  /** Null if it has no such database. */
  async read(): Promise<PooledDatabase | null> {
    const row = (await this.run("SHOW DATABASES")).find(({ name }) => name === this.database);
    if (!row) return null;
    const host = row.host ? String(row.host) : null;
    return { host, port: Number(row.port), database: String(row.database), isPaused: Number(row.paused) === 1 };
  }

  /** A user of `stats_users` may look, and no more. */
  async isAdmin(): Promise<boolean> {
    const admins = (await this.run("SHOW CONFIG")).find(({ key }) => key === "admin_users")?.value;
    const { user } = this.settings;
    const isOwnUser = user === "pgbouncer" && this.host.address.startsWith("/");
    return (
      isOwnUser ||
      String(admins)
        .split(",")
        .some((name) => name.trim() === user)
    );
  }

  /** Clients of session pools, for which PAUSE waits until they leave. */
  async countSessionClients(): Promise<number> {
    return (await this.run("SHOW POOLS"))
      .filter(({ database, pool_mode }) => database === this.database && pool_mode === "session")
      .reduce((sum, { sv_active }) => sum + Number(sv_active), 0);
  }

  /** Waits for open transactions. The database stays paused if `signal` ends the wait. */
  async pause(signal: AbortSignal): Promise<void> {
    await this.run(`PAUSE ${quoteIdentifier(this.database)}`, signal);
  }

  async reload(): Promise<void> {
    await this.run("RELOAD");
  }

  async resume(): Promise<void> {
    await this.run(`RESUME ${quoteIdentifier(this.database)}`);
  }

  private async run(command: string, given?: AbortSignal): Promise<Row[]> {
    const client = this.takeIdle() ?? (await this.connect());
    const signal = given ?? AbortSignal.timeout(ANSWER_MS_MAX);
    const cut = (): void => void client.connection.stream.destroy();
    signal.addEventListener("abort", cut);
    try {
      signal.throwIfAborted();
      const { rows } = await client.query<Row>(command);
      this.keep(client);
      return rows;
    } catch (error) {
      cut();
      throw signal.aborted && !given ? new Error(`no answer within ${ANSWER_MS_MAX / 1000} s`) : error;
    } finally {
      signal.removeEventListener("abort", cut);
    }
  }

  private connect(): Promise<pg.Client> {
    return dial(this.settings, { applicationName: "tidemark" }).catch((error: unknown) => {
      const isLoginRefusal = error instanceof ProblemError && error.problem.code === "pooler";
      throw isLoginRefusal ? new Error(messageOf(error).replace(/^.*? It answered: /s, "")) : error;
    });
  }

  private takeIdle(): pg.Client | null {
    const { idle } = this;
    this.idle = null;
    clearTimeout(idle?.timer);
    return idle && !idle.client.connection.stream.destroyed ? idle.client : null;
  }

  private keep(client: pg.Client): void {
    void this.takeIdle()?.end();
    this.idle = { client, timer: setTimeout(() => void this.takeIdle()?.end(), IDLE_MS_MAX).unref() };
  }
}
