import { readFileSync } from "node:fs";
import { get } from "node:http";
import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { descendantsOf, survivorsOf } from "../support/processes";
import { startProduct, type Product } from "../support/product";
import { until } from "../support/until";

const PASSWORD = "a-password-of-the-source";
const STORE_WATCHER = /^\/bin\/sh -c read/;

let server: TestPostgres;
let product: Product;
let lastId = 0;

beforeAll(async () => {
  server = await startPostgres();
  const upstream = new URL(await server.createDatabase("up"));
  upstream.password = PASSWORD;
  await server.query("up", "CREATE TABLE notes (id int PRIMARY KEY)");
  // Either would break every connection that heeded it.
  const env = { PGSSLMODE: "require", PGOPTIONS: "-c default_transaction_read_only=on" };
  product = await startProduct({ env, args: ["--allow-host", "tidemark.example"] });
  const destination_url = await server.createDatabase("down");
  await product.api("POST", "/sources", { name: "notes", upstream_url: upstream.href, destination_url });
  await expectReplication();
});

afterAll(async () => {
  await product.destroy();
  await server.destroy();
});

async function expectReplication() {
  await server.query("up", "INSERT INTO notes VALUES ($1)", [++lastId]);
  await until("a new row arrives", async () => (await server.query("down", "SELECT FROM notes")).length === lastId);
}

async function child(command: RegExp) {
  const found = (await descendantsOf(product.pid)).find((each) => command.test(each.command));
  if (!found) throw new Error(`no child matches ${command}`);
  return found.pid;
}

const workerPid = () => child(/^tidemark worker notes/);
const webPid = () => child(/^tidemark web/);
const storePid = () => child(/postgres -D/);
const worker = async () => (await product.api("GET", "/sources/notes")).worker;
const healthy = async () => (await product.call("GET", "/api/health", undefined, null)).status === 200;

test.each(["SIGTERM", "SIGINT"] as const)("%s leaves no process, and the next start goes on", async (signal) => {
  await Promise.all([workerPid(), webPid(), storePid()]);
  const processes = await descendantsOf(product.pid);
  expect(await product.stop(signal)).toBe(0);
  // The shell that watches the store is told to end, and nobody waits for it.
  expect(await survivorsOf(processes.filter(({ command }) => !STORE_WATCHER.test(command)))).toEqual([]);
  await until("the store's watcher ends", async () => (await survivorsOf(processes)).length === 0);

  await product.start();
  await expectReplication();
  expect((await worker()).restarts).toBe(0);
});

test("after kill -9 of the parent everything ends by itself, and the next start goes on", async () => {
  const processes = await descendantsOf(product.pid);
  await product.stop("SIGKILL");
  await until("every child ends", async () => (await survivorsOf(processes)).length === 0);

  await product.start();
  await expectReplication();
});

test("a store that outlived its parent is stopped by the next start", async () => {
  const leftover = await storePid();
  process.kill(await child(STORE_WATCHER), "SIGKILL");
  await product.stop("SIGKILL");
  const stillRuns = async () => (await survivorsOf([{ pid: leftover, parent: 1, command: "" }])).length === 1;
  expect(await stillRuns()).toBe(true);

  await product.start();
  expect(await stillRuns()).toBe(false);
  await expectReplication();
});

test("a web server that dies is started again, and the worker does not notice", async () => {
  const [before, web] = [await workerPid(), await webPid()];
  process.kill(web, "SIGKILL");
  await until("a new web server answers", async () => (await webPid()) !== web && healthy());
  expect(await workerPid()).toBe(before);
});

test("a worker goes on while the store is frozen, and a store that dies is started again", async () => {
  const [before, store] = [await workerPid(), await storePid()];
  // A frozen postmaster neither starts nor reaps a backend, so every id listed stays valid until it is killed.
  process.kill(store, "SIGSTOP");
  const backends = (await descendantsOf(store)).map(({ pid }) => pid);
  for (const pid of backends) process.kill(pid, "SIGSTOP");
  try {
    await expectReplication();
  } finally {
    for (const pid of [...backends, store]) process.kill(pid, "SIGKILL");
  }
  await until("a new store answers", async () => (await storePid()) !== store && healthy());
  await expectReplication();
  expect(await workerPid()).toBe(before);
});

test("a worker that dies is started again and counted", async () => {
  const [{ restarts }, before] = [await worker(), await workerPid()];
  process.kill(before, "SIGKILL");
  await expectReplication();
  await until("the new worker is ready", async () => {
    const now = await worker();
    return now.status === "ready" && now.pid !== before;
  });
  expect(await worker()).toMatchObject({ restarts: restarts + 1, pid: await workerPid() });
});

test("pausing ends even a frozen worker, which is no crash", async () => {
  const [{ restarts }, frozen] = [await worker(), await workerPid()];
  process.kill(frozen, "SIGSTOP");
  await product.api("POST", "/sources/notes/pause");
  await until("the worker is stopped", async () => (await worker()).status === "stopped");
  await expect(workerPid()).rejects.toThrow("no child");

  await product.api("POST", "/sources/notes/resume");
  await expectReplication();
  expect((await worker()).restarts).toBe(restarts);
});

test("a second Tidemark on the same data directory is refused, and harms nothing", async () => {
  const store = await storePid();
  await expect(startProduct({ dataDir: product.dataDir })).rejects.toThrow(/code 1:.*Another Tidemark is running/s);
  expect(await storePid()).toBe(store);
  expect(await healthy()).toBe(true);
});

test("a port in use is named", async () => {
  await expect(startProduct({ args: ["--port", String(product.port)] })).rejects.toThrow(
    `Port ${product.port} on 127.0.0.1 is already in use`,
  );
});

test.each([
  ["localhost", 200],
  ["tidemark.example", 200],
  ["other.example", 421],
])("under the host name %s the answer is %i", async (host, status) => {
  const answered = await new Promise((resolve, reject) => {
    get(`${product.url}/api/health`, { headers: { host } }, (response) => {
      resolve(response.resume().statusCode);
    }).on("error", reject);
  });
  expect(answered).toBe(status);
});

test("the workers' logs arrive, and no secret is in a log or the process list", async () => {
  expect(product.log()).toContain('"name":"worker"');
  const visible = product.log() + JSON.stringify(await descendantsOf(product.pid));
  const inFiles = ["secret-key", "store-password"].map((name) =>
    readFileSync(path.join(product.dataDir, name), "utf8"),
  );
  for (const secret of [PASSWORD, product.token, ...inFiles]) expect(visible).not.toContain(secret.trim());
});
