import { readdirSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { createPair, newSecretKey } from "../control-plane/control-fixtures";
import { CLI, startCommand } from "../support/command";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { descendantsOf } from "../support/processes";
import { startProduct, type Product, type ProductOptions } from "../support/product";
import { until } from "../support/until";

let server: TestPostgres;
let options: ProductOptions;
let first: Product;
let second: Product;
let pair: Awaited<ReturnType<typeof createPair>>;
let rows = 0;

beforeAll(async () => {
  server = await startPostgres();
  await server.query("postgres", "CREATE ROLE keeper LOGIN");
  await server.createDatabase("store", "OWNER keeper");
  options = {
    args: ["--store-url", server.url("store", "keeper")],
    env: { TIDEMARK_SECRET_KEY: newSecretKey(), TIDEMARK_TOKEN: newSecretKey() },
  };
  first = await startProduct(options);
  await until("the first is the supervisor", async () => (await workersOf(first)).length);
  second = await startProduct(options);
  pair = await createPair(server, "CREATE TABLE notes (id int PRIMARY KEY)");
});

afterAll(async () => {
  await Promise.all([first.destroy(), second.destroy()]);
  await server.destroy();
});

const workersOf = async ({ pid }: Product) =>
  (await descendantsOf(pid)).filter(({ command }) => /^tidemark (worker|idle)/.test(command));

async function expectRunBy(product: Product) {
  await until("its worker reports", async () => {
    const { status, worker } = await product.api("GET", `/sources/${pair.name}`);
    return status === "running" && (await workersOf(product)).some(({ pid }) => pid === worker.pid);
  });
  await server.query(pair.upstream, "INSERT INTO notes VALUES ($1)", [++rows]);
  await product.api("POST", `/sources/${pair.name}/wait`, { timeout_seconds: 60 });
  expect(await server.query(pair.destination, "TABLE notes")).toHaveLength(rows);
}

test("either takes requests, and one runs the workers", async () => {
  await second.api("POST", "/sources", pair.definition);
  await expectRunBy(first);
  expect(await workersOf(second)).toEqual([]);
  expect(readdirSync(first.dataDir)).toEqual(["lock"]);
});

test("one with another secret key is refused", async () => {
  await expect(startProduct({ ...options, env: {} })).rejects.toThrow("uses this store with another secret key");
});

test("a supervisor that is frozen is replaced, and keeps no worker when it thaws", async () => {
  process.kill(first.pid, "SIGSTOP");
  try {
    await expectRunBy(second);
  } finally {
    process.kill(first.pid, "SIGCONT");
  }
  await until("it stands by", async () => (await workersOf(first)).length === 0);
  await expectRunBy(second);
});

test("a supervisor that is killed is replaced", async () => {
  await second.stop("SIGKILL");
  await expectRunBy(first);
});

test("under --launcher external, a worker that was started by hand takes over", async () => {
  await first.destroy();
  first = await startProduct({ ...options, args: [...options.args!, "--launcher", "external"] });
  const worker = startCommand(process.execPath, [CLI, "worker", "--source", pair.name, ...options.args!], options.env);
  onTestFinished(async () => {
    await worker.stop();
  });
  await until("it reports", async () => (await first.api("GET", `/sources/${pair.name}`)).worker.pid === worker.pid);
  await first.api("POST", `/sources/${pair.name}/wait`, { timeout_seconds: 60 });
  expect(await workersOf(first)).toEqual([]);
});
