import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { freePort } from "../../lib/cluster/free-port";
import { asServerUser, giveToServerUser } from "../../lib/cluster/programs";
import { inspectConnection } from "../../lib/operations/sources/connections/inspect-connection";
import { createSource } from "../../lib/operations/sources/create-source";
import { migrateStore } from "../../lib/store/migrate";
import { openStore, type Store } from "../../lib/store/store";
import { ensureProgram } from "../../scripts/debian.mjs";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { until } from "../support/until";

const MODES = ["session", "transaction", "statement"];

let server: TestPostgres;
let store: Store;
let pgbouncer: ChildProcess;
let port: number;

const pooled = (database: string, password = "secret") =>
  `postgres://postgres:${password}@127.0.0.1:${port}/${database}`;

async function pooledValue(mode: string, sql: string) {
  const client = new pg.Client(pooled(mode));
  await client.connect();
  try {
    return Object.values((await client.query(sql)).rows[0])[0];
  } finally {
    await client.end();
  }
}

beforeAll(async () => {
  const program = await ensureProgram("pgbouncer", "pgbouncer");
  server = await startPostgres();
  await server.createDatabase("direct");
  await server.createDatabase("behind");
  store = openStore({ url: server.url(), secretKey: Buffer.alloc(32).toString("base64") });
  await migrateStore(store, path.join(import.meta.dirname, "../../drizzle"));

  port = await freePort();
  const [settings, users] = ["pgbouncer.ini", "users.txt"].map((name) => path.join(server.directory, name));
  const target = `host=127.0.0.1 port=${server.port} dbname=behind pool_size=1`;
  const lines = [
    ...["[databases]", ...MODES.map((mode) => `${mode} = ${target} pool_mode=${mode}`)],
    ...MODES.map((mode) => `two_${mode} = ${target} pool_size=2 pool_mode=${mode}`),
    ...[
      "[pgbouncer]",
      "listen_addr = 127.0.0.1",
      `listen_port = ${port}`,
      "unix_socket_dir =",
      "server_round_robin = 1",
    ],
    ...["auth_type = scram-sha-256", `auth_file = ${users}`],
  ];
  await writeFile(settings!, `${lines.join("\n")}\n`);
  await writeFile(users!, '"postgres" "secret"\n');
  for (const file of [settings!, users!]) await giveToServerUser(file);
  pgbouncer = spawn(program, [settings!], { ...asServerUser(), stdio: "ignore" });
  await until("pgbouncer answers", () => pooledValue("session", "SELECT true"));
});

afterAll(async () => {
  pgbouncer.kill("SIGKILL");
  await once(pgbouncer, "close");
  await store.close();
  await server.destroy();
});

test.each(MODES.flatMap((mode) => ["upstream", "destination"].map((side) => ({ mode, side }))))(
  "a pooler in $mode mode is refused as the $side, and its other clients notice nothing",
  async ({ mode, side }) => {
    const direct = server.url("direct");
    const definition = { name: "shop", upstream_url: direct, destination_url: direct, [`${side}_url`]: pooled(mode) };
    await expect(createSource(store, definition)).rejects.toMatchObject({
      problem: { code: "pooler", message: expect.stringMatching(`${side}.*${port} is a connection pooler`) },
    });
    expect(await pooledValue(mode, "SHOW search_path")).toBe('"$user", public');
  },
);

// In turn, two backends answer A, B and A as a direct address would.
test.each(["session", "transaction"])("a pooler in %s mode with backends to spare is refused too", async (mode) => {
  const pool = `two_${mode}`;
  const meet = "SELECT pg_advisory_xact_lock_shared(1)";
  const holder = new pg.Client(server.url("behind"));
  await holder.connect();
  await holder.query("SELECT pg_advisory_lock(1)");
  const both = Promise.all([pooledValue(pool, meet), pooledValue(pool, meet)]);
  await until(
    "both backends wait",
    async () => (await holder.query("SELECT FROM pg_locks WHERE NOT granted")).rowCount === 2,
  );
  await holder.end();
  await both;
  await expect(inspectConnection(store, { url: pooled(pool) })).rejects.toMatchObject({ problem: { code: "pooler" } });
  expect(await pooledValue(pool, "SHOW search_path")).toBe('"$user", public');
});

test.each([
  { answer: "authentication failed", url: () => pooled("transaction", "wrong") },
  { answer: "no such database", url: () => pooled("other") },
  { answer: "unsupported startup parameter", url: () => `${pooled("transaction")}?options=-c%20work_mem%3D1MB` },
])("a pooler that turns the login down is named as one: $answer", async ({ answer, url }) => {
  await expect(inspectConnection(store, { url: url() })).rejects.toMatchObject({
    problem: { code: "pooler", message: expect.stringContaining(answer) },
  });
});
