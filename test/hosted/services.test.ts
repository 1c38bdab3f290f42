import { afterAll, expect, onTestFinished, test } from "vitest";
import type { DefinitionInput } from "../../lib/domain/source/definition";
import { preflight } from "../../lib/operations/preflight/preflight";
import { inspectConnection } from "../../lib/operations/sources/connections/inspect-connection";
import { Connection } from "../../lib/postgres/connection";
import { blockers, cutOver, expectSafe } from "../cutover/mending";
import { ITEMS, WRITE } from "../replication/standby-servers";
import type { TestPostgres } from "../support/postgres";
import { OWNER, startOwnedPostgres, useRig, type Pair } from "../support/rig";
import { createRolesSql, NEON, PROVIDER_ROLES, ServiceAddress, SUPABASE, type Quirks } from "./stand-ins";

const rig = useRig({ destination: { settings: { wal_level: "replica" } } });

async function addressOf(server: TestPostgres, quirks: Quirks) {
  const address = await ServiceAddress.before(server.port, quirks);
  onTestFinished(() => {
    address.close();
  });
  return address;
}

async function dressAs(service: keyof typeof PROVIDER_ROLES, server: TestPostgres, database = "postgres") {
  await server.query("postgres", createRolesSql(service));
  const roles = PROVIDER_ROLES[service].join();
  onTestFinished(async () => {
    await server.query(database, `DROP OWNED BY ${roles} CASCADE; DROP ROLE ${roles}`);
  });
}

async function problemsOf(pair: Pair, more: Partial<DefinitionInput> = {}) {
  const definition = { name: pair.name, upstream_url: pair.up.url, destination_url: pair.down.url, ...more };
  return (await preflight(pair.store, definition)).checks.filter(({ level }) => level !== "ok");
}

const errorsOf = async (...given: Parameters<typeof problemsOf>) =>
  (await problemsOf(...given)).filter(({ level }) => level === "error");

test("behind Neon's proxy on both sides, a source copies, streams and is cut over", async () => {
  const pair = await rig.pair(ITEMS);
  const [up, down] = [await addressOf(rig.upstream, NEON), await addressOf(rig.destination, NEON)];
  await pair.create({ upstream_url: up.urlOf(pair.up), destination_url: down.urlOf(pair.down) });
  await pair.wait();
  await pair.up.run(WRITE);
  await pair.expectEqual();
  expectSafe(await cutOver(pair));
});

test("such a proxy costs one more connection for a burst of them, and an honest address none", async () => {
  for (const [quirks, connections] of [
    [NEON, 4],
    [{}, 3],
  ] as const) {
    const address = await addressOf(rig.upstream, quirks);
    const url = address.urlOf({ url: rig.upstream.url("postgres", OWNER) });
    for (const replication of [true, false, false])
      await Connection.using(url, { applicationName: "test", replication }, async (connection) => {
        expect(await connection.row("SELECT pg_backend_pid() AS pid")).toEqual({ pid: connection.pid });
      });
    expect(address.connections).toBe(connections);
  }
});

test("Supabase as the destination lets the role keep triggers from firing", async () => {
  const pair = await rig.pair(ITEMS);
  await pair.down.run(`CREATE TABLE items (id serial PRIMARY KEY, v text);
    CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.v = 'fired'; RETURN NEW; END$$;
    CREATE TRIGGER spoil BEFORE INSERT OR UPDATE ON items FOR EACH ROW EXECUTE FUNCTION spoil()`);
  const destination_url = (await addressOf(rig.destination, SUPABASE)).urlOf(pair.down);
  expect(await errorsOf(pair, { destination_url })).toMatchObject([
    { fix: expect.stringContaining("session_replication_role") },
  ]);
  await pair.down.query(`GRANT SET ON PARAMETER session_replication_role TO ${OWNER}`);
  await pair.create({ destination_url });
  await pair.wait();
  await pair.up.run(WRITE);
  await pair.expectEqual();
});

