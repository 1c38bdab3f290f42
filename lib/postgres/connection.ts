import { Socket } from "node:net";
import type pg from "pg";
import { dial, type DialOptions } from "./dial";
import { refusePooler } from "./pooler";
import { quoteLiteral } from "./quote";
import { watchForSilence } from "./silence";

export type Settings = Readonly<Record<string, string>>;

export interface ConnectionOptions extends DialOptions {
  /** Added to the pinned settings, or in place of some. */
  settings?: Settings;
  /** Cuts the connection, and with it whatever it is doing. */
  signal?: AbortSignal;
}

/** A role's or database's own settings must not change how values print, which rows show, or how long we may work. */
export const PINNED_SETTINGS = {
  client_encoding: "UTF8",
  search_path: "pg_catalog",
  DateStyle: "ISO, YMD",
  IntervalStyle: "postgres",
  TimeZone: "UTC",
  extra_float_digits: "3",
  bytea_output: "hex",
  lc_monetary: "C",
  xmloption: "content",
  array_nulls: "on",
  standard_conforming_strings: "on",
  quote_all_identifiers: "off",
  row_security: "off",
  check_function_bodies: "off",
  client_min_messages: "warning",
  default_transaction_isolation: "read committed",
  jit: "off",
  // Longer than the default deadlock_timeout, after which autovacuum gives way.
  lock_timeout: "2s",
  statement_timeout: "0",
  transaction_timeout: "0",
  idle_session_timeout: "0",
  idle_in_transaction_session_timeout: "0",
} satisfies Settings;

const PREPARED_CHARS_MIN = 500;
const PREPARED_MAX = 64;
const GOODBYE_TIMEOUT_MS = 1000;

/** One session with pinned settings. */
export class Connection {
  /** `server_version_num`, such as 180006. */
  versionNumber = 0;
  /** Its backend's. Until the server has been asked, the one that was announced, which a proxy may have made up. */
  pid: number;
  /** Its transactions were read-only by default when it began. */
  isReadOnly = false;
  /** Of a command that runs past the driver. While it is `feeding` a COPY, the server is right to wait for us. */
  rawCommand: "running" | "feeding" | null = null;
  private readonly ended = new AbortController();
  private readonly prepared = new Map<string, string>();
  private shielded = false;

  private constructor(readonly client: pg.Client) {
    this.pid = (client as pg.Client & { processID: number }).processID;
    client.on("error", (error) => {
      this.ended.abort(error);
    });
    client.on("end", () => {
      this.ended.abort(new Error("Connection terminated"));
    });
  }

  static async open(url: string, options: ConnectionOptions): Promise<Connection> {
    const { signal } = options;
    signal?.throwIfAborted();
    const connection = new Connection(await dial(url, options));
    try {
      signal?.throwIfAborted();
      signal?.addEventListener("abort", connection.cut, { signal: connection.lost });
      const dialAgain = (): Promise<pg.Client> => dial(url, { applicationName: options.applicationName });
      void watchForSilence({
        socket: connection.socket,
        lost: connection.lost,
        pid: () => connection.pid,
        isAwaitingServer: () => connection.isAwaitingServer,
        dial: dialAgain,
      });
      const announcedPid = connection.pid;
      await connection.identify();
      if (connection.pid !== announcedPid) await refusePooler(url, connection.client, connection.pid, dialAgain);
      await connection.pin({ ...PINNED_SETTINGS, ...options.settings });
      return connection;
    } catch (error) {
      connection.cut();
      throw error;
    }
  }

