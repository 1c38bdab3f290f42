import { spawn } from "node:child_process";
import { once } from "node:events";
import { withoutPostgresVariables } from "../../lib/cluster/programs";
import type { TestPostgres } from "./postgres";
import { runProgram } from "./run-program";
import { until } from "./until";

export interface TrafficOptions {
  /** Transactions a second over all clients. As many as possible, unless given. */
  rate?: number;
  clients?: number;
  user?: string;
  /** In place of the server's own address, such as a pooler's. */
  url?: string;
  /** More arguments for pgbench, such as `--file`. */
  args?: string[];
}

export interface Traffic {
  /** Resolves once the server has no session of this run left. Rejects if pgbench had failed by itself. */
  stop(): Promise<void>;
}

/** Traffic that nobody stops ends by itself. */
const TRAFFIC_SECONDS_MAX = 1800;

/** Makes pgbench's tables, with 100,000 accounts for each unit of scale. */
export async function initializePgbench(
  server: TestPostgres,
  database: string,
  { scale = 1, user, args = [] }: { scale?: number; user?: string; args?: string[] } = {},
): Promise<void> {
  const flags = ["--initialize", "--quiet", `--scale=${scale}`, ...args];
  await runProgram(server.binary("pgbench"), [...flags, server.url(database, user)]);
}

export function startTraffic(server: TestPostgres, database: string, options: TrafficOptions = {}): Traffic {
  const { rate, clients = 2, user, url = server.url(database, user), args = [] } = options;
  const name = `pgbench-${crypto.randomUUID()}`;
  // Without --no-vacuum pgbench truncates its history, and the balances no longer add up to it.
  const flags = ["--no-vacuum", `--client=${clients}`, `--time=${TRAFFIC_SECONDS_MAX}`, ...args];
  if (rate !== undefined) flags.push(`--rate=${rate}`);
  const pgbench = spawn(server.binary("pgbench"), [...flags, url], {
    env: { ...withoutPostgresVariables(process.env), PGAPPNAME: name },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let complaints = "";
  pgbench.stderr.setEncoding("utf8").on("data", (text: string) => (complaints += text));
  const closed = once(pgbench, "close");

  return {
    async stop() {
      pgbench.kill();
      await closed;
      if (pgbench.exitCode || complaints.includes("error:")) throw new Error(`pgbench failed: ${complaints}`);
      // A COMMIT that was already sent still takes effect after its client has gone.
      // A pooler's sessions outlast their clients.
      const sessions = `SELECT FROM pg_stat_activity WHERE application_name = $1 ${options.url ? "AND state <> 'idle'" : ""}`;
      await until(
        "pgbench's sessions end",
        async () => (await server.query("postgres", sessions, [name])).length === 0,
      );
    },
  };
}
