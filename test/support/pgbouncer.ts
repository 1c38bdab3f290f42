import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import pg from "pg";
import { freePort } from "../../lib/cluster/free-port";
import { asServerUser, giveToServerUser } from "../../lib/cluster/programs";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { ensureProgram } from "../../scripts/debian.mjs";
import { until } from "./until";

export interface PoolTarget {
  port: number;
  database: string;
}

export const CONSOLE_PASSWORD = "console-secret";

/** A real PgBouncer that pools one database, `shop`, by transaction. */
export class TestPgBouncer {
  private process?: ChildProcess;

  private constructor(
    readonly port: number,
    private readonly directory: string,
    private readonly user: string,
  ) {}

  static async start(target: PoolTarget, user: string): Promise<TestPgBouncer> {
    const pooler = new TestPgBouncer(await freePort(), await makeScratchDirectory("tidemark-pgbouncer-"), user);
    await pooler.write(
      "users.txt",
      ["admin", "watcher", user].map((name) => `"${name}" "${CONSOLE_PASSWORD}"`),
    );
    await pooler.edit(target);
    const program = await ensureProgram("pgbouncer", "pgbouncer");
    pooler.process = spawn(program, [path.join(pooler.directory, "pgbouncer.ini")], {
      ...asServerUser(),
      stdio: "ignore",
    });
    await until("PgBouncer answers", () => pooler.state());
    return pooler;
  }

  url(database = "shop", user = this.user): string {
    return `postgres://${user}:${CONSOLE_PASSWORD}@127.0.0.1:${this.port}/${database}`;
  }

  get consoleUrl(): string {
    return this.url("pgbouncer", "admin");
  }

  /** Changes its file, and does not reload it. */
  edit({ port, database }: PoolTarget): Promise<void> {
    return this.write("pgbouncer.ini", [
      ...["[databases]", `shop = host=localhost port=${port} dbname=${database}`],
      ...["[pgbouncer]", "listen_addr = 127.0.0.1", `listen_port = ${this.port}`, "unix_socket_dir ="],
      ...["pool_mode = transaction", "admin_users = admin", "stats_users = watcher", "auth_type = scram-sha-256"],
      `auth_file = ${path.join(this.directory, "users.txt")}`,
    ]);
  }

  async command(text: string): Promise<any[]> {
    const client = new pg.Client(this.consoleUrl);
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  async state(): Promise<PoolTarget & { isPaused: boolean }> {
    const { port, database, paused } = (await this.command("SHOW DATABASES")).find(({ name }) => name === "shop");
    return { port, database, isPaused: paused === 1 };
  }

  async destroy(): Promise<void> {
    if (this.process?.kill("SIGKILL")) await once(this.process, "close");
    await removeDirectory(this.directory);
  }

  private async write(name: string, lines: string[]): Promise<void> {
    const file = path.join(this.directory, name);
    await writeFile(file, `${lines.join("\n")}\n`);
    await giveToServerUser(file);
  }
}
