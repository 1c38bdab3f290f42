import { writeFile } from "node:fs/promises";
import path from "node:path";
import { sql } from "drizzle-orm";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { checkStoreUrl } from "../../lib/cli/options";
import { freePort } from "../../lib/cluster/free-port";
import { ProblemError } from "../../lib/domain/problem";
import { openStore } from "../../lib/store/store";
import { makeCertificate } from "../support/certificate";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { startProduct } from "../support/product";
import { newSecretKey } from "./control-fixtures";

const ACCESS = `
  host all postgres 127.0.0.1/32 trust
  hostssl all tls_only 127.0.0.1/32 trust
  hostnossl all plain_only 127.0.0.1/32 trust
  host all keeper 127.0.0.1/32 scram-sha-256`;
const IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

let server: TestPostgres;
let authority: string;
let url: string;

beforeAll(async () => {
  server = await startPostgres();
  await server.query("postgres", "CREATE ROLE keeper LOGIN PASSWORD 'hush-hush'; CREATE ROLE plain_only LOGIN");
  ({ certificate: authority } = await makeCertificate(server, "server", "127.0.0.1"));
  await makeCertificate(server, "other", "127.0.0.1");
  await writeFile(path.join(server.directory, "pg_hba.conf"), ACCESS);
  await server.configure({ ...server.settings, ssl: "on" });
  await server.restart();
  url = `postgres://keeper:hush-hush@127.0.0.1:${server.port}/postgres`;
});
afterAll(() => server.destroy());
afterEach(() => vi.unstubAllEnvs());

function open(text: string, connectionsMax?: number) {
  const store = openStore({ url: checkStoreUrl(text)!, secretKey: newSecretKey(), connectionsMax });
  onTestFinished(() => store.close());
  return store;
}

/** Of a pooled connection and of a session, which must agree. */
async function isEncrypted(text: string) {
  const store = open(text);
  const pooled = await store.read((db) => db.execute(sql.raw(IS_ENCRYPTED)));
  expect((await (await store.openSession()).query(IS_ENCRYPTED)).rows).toEqual(pooled.rows);
  return pooled.rows[0]!.ssl;
}

test("TLS is preferred, and the modes are libpq's", async () => {
  vi.stubEnv("PGSSLMODE", "disable");
  expect(await isEncrypted(url)).toBe(true);
  expect(await isEncrypted(`${url}?sslmode=require&channel_binding=require`)).toBe(true);
  expect(await isEncrypted(`${url}?sslmode=allow`)).toBe(false);
  expect(await isEncrypted(server.url("postgres", "plain_only"))).toBe(false);
  await expect(isEncrypted(`${url}?sslmode=disable&channel_binding=require`)).rejects.toThrow("channel binding");
});

test("the keyword form may name several hosts, and an authority as text or as a file", async () => {
  const hosts = `host=127.0.0.1,127.0.0.1 port=${await freePort()},${server.port} target_session_attrs=primary`;
  const text = `${hosts}\n dbname=postgres user=keeper password=hush-hush sslmode=verify-full`;
  expect(await isEncrypted(`${text} sslrootcert='${authority}'`)).toBe(true);
  expect(await isEncrypted(`${url}?sslmode=verify-ca&sslrootcert=${server.directory}/server.crt`)).toBe(true);
  await expect(isEncrypted(`${text} sslrootcert=${server.directory}/other.crt`)).rejects.toThrow(/certificate/);
});

test("the server, the web child and a worker all reach a store that demands TLS", async () => {
  await server.query("postgres", "CREATE ROLE tls_only LOGIN");
  await server.createDatabase("store", "OWNER tls_only");
  const [upstream_url, destination_url] = [await server.createDatabase("up"), await server.createDatabase("down")];
  await server.query("up", "CREATE TABLE orders (id int PRIMARY KEY)");
  const text = `host=127.0.0.1 port=${server.port} dbname=store user=tls_only sslrootcert=${server.directory}/server.crt`;
  const product = await startProduct({ env: { TIDEMARK_STORE_URL: text } });
  onTestFinished(() => product.destroy());
  await product.api("POST", "/sources", { name: "shop", upstream_url, destination_url });
  await product.api("POST", "/sources/shop/wait", { timeout_seconds: 60 });
  expect(await server.query("store", "SELECT name FROM tidemark_store.sources")).toEqual([{ name: "shop" }]);
});

test("PGPASSWORD is not used, and the failure is no problem of a source's", async () => {
  vi.stubEnv("PGPASSWORD", "hush-hush");
  const error = await isEncrypted(server.url("postgres", "keeper")).catch((cause: unknown) => cause);
  expect(error).toMatchObject({ message: expect.stringContaining("Put the password in the connection string") });
  expect(error).not.toBeInstanceOf(ProblemError);
});

test.for([
  ["?sslmode=no-verify", "sslmode"],
  ["?statement_timeout=1", "statement_timeout"],
  ["?sslrootcert=/no/such/file", "sslrootcert that cannot be read"],
  [`?sslrootcert=${import.meta.dirname}/../../package.json`, "holds no PEM text"],
])("a bad address is refused by the setting's name, without its password: %$", ([query, cause]) => {
  expect(() => checkStoreUrl(url + query!)).toThrow(new RegExp(`^(?!.*hush).*TIDEMARK_STORE_URL.*${cause}`));
});

test("the pool keeps to its size, and closes only when its work is done", async () => {
  const store = open(url, 2);
  const backend = () => store.read(async (db) => (await db.execute(sql`SELECT pg_backend_pid() AS pid`)).rows[0]!.pid);
  expect(new Set(await Promise.all(Array.from({ length: 20 }, backend))).size).toBeLessThanOrEqual(2);
  const begun = Promise.all([backend(), backend(), backend()]);
  await store.close();
  expect(await begun).toHaveLength(3);
  await expect(backend()).rejects.toThrow("closed");
});
