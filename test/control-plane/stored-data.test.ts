import { readFile, readdir, writeFile } from "node:fs/promises";
import path from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { claimDataDirectory } from "../../lib/cli/data-directory";
import { DATA_VERSION } from "../../lib/cli/data-version";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { OLDEST_VERSION, SCHEMA_VERSION, migrateProgressSchema } from "../../lib/destination/progress/schema";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import { preflight } from "../../lib/operations/preflight/preflight";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { Connection } from "../../lib/postgres/connection";
import { migrateStore } from "../../lib/store/migrate";
import { openStore } from "../../lib/store/store";
import {
  SAMPLES_FOLDER,
  SAMPLE_SECRETS,
  SOURCE,
  STORE_MIGRATIONS,
  STORE_MIGRATIONS_FOLDER,
  SYSTEM_IDENTIFIER,
  keptSamples,
  sampleName,
  startSampleUpstream,
  writeWalPast,
} from "../stored/samples";
import { startEngine, type Engine } from "../support/engine";
import { Pair, Side } from "../support/rig";
import { runProgram } from "../support/run-program";
import { until } from "../support/until";

let engine: Engine;

beforeAll(async () => {
  engine = await startEngine();
  await engine.storeServer.query("postgres", "CREATE ROLE app LOGIN REPLICATION");
});
afterAll(() => engine.stop());

async function dump(database: string): Promise<string> {
  const { storeServer } = engine;
  const sql = await runProgram(storeServer.binary("pg_dump"), [storeServer.url(database)]);
  return sql.replace(/^\\(un)?restrict .*/gm, "");
}

async function newDatabase(name: string): Promise<Side> {
  await engine.storeServer.createDatabase(name, "OWNER app");
  return new Side(engine.storeServer, name);
}

/** Puts a sample's store in the place of the engine's, with the addresses and the key of this run. */
async function restoreStore(sql: string, { up, down }: Pair): Promise<{ slot: string }> {
  const store = new Side(engine.storeServer, "postgres");
  await engine.storeServer.psql("postgres", `DROP SCHEMA tidemark_store CASCADE; ${sql}`);
  // A migration that is generated again before its release gets another time.
  await store.query("UPDATE tidemark_store.migrations SET created_at = ($1::bigint[])[id]", [
    STORE_MIGRATIONS.map(({ folderMillis }) => folderMillis),
  ]);
  const [source] = await store.query("SELECT id, slot, sealed_urls FROM tidemark_store.sources");
  const urls = JSON.parse(SAMPLE_SECRETS.open(source.sealed_urls, source.id));
  await store.query("UPDATE tidemark_store.sources SET sealed_urls = $1", [
    engine.store.secrets.seal(JSON.stringify({ ...urls, upstream_url: up.url, destination_url: down.url }), source.id),
  ]);
  return source;
}

test.each(keptSamples())("the sample %s is migrated, and streams on", async (name) => {
  const read = (file: string) => readFile(path.join(SAMPLES_FOLDER, name, file), "utf8");
  const { server, systemIdentifier } = await startSampleUpstream();
  const pair = new Pair(engine, SOURCE, new Side(server, SOURCE), await newDatabase(name));
  onTestFinished(async () => {
    await deleteSource(engine.store, SOURCE, { force: true }).finally(() => server.destroy());
  });
  await pair.up.run(await read("upstream.sql"));
  await pair.down.run(await read("destination.sql"));
  await engine.restart(async () => {
    const { slot } = await restoreStore(
      (await read("store.sql")).replaceAll(SYSTEM_IDENTIFIER, systemIdentifier),
      pair,
    );
    const position = await pair.down.value("SELECT position FROM tidemark.sources");
    await pair.up.query("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", [slot]);
    await writeWalPast(server, position);
    await pair.up.query("SELECT pg_replication_slot_advance($1, $2)", [slot, position]);
    await migrateStore(engine.store, STORE_MIGRATIONS_FOLDER);
  });
  const events = async () => (await listEvents(engine.store, SOURCE, { limit: 200 })).events;
  const earlierEvents = (await events()).length;

  await pair.up.run(`INSERT INTO orders (note) VALUES ('later'); DELETE FROM orders WHERE id = 2;
    INSERT INTO visits VALUES ('/later'); UPDATE visits SET page = upper(page); UPDATE stock SET count = 3 WHERE id = 3`);
  await pair.expectEqual(["public.orders", "public.visits"]);
  expect((await pair.view()).definition).toMatchObject({
    keyless_tables: "full_identity",
    allow_locale_change: false,
    wal_bytes_max: "auto",
  });
  await pair.tableBecomes("stock", { status: "held" });
  await pair.down.run("ALTER TABLE stock DROP CONSTRAINT in_the_way");
  await pair.tableBecomes("stock", { status: "streaming" });
  await pair.expectEqual();

  await until("the sequence follows", () => pair.down.value("SELECT last_value >= 3 FROM orders_id_seq"));
  expect(await pair.down.value("SELECT version FROM tidemark.format")).toBe(SCHEMA_VERSION);
  expect(await pair.view()).toMatchObject({ status: "running", generation: 1 });
  // In version 4 a table with no key is append-only.
  const mayBeCopied = name.endsWith("destination-4") ? ["public.visits"] : [];
  const repairs = (await events())
    .slice(0, -earlierEvents)
    .filter(({ code, table }) => code === "drift" || (code === "table_refreshed" && !mayBeCopied.includes(table!)));
  expect(repairs).toEqual([]);
});

