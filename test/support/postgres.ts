import path from "node:path";
import pg from "pg";
import { findBinaries, type Binaries } from "../../lib/cluster/binaries";
import { Cluster } from "../../lib/cluster/cluster";
import { freePort } from "../../lib/cluster/free-port";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { quoteIdentifier } from "../../lib/postgres/quote";
import { runProgram } from "./run-program";
import { initializeFromTemplate } from "./templates";

export interface PostgresOptions {
  /** 18, or the primary's. */
  major?: number;
  /** In place of the major's usual programs. */
  binaries?: Binaries;
  /** A standby starts from its primary's. ALTER SYSTEM overrides them. */
  settings?: Record<string, string>;
  standbyOf?: TestPostgres;
  /** Off unless asked for: a crash of the server alone loses nothing without it. */
  fsync?: boolean;
}

const DEFAULT_SETTINGS = {
  wal_level: "logical",
  max_connections: "200",
  max_replication_slots: "100",
  max_wal_senders: "100",
  max_prepared_transactions: "20",
  shared_buffers: "64MB",
  timezone: "UTC",
  log_line_prefix: "%m [%p] %q%a %d ",
};

/** A throw-away server that trusts every local connection. Its superuser is `postgres`. */
export class TestPostgres extends Cluster {
  constructor(
    binaries: Binaries,
    private readonly scratch: string,
    port: number,
    readonly settings: Record<string, string>,
  ) {
    super({ binaries, port, directory: path.join(scratch, "data"), logFile: path.join(scratch, "postgres.log") });
  }

  get major(): number {
    return this.binaries.major;
  }

  url(database = "postgres", user = "postgres"): string {
    return `postgres://${encodeURIComponent(user)}@127.0.0.1:${this.port}/${encodeURIComponent(database)}`;
  }

  /** Runs as the superuser, in a session of its own. Of several statements, the last one's rows are given. */
  async query<Row = any>(database: string, sql: string, values?: unknown[]): Promise<Row[]> {
    const client = new pg.Client({ host: "127.0.0.1", port: this.port, user: "postgres", database, ssl: false });
    // The query fails with the same error.
    client.on("error", () => undefined);
    await client.connect();
    try {
      return [await client.query(sql, values)].flat().at(-1)!.rows;
    } finally {
      await client.end();
    }
  }

  /** Runs a psql script up to its first error, and gives its rows unaligned and without headers. */
  psql(database: string, script: string, user = "postgres"): Promise<string> {
    const flags = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1", "--file=-"];
    return runProgram(this.binary("psql"), [...flags, this.url(database, user)], script);
  }

  /** `options` is the rest of CREATE DATABASE, such as `OWNER shop`. Gives the superuser's address of it. */
  async createDatabase(name: string, options = ""): Promise<string> {
    // Its checkpoints cost little without fsync, and it spares megabytes of WAL. Version 14 knows no other way.
    const strategy = this.major >= 15 && this.settings.fsync === "off" ? "STRATEGY FILE_COPY" : "";
    await this.query("postgres", `CREATE DATABASE ${quoteIdentifier(name)} ${options} ${strategy}`);
    return this.url(name);
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  async destroy(): Promise<void> {
    await this.stop("immediate");
    await removeDirectory(this.scratch);
  }
}

const binariesByMajor = new Map<number, Promise<Binaries>>();

function usualBinaries(major: number): Promise<Binaries> {
  const binaries = binariesByMajor.get(major) ?? findBinaries({ major }, console.error);
  binariesByMajor.set(major, binaries);
  return binaries;
}

export async function startPostgres(options: PostgresOptions = {}): Promise<TestPostgres> {
  const { standbyOf, fsync = false, major = standbyOf?.major ?? 18 } = options;
  const durability = { fsync: fsync ? "on" : "off", wal_init_zero: fsync ? "on" : "off" };
  const settings = { ...DEFAULT_SETTINGS, ...standbyOf?.settings, ...durability, ...options.settings };
  const server = new TestPostgres(
    options.binaries ?? (await usualBinaries(major)),
    await makeScratchDirectory("tidemark-test-"),
    await freePort(),
    settings,
  );
  try {
    if (standbyOf) await server.initializeAsStandby({ port: standbyOf.port, user: "postgres" });
    else await initializeFromTemplate(server);
    await server.configure(settings);
    await server.start();
    return server;
  } catch (error) {
    await server.destroy();
    throw error;
  }
}