test("Supabase's own schemas get an exclude that mends the source, and no grant", async () => {
  const pair = await rig.pair(`${ITEMS} CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY)`);
  await dressAs("supabase", rig.upstream, pair.name);
  await pair.up.query(`
    CREATE SCHEMA auth AUTHORIZATION supabase_auth_admin CREATE TABLE users (id serial PRIMARY KEY) CREATE SEQUENCE loose;
    ALTER TABLE auth.users ENABLE ROW LEVEL SECURITY;
    CREATE SCHEMA storage AUTHORIZATION supabase_storage_admin CREATE TABLE objects (id int) CREATE UNLOGGED TABLE uploads ();
    GRANT USAGE ON SCHEMA auth TO ${OWNER}; GRANT SELECT ON auth.users TO ${OWNER}`);
  const exclude = ["auth.*", "storage.*"];
  expect(await errorsOf(pair)).toMatchObject([
    { code: "provider_schemas", exclude, fix_on: null, fix: expect.stringContaining("--exclude 'auth.*'") },
  ]);
  await expect(pair.create()).rejects.toMatchObject({ problem: { code: "provider_schemas" } });

  // Old projects have the user's own tables under that owner.
  await pair.up.query("ALTER TABLE items OWNER TO supabase_admin");
  const ownership = (await errorsOf(pair, { exclude })).find(({ code }) => code === "table_ownership");
  expect(ownership).not.toHaveProperty("exclude");
  await pair.up.query(`ALTER TABLE items OWNER TO ${OWNER}`);

  await pair.create({ exclude });
  await pair.expectEqual(["public.items", "sales.orders"]);
  expect((await pair.view()).warnings).toEqual([]);
});

test("an unknown provider's schema gets the offer beside the grant", async () => {
  const pair = await rig.pair(ITEMS);
  await pair.up.query(`CREATE SCHEMA "Their.Own" CREATE TABLE pulse (id int PRIMARY KEY)`);
  const { exclude } = (await errorsOf(pair)).find(({ code }) => code === "table_ownership")!;
  expect(exclude).toEqual(['"Their.Own".*']);
  expect(await errorsOf(pair, { exclude })).toEqual([]);
});

let unprepared: TestPostgres | undefined;
afterAll(() => unprepared?.destroy());

test.for([
  ["rds", /rds.logical_replication to 1/, /max_slot_wal_keep_size to 20480/, /^GRANT rds_replication TO app;$/],
  ["cloud_sql", /cloudsql.logical_decoding to on/, /database flags/, /^ALTER ROLE app REPLICATION;$/],
  ["azure", /parameters, set wal_level to logical/, /20480/, /^ALTER ROLE app REPLICATION;$/],
  ["supabase", /Supabase/, /--config max_slot_wal_keep_size=20GB$/, /^ALTER ROLE app REPLICATION;$/],
  ["neon", /enable logical replication/, /Neon's support/, /made in Neon's console/],
] as const)("%s is recognized, and gets its own steps", async ([service, walLevel, walBound, role]) => {
  unprepared ??= await startOwnedPostgres({ settings: { wal_level: "replica", max_replication_slots: "1" } });
  await unprepared.query("postgres", `ALTER ROLE ${OWNER} NOREPLICATION`);
  const pair = await rig.pair("", { upstream: unprepared });
  const serviceAt = async (url: string) => (await inspectConnection(pair.store, { url })).service;
  expect(await serviceAt(pair.up.url)).toBe(null);
  await dressAs(service, unprepared);
  expect([await serviceAt(pair.up.url), await serviceAt(unprepared.url())]).toEqual([service, null]);

  const fixes = Object.fromEntries((await problemsOf(pair)).map(({ code, fix }) => [code, fix]));
  expect(fixes).toMatchObject({
    wal_level: expect.stringMatching(walLevel),
    wal_bound: expect.stringMatching(walBound),
    replication_role: expect.stringMatching(role),
    replication_slots: expect.stringMatching(/max_replication_slots( to |=)11/),
  });
  expect(JSON.stringify(fixes)).not.toContain("ALTER SYSTEM");
});

test("a way back from a hosted destination gets that service's steps too", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  await dressAs("rds", rig.destination);
  await pair.down.query(`ALTER ROLE ${OWNER} NOREPLICATION`);
  expect(blockers(await cutOver(pair, { reverse: true, rehearse: true }))).toMatchObject([
    { sql: null, remedy: { text: expect.stringContaining("rds.logical_replication") } },
    { sql: `GRANT rds_replication TO ${OWNER};` },
  ]);
});
