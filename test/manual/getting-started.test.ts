/** Runs each block of the guide as it stands, but for the servers' addresses and the token. */
import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../lib/cluster/free-port";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { ClientCommand } from "../support/client-command";
import { startCommand } from "../support/command";
import { startPostgres, type PostgresOptions } from "../support/postgres";
import { until } from "../support/until";

const GUIDE = readFileSync(path.join(import.meta.dirname, "../../docs/guides/getting-started.md"), "utf8");
const SHOP = `CREATE TABLE orders (id serial PRIMARY KEY, total numeric);
  INSERT INTO orders (total) SELECT generate_series(1, 100);`;

const blocks = (language: string) =>
  Array.from(GUIDE.matchAll(new RegExp("```" + language + "\n([^`]*)```", "g")), ([, block]) => block!);

async function startServer(options?: PostgresOptions) {
  const server = await startPostgres(options);
  onTestFinished(() => server.destroy());
  return server;
}

test("the guide leads to a verified copy, and its last step leaves nothing upstream", async () => {
  const [onUpstream, ...onDestination] = blocks("sql");
  const [serve, ...inSecondTerminal] = blocks("sh");

  const db1 = await startServer({ settings: { wal_level: "replica" } });
  const db2 = await startServer();
  await db1.psql("postgres", "CREATE ROLE shop_owner LOGIN; CREATE DATABASE shop OWNER shop_owner;");
  await db1.psql("shop", SHOP, "shop_owner");
  await db1.psql("shop", onUpstream!);
  await db1.restart();
  await db2.psql("postgres", onDestination.join(""));

  const directory = await makeScratchDirectory("tidemark-guide-");
  onTestFinished(() => removeDirectory(directory));
  const port = await freePort();
  const cli = await ClientCommand.install(directory, { TIDEMARK_URL: `http://127.0.0.1:${port}` });
  const tidemark = startCommand("sh", ["-c", `exec ${serve}`], {
    PATH: directory + path.delimiter + process.env.PATH,
    TIDEMARK_PORT: String(port),
    TIDEMARK_DATA_DIR: path.join(directory, "data"),
    TIDEMARK_POSTGRES_BIN: path.dirname(db2.binary("postgres")),
  });
  onTestFinished(async () => {
    await tidemark.stop();
  });
  const token = await until("the sign-in link is printed", () => /token=(\S+)\s/.exec(tidemark.log())?.[1], 120);

  const script = inSecondTerminal
    .join("")
    .replace("TOKEN=...", `TOKEN=${token}`)
    .replace("@db1/", `@127.0.0.1:${db1.port}/`)
    .replace("@db2/", `@127.0.0.1:${db2.port}/`);
  const { code, stdout, stderr } = await cli.start("sh", ["-ec", script], {}, "").ended;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toMatch(/public\.orders +equal +100 +100/);
  expect(await db2.psql("shop", "SELECT count(*) FROM orders")).toMatch(/^100\b/);
  expect(await db1.query("shop", "SELECT slot_name FROM pg_replication_slots")).toEqual([]);
  expect(await db1.query("shop", "SELECT pubname FROM pg_publication")).toEqual([]);
});
