import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findBinaries } from "../../lib/cluster/binaries";
import { freePort } from "../../lib/cluster/free-port";
import { removeDirectory } from "../../lib/cluster/scratch-directory";
import { descendantsOf, survivorsOf } from "../support/processes";
import { startProduct, type ProductOptions } from "../support/product";
import { until } from "../support/until";

async function start(options: ProductOptions) {
  const product = await startProduct(options);
  onTestFinished(() => product.destroy());
  return product;
}

/** Closed to every other user, as `mktemp -d` makes it. */
async function privateDirectory() {
  const directory = await mkdtemp(path.join(tmpdir(), "tidemark-test-"));
  onTestFinished(() => removeDirectory(directory));
  return directory;
}

test("the first start makes private secrets and prints a sign-in link, once", async () => {
  const dataDir = await privateDirectory();
  const product = await start({ dataDir, env: { TIDEMARK_TOKEN: undefined } });
  const token = readFileSync(path.join(dataDir, "token"), "utf8").trim();
  expect(product.log()).toContain(`${product.url}/sign-in#token=${token}\n`);
  for (const name of ["token", "secret-key", "store-password", "store"])
    expect(statSync(path.join(dataDir, name)).mode & 0o077, name).toBe(0);

  await product.stop();
  await product.start();
  expect(product.log().split(token)).toHaveLength(2);
  expect((await product.call("GET", "/api/v1/sources", undefined, token)).status).toBe(200);
  expect((await product.call("GET", "/api/v1/sources", undefined, "wrong")).status).toBe(401);
});

test("a store keeps the PostgreSQL version that made it", async () => {
  const dataDir = await privateDirectory();
  for (const major of [14, 18]) {
    const product = await start({ dataDir, env: { TIDEMARK_POSTGRES_BIN: (await findBinaries({ major })).directory } });
    expect((await product.call("GET", "/api/health")).status).toBe(200);
    await product.stop();
    expect(readFileSync(path.join(dataDir, "store/data/PG_VERSION"), "utf8")).toBe("14\n");
  }
});

test("a store that cannot be reached is named without its password", async () => {
  const args = ["--store-url", `postgres://keeper:hush-hush@127.0.0.1:${await freePort()}/store`];
  const failure = await start({ args }).catch(String);
  expect(failure).toMatch(/The store could not be prepared: .*ECONNREFUSED/);
  expect(failure).not.toContain("hush-hush");
});

test.each<[ProductOptions, string]>([
  [{ args: ["--port", "http"] }, "A port is a number"],
  [{ args: ["--host", "127.0.0.1:4000"] }, "Give the port with --port"],
  [{ args: ["--store-url", "store"] }, "(--store-url or TIDEMARK_STORE_URL) cannot be used"],
  [{ args: ["--launcher", "external"] }, "needs a store that its workers can reach"],
  [{ args: ["--data-dir", import.meta.filename] }, "cannot be used"],
  [{ env: { TIDEMARK_SECRET_KEY: "short" } }, "TIDEMARK_SECRET_KEY is not 32 bytes"],
  [{ env: { TIDEMARK_POSTGRES_BIN: import.meta.dirname } }, "no PostgreSQL server that can be run"],
])("%j is refused", async (options, message) => {
  await expect(start(options)).rejects.toThrow(message);
});

test.runIf(process.getuid?.() === 0)(
  "root is told of a data directory that the store's user cannot reach",
  async () => {
    const dataDir = path.join(await privateDirectory(), "data");
    await expect(start({ dataDir })).rejects.toThrow(`cannot enter ${path.dirname(dataDir)}`);
    expect(existsSync(dataDir)).toBe(false);
  },
);

test("SIGTERM to npm alone stops all that `npm start` started", async () => {
  const port = await freePort();
  const args = ["start", "--", "--port", String(port), "--data-dir", await privateDirectory()];
  const npm = spawn("npm", args, { cwd: path.join(import.meta.dirname, "../.."), stdio: "ignore" });
  const exited = once(npm, "exit");
  onTestFinished(() => void npm.kill());
  await until("it serves", async () => (await fetch(`http://127.0.0.1:${port}/api/health`)).ok, 150);

  const processes = await descendantsOf(npm.pid!);
  expect(processes.map(({ command }) => command)).toContain("tidemark web");
  npm.kill("SIGTERM");
  await exited;
  expect(await survivorsOf(processes)).toEqual([]);
});

test("the demo replicates a busy shop, and leaves nothing behind", async () => {
  const demo = await start({ command: "demo" });
  await demo.api("POST", "/sources/shop/wait", { timeout_seconds: 120 });
  const orders = async () =>
    (await demo.api("GET", "/sources/shop")).exports.find(({ table }: any) => table === "public.orders");
  const { status, updates_committed } = await orders();
  expect(status).toBe("streaming");
  await until("more orders arrive", async () => (await orders()).updates_committed > updates_committed);

  const processes = await descendantsOf(demo.pid);
  // A backend that has just been forked still shows its server's command line.
  const clusters = [...new Set(processes.flatMap(({ command }) => /postgres -D (.*) -p/.exec(command)?.[1] ?? []))];
  expect(clusters.map((each) => path.basename(each)).sort()).toEqual(["data", "destination", "standby", "upstream"]);
  expect(await demo.stop("SIGINT")).toBe(0);
  expect(await survivorsOf(processes)).toEqual([]);
  expect(clusters.filter((each) => existsSync(path.dirname(each)))).toEqual([]);
});
