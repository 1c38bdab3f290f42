import path from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { CONNECTION_STRING_CHARS_MAX, REQUEST_BODY_BYTES_MAX, TABLES_PER_SOURCE_MAX } from "../../lib/domain/limits";
import { createSource } from "../../lib/operations/sources/create-source";
import { Connection } from "../../lib/postgres/connection";
import { migrateStore } from "../../lib/store/migrate";
import { openStore, type Store } from "../../lib/store/store";
import { createOwnPublications, dropOwnPublications } from "../../lib/upstream/publishing/publications";
import { startPostgres, type TestPostgres } from "../support/postgres";

let server: TestPostgres;
let store: Store;
let urls: object;

beforeAll(async () => {
  server = await startPostgres({ settings: { max_connections: "38" } });
  urls = { upstream_url: await server.createDatabase("up"), destination_url: await server.createDatabase("down") };
  store = openStore({ url: server.url(), secretKey: Buffer.alloc(32).toString("base64") });
  await migrateStore(store, path.join(import.meta.dirname, "../../drizzle"));
});
afterAll(async () => {
  await store.close();
  await server.destroy();
});

const refusal = (code: string, cause: string | number) => ({
  problem: { code, message: expect.stringContaining(String(cause)) },
});

test("the longest list of tables fits a request and is read, and a longer one is refused", async () => {
  const tables = Array.from({ length: TABLES_PER_SOURCE_MAX }, (_, n) => `tenant_${n}.${"long_name_".repeat(6)}`);
  const definition = { name: "many", ...urls, tables };
  expect(JSON.stringify(definition).length).toBeLessThan(REQUEST_BODY_BYTES_MAX);
  await expect(createSource(store, definition)).rejects.toMatchObject(refusal("unknown_table", "tenant_0"));
  await expect(createSource(store, { ...definition, tables: [...tables, "one_more"] })).rejects.toMatchObject(
    refusal("invalid_request", TABLES_PER_SOURCE_MAX),
  );
});

test("a connection past the limit is refused in either form", async () => {
  const long = "x".repeat(CONNECTION_STRING_CHARS_MAX + 1);
  for (const upstream_url of [long, { sslrootcert: long }])
    await expect(createSource(store, { name: "long", ...urls, upstream_url })).rejects.toMatchObject(
      refusal("invalid_request", CONNECTION_STRING_CHARS_MAX),
    );
});

test("a source for which the store has no connections is refused", async () => {
  const create = (name: string) => createSource(store, { name, ...urls });
  await create("first");
  await create("second");
  await expect(create("third")).rejects.toMatchObject(refusal("too_many_sources", "the store has connections for"));
});

test("publications with more tables than the upstream has locks are dropped, past a table that is locked", async () => {
  const small = await startPostgres({
    settings: {
      max_connections: "10",
      max_locks_per_transaction: "64",
      max_wal_senders: "0",
      max_prepared_transactions: "0",
      max_replication_slots: "0",
      wal_level: "replica",
    },
  });
  onTestFinished(() => small.destroy());
  const [connection, holder] = [
    await Connection.open(small.url(), { applicationName: "test" }),
    await Connection.open(small.url(), { applicationName: "test" }),
  ];
  await createOwnPublications(connection, "own");
  await small.psql(
    "postgres",
    `SELECT format('CREATE TABLE t%s (); ALTER PUBLICATION own_inserts ADD TABLE t%1$s; ALTER PUBLICATION own_updates ADD TABLE t%1$s', n)
     FROM generate_series(1, 4000) n \\gexec`,
  );
  await expect(connection.execute("DROP PUBLICATION own_inserts, own_updates")).rejects.toThrow("out of shared memory");
  // The server sends an error before it frees the transaction's locks.
  await connection.execute("SELECT");
  await holder.execute("BEGIN; LOCK public.t2000");
  await dropOwnPublications(connection, "own");
  expect(await connection.rows("SELECT pubname FROM pg_publication")).toEqual([]);
});