test("the present versions have a sample, which npx tsx test/stored/write-sample.ts writes", () => {
  expect(keptSamples()).toContain(sampleName(STORE_MIGRATIONS.length, SCHEMA_VERSION));
});

test("the store's migrations are in the order of their times, by which they are applied", () => {
  const times = STORE_MIGRATIONS.map(({ folderMillis }) => folderMillis);
  expect(times).toEqual([...new Set(times)].sort((a, b) => a - b));
});

test("a destination's schema is the same from whichever version it was migrated", async () => {
  const dumps = new Set<string>();
  for (let version = OLDEST_VERSION; version <= SCHEMA_VERSION; version++) {
    const { url, database } = await newDatabase(`from_${version}`);
    await Connection.using(url, { applicationName: "test" }, async (connection) => {
      await migrateProgressSchema(connection, version);
      await migrateProgressSchema(connection);
    });
    dumps.add(await dump(database));
  }
  expect(dumps.size).toBe(1);
});

test("a newer destination is left untouched by a worker, a new source and a deletion", async () => {
  const pair = new Pair(engine, "newer", await newDatabase("newer_up"), await newDatabase("newer_down"));
  await pair.up.run("CREATE TABLE t (id serial PRIMARY KEY)");
  await (await pair.create()).wait();
  let before = "";
  await engine.restart(async () => {
    await pair.down.run("UPDATE tidemark.format SET version = version + 1");
    before = await dump("newer_down");
    await pair.up.run("INSERT INTO t DEFAULT VALUES");
  });
  const code = "destination_format_newer";
  await pair.becomes({ status: "failed", error: { code } });
  const other = { name: "other", upstream_url: pair.up.url, destination_url: pair.down.url };
  expect((await preflight(engine.store, other)).checks).toContainEqual(
    expect.objectContaining({ code, level: "error" }),
  );
  await expect(deleteSource(engine.store, "newer")).rejects.toThrow("this release knows up to");
  expect(await dump("newer_down")).toBe(before);

  await pair.down.run("UPDATE tidemark.format SET version = version - 1");
  await resumeSource(engine.store, "newer");
  await pair.expectEqual();
  await deleteSource(engine.store, "newer");
});

test("a newer store is left untouched", async () => {
  const side = await newDatabase("newer_store");
  const store = openStore({ url: side.url, secretKey: Buffer.alloc(32).toString("base64") });
  onTestFinished(() => store.close());
  await migrateStore(store, STORE_MIGRATIONS_FOLDER);
  await side.run("INSERT INTO tidemark_store.migrations (hash, created_at) VALUES ('', 9e15)");
  const before = await dump(side.database);
  await expect(migrateStore(store, STORE_MIGRATIONS_FOLDER)).rejects.toMatchObject({
    problem: { code: "store_too_new" },
  });
  expect(await dump(side.database)).toBe(before);
});

test("the data directory gets a version, and a newer one is left untouched", async () => {
  const directory = await makeScratchDirectory("tidemark-data-");
  onTestFinished(() => removeDirectory(directory));
  const claim = () => claimDataDirectory(directory, { holdsStore: true, lost: new AbortController() });
  const file = path.join(directory, "version");
  const release = await claim();
  await release();
  expect(await readFile(file, "utf8")).toBe(`${DATA_VERSION}\n`);

  await writeFile(file, `${DATA_VERSION + 1}\r\n`);
  await expect(claim()).rejects.toMatchObject({ problem: { code: "data_directory_too_new" } });
  expect([await readdir(directory), await readFile(file, "utf8")]).toEqual([["version"], `${DATA_VERSION + 1}\r\n`]);
});
