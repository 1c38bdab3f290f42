import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { tableDifferences } from "../test/support/compare";
import { startPostgres, type TestPostgres } from "../test/support/postgres";
import { startProduct, type Product } from "../test/support/product";
import { readTreeCpuSeconds } from "./usage";

const SETTINGS = {
  shared_buffers: "1GB",
  max_wal_size: "16GB",
  checkpoint_timeout: "1h",
  // Otherwise a subscription that was just disabled waits up to five seconds before it starts again.
  wal_retrieve_retry_interval: "50ms",
};
const POLL_MS = 10;
const WAIT_MS_MAX = 3_600_000;

/** Restarts the servers with pglogical loaded, if they have it. */
async function loadPglogical(servers: readonly TestPostgres[]): Promise<boolean> {
  for (const server of servers) {
    const [found] = await server.query<{ directory: string }>(
      "postgres",
      "SELECT setting AS directory FROM pg_config WHERE name = 'PKGLIBDIR'",
    );
    if (!found || !existsSync(path.join(found.directory, "pglogical.so"))) return false;
    await server.query("postgres", "ALTER SYSTEM SET shared_preload_libraries = pglogical");
    await server.query("postgres", "ALTER SYSTEM SET max_worker_processes = 32");
    await server.restart();
  }
  return true;
}

/** The servers and the Tidemark that every measurement shares. */
export class Stage {
  private databases = 0;

  private constructor(
    readonly upstream: TestPostgres,
    readonly destination: TestPostgres,
    readonly product: Product,
    readonly hasPglogical: boolean,
    /** Scales every workload; 1 is the full size. */
    private readonly size: number,
    /** Copies and backlogs are timed without a peer. */
    readonly isAlone: boolean,
  ) {}

  static async using(
    { size, major, alone = false }: { size: number; major: number; alone?: boolean },
    work: (stage: Stage) => Promise<void>,
  ): Promise<void> {
    const started: { destroy(): Promise<void> }[] = [];
    const keep = <Thing extends (typeof started)[number]>(thing: Thing): Thing => (started.unshift(thing), thing);
    const stop = async (): Promise<void> => {
      for (const thing of started.splice(0)) await thing.destroy();
    };
    for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void stop().then(() => process.exit(1)));
    try {
      const upstream = keep(await startPostgres({ major, fsync: true, settings: SETTINGS }));
      const destination = keep(
        await startPostgres({ major, fsync: true, settings: { ...SETTINGS, wal_level: "replica" } }),
      );
      const hasPglogical = await loadPglogical([upstream, destination]);
      await work(new Stage(upstream, destination, keep(await startProduct()), hasPglogical, size, alone));
    } finally {
      await stop();
    }
  }

  scaled(count: number): number {
    return Math.max(1, Math.round(count * this.size));
  }

  async newDatabase(server: TestPostgres): Promise<string> {
    const name = `bench_${++this.databases}`;
    await server.createDatabase(name);
    return name;
  }

  async dropDatabase(server: TestPostgres, name: string): Promise<void> {
    // DROP DATABASE waits for every process to take a signal, which pglogical 2.4.2's supervisor never does.
    if (!this.hasPglogical) await server.query("postgres", `DROP DATABASE ${name} WITH (FORCE)`);
  }

  /** So that no measurement pays for the writes of the one before. */
  async settle(): Promise<void> {
    await Promise.all([this.upstream, this.destination].map((server) => server.query("postgres", "CHECKPOINT")));
  }

  /** Each one's total so far. */
  async cpuSeconds(): Promise<Record<"upstream" | "destination" | "product", number>> {
    const of = async ({ directory }: TestPostgres): Promise<number> =>
      readTreeCpuSeconds(parseInt(await readFile(path.join(directory, "postmaster.pid"), "utf8")));
    const [upstream, destination] = [await of(this.upstream), await of(this.destination)];
    return { upstream, destination, product: await readTreeCpuSeconds(this.product.pid) };
  }

  async requireEqual(database: string, copy: string): Promise<void> {
    const differences = await tableDifferences(this.upstream.url(database), this.destination.url(copy));
    if (differences.length > 0) throw new Error(`The copy differs from the upstream: ${differences.join("; ")}`);
  }
}

export async function withClient<Result>(url: string, work: (client: pg.Client) => Promise<Result>): Promise<Result> {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  try {
    return await work(client);
  } finally {
    await client.end();
  }
}

/** Waits until a query gives a row. */
export async function untilRow(client: pg.Client, sql: string, pollMs = POLL_MS): Promise<void> {
  const deadlineMs = performance.now() + WAIT_MS_MAX;
  while ((await client.query(sql)).rowCount === 0) {
    if (performance.now() > deadlineMs) throw new Error(`No row ever came from: ${sql}`);
    await sleep(pollMs);
  }
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const startedAtMs = performance.now();
  await work();
  return (performance.now() - startedAtMs) / 1000;
}
