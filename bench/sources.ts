import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { SourceView } from "../lib/domain/views/view";
import { startPostgres, type TestPostgres } from "../test/support/postgres";
import { descendantsOf } from "../test/support/processes";
import { startProduct, type Product } from "../test/support/product";
import { Figures } from "./figures";
import type { Stage } from "./stage";

const SOURCES = 20;
const TABLES = 5;
const WINDOW_SECONDS = 30;
const WRITE_INTERVAL_MS = 500;
/** Since the last write. Spare connections close in the first minute, but a worker's CPU goes on falling after that. */
const IDLE_MINUTES = [1, 10];
const TICKS_PER_SECOND = 100;

interface Measured {
  store: TestPostgres;
  product: Product;
  workers: number[];
}

interface Totals {
  seconds: number;
  workerCpuSeconds: number;
  storeCpuSeconds: number;
  /** The supervisor, the alerts, the web server and the idle worker. */
  otherCpuSeconds: number;
  transactions: number;
  walBytes: number;
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** With that of their children that have ended. A backend may itself have ended since it was listed. */
async function cpuSecondsOf(pids: number[]): Promise<number> {
  const stats = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/stat`, "utf8").catch(() => "")));
  const ticks = stats.flatMap((stat) =>
    stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .slice(11, 15),
  );
  return sum(ticks.map(Number)) / TICKS_PER_SECOND;
}

async function familyOf(ancestor: number): Promise<number[]> {
  return [ancestor, ...(await descendantsOf(ancestor)).map(({ pid }) => pid)];
}

/** `Pss` counts a page that processes share, such as Node's own code, once among them. */
async function megabytesOf(pid: number, field: "Rss" | "Pss"): Promise<number> {
  const rollup = await readFile(`/proc/${pid}/smaps_rollup`, "utf8");
  return (Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(rollup)?.[1]) * 1024) / 1e6;
}

async function readTotals({ store, product, workers }: Measured): Promise<Totals> {
  const postmaster = parseInt(await store.psql("postgres", "SELECT pg_read_file('postmaster.pid')"));
  const [counts] = await store.query<Pick<Totals, "transactions" | "walBytes">>(
    "postgres",
    `SELECT xact_commit::float8 AS transactions, (pg_current_wal_insert_lsn() - '0/0')::float8 AS "walBytes"
     FROM pg_stat_database WHERE datname = 'store'`,
  );
  if (!counts) throw new Error("The store's database has no statistics");
  return {
    ...counts,
    seconds: performance.now() / 1000,
    workerCpuSeconds: await cpuSecondsOf(workers),
    storeCpuSeconds: await cpuSecondsOf(await familyOf(postmaster)),
    otherCpuSeconds: await cpuSecondsOf((await familyOf(product.pid)).filter((pid) => !workers.includes(pid))),
  };
}

async function writeUntil(url: string, stop: AbortSignal): Promise<void> {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  try {
    for (let writes = 0; !stop.aborted; writes++)
      await Promise.all([client.query(`INSERT INTO t${writes % TABLES} DEFAULT VALUES`), sleep(WRITE_INTERVAL_MS)]);
  } finally {
    await client.end();
  }
}

async function measureWindow(figures: Figures, state: string, measured: Measured, seconds: number): Promise<void> {
  const { store, workers } = measured;
  const before = await readTotals(measured);
  await sleep(seconds * 1000);
  const after = await readTotals(measured);
  const add = (label: string, value: number, unit: string): void => {
    figures.add(`${state}: ${label}`, value, unit);
  };
  const rate = (field: keyof Totals): number => (after[field] - before[field]) / (after.seconds - before.seconds);
  const share = (field: keyof Totals): number => (100 * rate(field)) / workers.length;
  add("a source's CPU", share("workerCpuSeconds") + share("storeCpuSeconds") + share("otherCpuSeconds"), "% of a core");
  add("of that, in its worker", share("workerCpuSeconds"), "% of a core");
  add("in the store", share("storeCpuSeconds"), "% of a core");
  add("in the other processes", share("otherCpuSeconds"), "% of a core");
  for (const pid of workers) add("a worker's resident memory", await megabytesOf(pid, "Rss"), "MB");
  for (const pid of workers) add("a worker's share of memory", await megabytesOf(pid, "Pss"), "MB");
  add("the store's transactions", rate("transactions"), "a second");
  add("the store's WAL", rate("walBytes") / 1000, "kB a second");
  const connections = await store.query("postgres", "SELECT FROM pg_stat_activity WHERE datname = 'store'");
  add("the store's connections", connections.length, "");
}

async function measureOn(stage: Stage, runs: number, store: TestPostgres, product: Product): Promise<Figures> {
  const count = stage.scaled(SOURCES);
  const figures = new Figures(
    `${count} sources of ${TABLES} tables, each with ${1000 / WRITE_INTERVAL_MS} writes a second, and then idle`,
  );
  const tables = Array.from({ length: TABLES }, (_, each) => `CREATE TABLE t${each} (id serial PRIMARY KEY)`).join(";");
  const pairs: { name: string; copy: string }[] = [];
  while (pairs.length < count) {
    const [name, copy] = [await stage.newDatabase(stage.upstream), await stage.newDatabase(stage.destination)];
    await stage.upstream.query(name, tables);
    const urls = { upstream_url: stage.upstream.url(name), destination_url: stage.destination.url(copy) };
    await product.api("POST", "/sources", { name, ...urls });
    pairs.push({ name, copy });
  }
  const waitForAll = (): Promise<unknown> =>
    Promise.all(pairs.map(({ name }) => product.api("POST", `/sources/${name}/wait`, { timeout_seconds: 280 })));
  await waitForAll();
  const views = await Promise.all(
    pairs.map(({ name }) => product.api("GET", `/sources/${name}`) as Promise<SourceView>),
  );
  const workers = views.flatMap(({ worker }) => worker.pid ?? []);
  const measure = async (state: string): Promise<void> => {
    for (let run = 0; run < runs; run++)
      await measureWindow(figures, state, { store, product, workers }, stage.scaled(WINDOW_SECONDS));
  };

  const stop = new AbortController();
  const writing = Promise.all(pairs.map(({ name }) => writeUntil(stage.upstream.url(name), stop.signal)));
  try {
    await measure("writing");
  } finally {
    stop.abort();
    await writing;
  }
  await waitForAll();
  const idleSinceMs = performance.now();
  for (const minutes of IDLE_MINUTES) {
    await sleep(Math.max(0, idleSinceMs + stage.scaled(minutes * 60) * 1000 - performance.now()));
    await measure(`idle ${minutes} min`);
  }
  for (const { name, copy } of pairs) {
    await stage.requireEqual(name, copy);
    await product.api("DELETE", `/sources/${name}`);
  }
  return figures;
}

/** What many small sources cost, on a store of their own whose load can be read apart. */
export async function measureSources(stage: Stage, runs: number): Promise<Figures> {
  const store = await startPostgres({ fsync: true, settings: { wal_level: "replica" } });
  try {
    const product = await startProduct({ args: ["--store-url", await store.createDatabase("store")] });
    return await measureOn(stage, runs, store, product).finally(() => product.destroy());
  } finally {
    await store.destroy();
  }
}