  /** Opens a connection for the length of `work`. */
  static async using<Result>(
    url: string,
    options: ConnectionOptions,
    work: (connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const connection = await Connection.open(url, options);
    try {
      return await work(connection);
    } finally {
      await connection.close();
    }
  }

  get major(): number {
    return Math.floor(this.versionNumber / 10_000);
  }

  /** Aborts, with the cause, once the connection is gone. */
  get lost(): AbortSignal {
    return this.ended.signal;
  }

  get socket(): Socket {
    const { stream } = this.client.connection;
    if (!(stream instanceof Socket)) throw new TypeError("the driver's stream is no socket");
    return stream;
  }

  private get isAwaitingServer(): boolean {
    if (this.socket.isPaused()) return false;
    if (this.rawCommand === "feeding") return this.socket.writableLength > 0;
    return this.rawCommand !== null || !(this.client as pg.Client & { readyForQuery: boolean }).readyForQuery;
  }

  async rows<Row extends object>(sql: string, values?: readonly unknown[]): Promise<Row[]> {
    const name = values && this.statementName(sql);
    return (await this.client.query<Row>({ name, text: sql, values: values?.slice() })).rows;
  }

  /** For a query that always gives a row. */
  async row<Row extends object>(sql: string, values?: readonly unknown[]): Promise<Row> {
    const [row] = await this.rows<Row>(sql, values);
    if (!row) throw new Error(`no row came from: ${sql}`);
    return row;
  }

  /** Gives the number of rows affected. Without `values`, `sql` may hold several statements. */
  async execute(sql: string, values?: readonly unknown[]): Promise<number> {
    return (await this.client.query(sql, values?.slice())).rowCount ?? 0;
  }

  async transaction<Result>(work: () => Promise<Result>, begin = "BEGIN"): Promise<Result> {
    try {
      await this.execute(begin);
      const result = await work();
      await this.execute("COMMIT");
      return result;
    } catch (error) {
      await this.rollback();
      throw error;
    }
  }

  /** Never fails: a connection that cannot roll back is cut, which has the same effect. */
  async rollback(): Promise<void> {
    await this.execute("ROLLBACK").catch(this.cut);
  }

  readonly cut = (): void => {
    this.socket.destroy();
  };

  /** Cuts the connection, unless that would leave the outcome of a commit unknown. */
  readonly interrupt = (): void => {
    if (!this.shielded) this.cut();
  };

  async uninterrupted<Result>(work: () => Promise<Result>): Promise<Result> {
    this.shielded = true;
    try {
      return await work();
    } finally {
      this.shielded = false;
    }
  }

  async close(): Promise<void> {
    const timer = setTimeout(this.cut, GOODBYE_TIMEOUT_MS);
    await this.client.end();
    clearTimeout(timer);
  }

  /** Catalog queries take longer to plan than to run, and are repeated for each table, so the server keeps the long ones. */
  private statementName(sql: string): string | undefined {
    if (sql.length >= PREPARED_CHARS_MIN && this.prepared.size < PREPARED_MAX && !this.prepared.has(sql))
      this.prepared.set(sql, `query_${this.prepared.size}`);
    return this.prepared.get(sql);
  }

  private async identify(): Promise<void> {
    const server = await this.row<{ pid: number; version: number; isReadOnly: boolean }>(
      `SELECT pg_catalog.pg_backend_pid() AS pid, pg_catalog.current_setting('server_version_num')::int AS version,
         pg_catalog.current_setting('default_transaction_read_only')::bool AS "isReadOnly"`,
    );
    this.isReadOnly = server.isReadOnly;
    this.pid = server.pid;
    this.versionNumber = server.version;
  }

  private async pin(settings: Settings): Promise<void> {
    const pairs = Object.entries(settings).map(([name, value]) => `(${quoteLiteral(name)}, ${quoteLiteral(value)})`);
    // Settings that this version lacks are passed over.
    await this.execute(
      `SELECT pg_catalog.set_config(name, value, false) FROM (VALUES ${pairs.join(", ")}) pinned (name, value)
       WHERE pg_catalog.current_setting(name, true) IS NOT NULL`,
    );
    // Makes the backend notice a cut in the middle of a long statement. Servers on Windows refuse the setting.
    await this.execute("SET client_connection_check_interval = '500ms'").catch(() => 0);
  }
}
