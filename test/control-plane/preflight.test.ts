import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../lib/cluster/free-port";
import type { PreflightCheck } from "../../lib/domain/views/view";
import { preflight } from "../../lib/operations/preflight/preflight";
import { inspectConnection } from "../../lib/operations/sources/connections/inspect-connection";
import { createSource } from "../../lib/operations/sources/create-source";
import { dial } from "../../lib/postgres/dial";
import type { Store } from "../../lib/store/store";
import { startPostgres, type PostgresOptions, type TestPostgres } from "../support/postgres";
import { until } from "../support/until";
import { createPair, refusalOf, useStore } from "./control-fixtures";

const ORDERS = "CREATE TABLE orders (id int PRIMARY KEY);";

const servers: TestPostgres[] = [];
let server: TestPostgres;
let store: Store;

async function start(options?: PostgresOptions) {
  const started = await startPostgres(options);
  servers.push(started);
  return started;
}

useStore((made) => ({ server, store } = made), { settings: { max_slot_wal_keep_size: "1GB" } });
afterAll(() => Promise.all(servers.map((started) => started.destroy())));

async function problemsOf(definition: object) {
  return (await preflight(store, definition)).checks.filter(({ level }) => level !== "ok");
}

function summary(checks: PreflightCheck[]) {
  return checks.map(({ level, code }) => `${level} ${code}`);
}

test("a plain owner with REPLICATION passes every check", async () => {
  const { definition } = await createPair(server, `${ORDERS} CREATE TABLE log (line text)`, ORDERS);
  const { checks } = await preflight(store, definition);
  expect(checks.filter(({ level, fix }) => level !== "ok" || fix !== null)).toEqual([]);
  expect(checks.map(({ code }) => code)).toEqual(
    expect.arrayContaining(["wal_level", "table_ownership", "existing_rows"]),
  );
  expect(checks.find(({ code }) => code === "replica_identity")!.message).toMatch(/public.log will be given .* FULL/);
});

interface Scenario {
  expected: string[];
  /** Run by the superuser after the role has made `orders` upstream. ROLE and DATABASE stand for their names. */
  upstream?: string;
  destination?: string;
  definition?: object;
}

async function arrange({ upstream = "", destination = "", definition }: Scenario) {
  const pair = await createPair(server, ORDERS);
  for (const [database, sql] of [
    [pair.upstream, upstream],
    [pair.destination, destination],
  ] as const)
    await server.query(database, sql.replaceAll("$ROLE", pair.name).replaceAll("$DATABASE", database));
  return { ...pair, definition: { ...pair.definition, ...definition } };
}

describe("a problem goes when its own SQL is run", () => {
  test.for<[string, Scenario]>([
    ["no REPLICATION", { expected: ["error replication_role"], upstream: "ALTER ROLE $ROLE NOREPLICATION" }],
    [
      "no CREATE on either database",
      {
        expected: ["error destination_database_privilege", "error publication_privilege"],
        upstream: "REVOKE CREATE ON DATABASE $DATABASE FROM $ROLE",
        destination: "REVOKE CREATE ON DATABASE $DATABASE FROM $ROLE",
      },
    ],
    [
      "tables of others, with awkward names",
      {
        expected: ["error table_ownership", "error table_privileges"],
        upstream: `CREATE ROLE "The App"; CREATE SCHEMA "A.b"; CREATE TABLE "A.b"."it's ""x""" (id int PRIMARY KEY);
                   CREATE TABLE apps (id int PRIMARY KEY); ALTER TABLE apps OWNER TO "The App"`,
      },
    ],
    [
      "row security upstream",
      {
        expected: ["error row_security"],
        upstream: `ALTER TABLE orders OWNER TO postgres, ENABLE ROW LEVEL SECURITY; GRANT SELECT ON orders TO $ROLE;
                   CREATE PUBLICATION mine FOR TABLE orders`,
        definition: { publication: "mine" },
      },
    ],
    [
      "no key, where FULL would break another publication",
      {
        expected: ["warning replica_identity"],
        upstream: `SET ROLE $ROLE; CREATE TABLE log (id int NOT NULL UNIQUE, line text);
                   CREATE PUBLICATION other FOR TABLE log (id) WITH (publish = 'insert')`,
      },
    ],
    [
      "an unlogged table among all",
      { expected: ["warning unlogged_table"], upstream: "ALTER TABLE orders SET UNLOGGED" },
    ],
    [
      "an unlogged table by name",
      {
        expected: ["error unlogged_table"],
        upstream: "ALTER TABLE orders SET UNLOGGED",
        definition: { tables: ["orders"] },
      },
    ],
    [
      "a read-only destination",
      {
        expected: ["error destination_writable"],
        destination: "ALTER DATABASE $DATABASE SET default_transaction_read_only = on",
      },
    ],
    [
      "a destination schema of another's",
      {
        expected: ["error destination_privileges"],
        upstream: "SET ROLE $ROLE; CREATE SCHEMA sales; CREATE TABLE sales.lines (id int PRIMARY KEY)",
        destination: "CREATE SCHEMA sales",
      },
    ],
    [
      "a destination table of another's",
      {
        expected: ["error destination_privileges", "error destination_row_security"],
        destination: `${ORDERS} GRANT SELECT ON orders TO $ROLE; ALTER TABLE orders ENABLE ROW LEVEL SECURITY`,
      },
    ],
    [
      "a progress schema of another's",
      {
        expected: ["error progress_schema", "error destination_privileges"],
        destination: `CREATE SCHEMA tidemark; CREATE TABLE tidemark.parked (); ${ORDERS}`,
      },
    ],
    [
      "a foreign key in the destination",
      {
        expected: ["error destination_triggers"],
        destination: `SET ROLE $ROLE; ${ORDERS} CREATE TABLE notes (id int REFERENCES orders)`,
      },
    ],
    [
      "an untrusted extension behind a domain's array, beside a trusted and an unused one",
      {
        expected: ["error extensions"],
        upstream: `CREATE EXTENSION earthdistance CASCADE; CREATE EXTENSION citext; CREATE EXTENSION amcheck; SET ROLE $ROLE;
                   CREATE DOMAIN place AS earth; CREATE TABLE trips (id citext PRIMARY KEY, stops place[])`,
      },
    ],
    [
      "no such publication",
      { expected: ["error publication"], definition: { publication: "Mine", tables: ["orders"] } },
    ],
    [
      "a publication that lacks a table and some operations",
      {
        expected: ["error not_published", "warning publication_operations"],
        upstream: "CREATE PUBLICATION mine WITH (publish = 'insert')",
        definition: { publication: "mine", tables: ["orders"] },
      },
    ],
  ])("%s", async ([, scenario]) => {
    const pair = await arrange(scenario);
    const problems = await problemsOf(pair.definition);
    expect(summary(problems)).toEqual(scenario.expected);
    if (problems[0]!.level === "error")
      expect(await refusalOf(createSource(store, pair.definition))).toMatchObject({ code: problems[0]!.code });

    for (const { fix, fix_on } of problems) await server.psql(pair[fix_on as "upstream" | "destination"], fix!);
    expect(await problemsOf(pair.definition)).toEqual([]);
  });

  test.for([14, 18])("the settings of a server of version %i", async (major) => {
    const settings = { wal_level: "replica", max_replication_slots: "1", max_wal_senders: "1" };
    const idle = major >= 18 ? { idle_replication_slot_timeout: "1h" } : undefined;
    const upstream = await start({ major, settings: { ...settings, ...idle } });
    const { definition } = await createPair(upstream, ORDERS);
    const standby = await dial(upstream.url(), { applicationName: "east 1", replication: true });
    await upstream.psql(
      "postgres",
      `ALTER ROLE ${definition.name} NOREPLICATION;
       ALTER SYSTEM SET synchronous_standby_names = 'FIRST 1 (*)'; SELECT pg_reload_conf()`,
    );
    const problems = await until("the setting is loaded", async () => {
      const found = await problemsOf(definition);
      return found.some(({ code }) => code === "synchronous_standby") && found;
    });
    expect(summary(problems)).toEqual([
      "error wal_level",
      "error replication_slots",
      "error wal_senders",
      "error synchronous_standby",
      "error replication_role",
      "warning wal_bound",
      ...(idle ? ["warning idle_slot_timeout"] : []),
    ]);
    // The stand-in for a standby confirms no commit.
    for (const { fix } of problems) await upstream.psql("postgres", `SET synchronous_commit = local; ${fix!}`);
    await standby.end();
    await upstream.restart();
    expect(await upstream.psql("postgres", "SHOW synchronous_standby_names")).toContain('FIRST 1 ("east 1")');
    expect(await problemsOf(definition)).toEqual([]);
  });
});

describe("a problem that needs a decision is named", () => {
  test.for<[string, Scenario]>([
    [
      "public.orders",
      { expected: ["error existing_rows"], destination: `SET ROLE $ROLE; ${ORDERS} INSERT INTO orders VALUES (1)` },
    ],
    [
      "smallint",
      { expected: ["error destination_mismatch"], destination: "SET ROLE $ROLE; CREATE TABLE orders (id smallint)" },
    ],
    ["public.orders", { expected: ["error destination_name_taken"], destination: "CREATE VIEW orders AS SELECT 1" }],
    ["public.ordres", { expected: ["error unknown_table"], definition: { tables: ["orders", "ordres"] } }],
    ["public.orders", { expected: ["error repeated_table"], definition: { tables: ["orders", 'PUBLIC."orders"'] } }],
    ["a b", { expected: ["error invalid_table_name"], definition: { tables: ["a b"] } }],
    ["sales", { expected: ["error unknown_schema"], definition: { tables: { schemas: ["sales"] } } }],
    [
      "owns tables with row security",
      {
        expected: ["error row_security"],
        upstream: "ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
      },
    ],
    [
      'public.log (keyless_tables is "append_only")',
      {
        expected: ["warning replica_identity"],
        upstream: "SET ROLE $ROLE; CREATE TABLE log (line text)",
        definition: { keyless_tables: "append_only" },
      },
    ],
    [
      "public.log (it has a virtual generated column)",
      {
        expected: ["warning replica_identity"],
        upstream: "SET ROLE $ROLE; CREATE TABLE log (a int, b int GENERATED ALWAYS AS (a) VIRTUAL)",
      },
    ],
    ["No table", { expected: ["warning table_count"], upstream: "DROP TABLE orders" }],
  ])("%s in case %$", async ([named, scenario]) => {
    const problems = await problemsOf((await arrange(scenario)).definition);
    expect(summary(problems)).toEqual(scenario.expected);
    expect(problems[0]).toMatchObject({ fix: expect.any(String), fix_on: null });
    expect(`${problems[0]!.message} ${problems[0]!.fix}`).toContain(named);
  });

  test("rows or a misfit in a table that the role cannot read yet", async () => {
    const destination = "CREATE TABLE orders (id smallint); INSERT INTO orders VALUES (1)";
    expect(summary(await problemsOf((await arrange({ expected: [], destination })).definition))).toEqual([
      "error destination_privileges",
      "error destination_mismatch",
      "warning existing_rows",
    ]);
  });

  test("the roles that default privileges reach", async () => {
    const { definition } = await arrange({
      expected: [],
      destination: `CREATE ROLE "Web"; CREATE ROLE caller; CREATE ROLE bystander; CREATE SCHEMA elsewhere;
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO bystander;
        ALTER DEFAULT PRIVILEGES FOR ROLE $ROLE IN SCHEMA elsewhere GRANT SELECT ON TABLES TO bystander;
        ALTER DEFAULT PRIVILEGES FOR ROLE $ROLE GRANT EXECUTE ON FUNCTIONS TO caller;
        ALTER DEFAULT PRIVILEGES FOR ROLE $ROLE IN SCHEMA public GRANT SELECT ON TABLES TO "Web", PUBLIC`,
    });
    const [revoked] = await problemsOf(definition);
    expect(revoked).toMatchObject({ code: "default_privileges", level: "warning", fix_on: null });
    expect(revoked!.fix).toMatch(/"Web".*"keep"/);
    expect(revoked!.message.match(/"Web"|PUBLIC|caller|bystander/g)!.sort()).toEqual(['"Web"', "PUBLIC", "caller"]);
    const [kept] = await problemsOf({ ...definition, default_privileges: "keep" });
    expect(kept!.message).toMatch(/So ("Web", PUBLIC|PUBLIC, "Web") will be able to read the new tables/);
  });

  test("a destination that is the upstream under another address", async () => {
    const { definition, upstream } = await createPair(server, ORDERS);
    const destination_url = server.url(upstream).replace("127.0.0.1", "localhost");
    expect(summary(await problemsOf({ ...definition, destination_url }))).toEqual(["error destination_is_upstream"]);
  });

  test("each reason for not getting in", async () => {
    const { definition } = await createPair(server, ORDERS);
    await server.query(
      "postgres",
      `CREATE ROLE guarded LOGIN PASSWORD 'right';
       DO $$ BEGIN EXECUTE format($copy$COPY (VALUES ('host all guarded 127.0.0.1/32 scram-sha-256'), ('host all all all trust'),
         ('host replication all all trust')) TO %L$copy$, current_setting('hba_file')); END $$;
       SELECT pg_reload_conf()`,
    );
    const codes = async (upstream_url: string) =>
      (await problemsOf({ ...definition, upstream_url })).map(({ code }) => code);
    const wrongPassword = server.url("postgres", "guarded").replace("@", ":wr0ng-secret@");
    await until("the password is asked for", async () => (await codes(wrongPassword)).includes("wrong_password"));
    expect(JSON.stringify(await preflight(store, { ...definition, upstream_url: wrongPassword }))).not.toContain(
      "wr0ng-secret",
    );
    expect(await codes(server.url("nowhere"))).toEqual(["unknown_database"]);
    expect(await codes(server.url("postgres", "nobody"))).toEqual(["login_refused"]);
    expect(await codes(`postgres://postgres@127.0.0.1:${await freePort()}/postgres`)).toEqual(["unreachable"]);
  });
});

test("a publication of the user's needs no ownership, and its column list decides what fits", async () => {
  const { definition } = await arrange({
    expected: [],
    upstream: `CREATE TABLE people (id int PRIMARY KEY, secret text); GRANT SELECT ON people TO $ROLE;
               CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id); GRANT SELECT ON parts TO $ROLE;
               CREATE TABLE parts_1 PARTITION OF parts DEFAULT;
               CREATE PUBLICATION mine FOR TABLE people (id), parts WITH (publish_via_partition_root)`,
    destination: "SET ROLE $ROLE; CREATE TABLE people (id int PRIMARY KEY)",
    definition: { publication: "mine" },
  });
  expect(await problemsOf(definition)).toEqual([]);
  expect(summary(await problemsOf({ ...definition, tables: ["parts_1"] }))).toContain("error not_published");
  expect((await createSource(store, definition)).exports.map(({ table }) => table)).toEqual([
    "public.parts",
    "public.people",
  ]);
});

describe("a standby upstream", () => {
  let standby: TestPostgres;
  let pair: Awaited<ReturnType<typeof createPair>>;
  let onStandby: typeof pair.definition;
  let primary_url: string;

  beforeAll(async () => {
    pair = await createPair(server, ORDERS);
    standby = await start({ standbyOf: server });
    onStandby = { ...pair.definition, upstream_url: standby.url(pair.upstream, pair.name) };
    primary_url = pair.definition.upstream_url;
  });

  test("is seen for what it is, and is no destination", async () => {
    expect(await inspectConnection(store, { url: onStandby.upstream_url })).toEqual({
      host: "127.0.0.1",
      port: standby.port,
      database: pair.upstream,
      role: pair.name,
      version: expect.stringMatching(/^18\.\d+$/),
      tls: false,
      is_physical_replica: true,
      service: null,
    });
    const destination_url = standby.url(pair.destination, pair.name);
    expect(summary(await problemsOf({ ...pair.definition, destination_url }))).toEqual(["error destination_writable"]);
  });

  test("needs its own primary, or a publication", async () => {
    const errors = async (fields: object) =>
      summary(await problemsOf({ ...onStandby, ...fields })).filter((s) => s.startsWith("error"));
    const stranger = await start();
    await stranger.createDatabase(pair.upstream);
    expect(await errors({})).toEqual(["error standby_publication"]);
    for (const wrong of [onStandby.upstream_url, pair.definition.destination_url, stranger.url(pair.upstream)])
      expect(await errors({ primary_url: wrong })).toEqual(["error primary_url"]);
    expect(await errors({ primary_url, destination_url: primary_url })).toEqual(["error destination_is_upstream"]);
    expect(await errors({ primary_url })).toEqual([]);
  });

  test("shows all that is missing while its role may not replicate", async () => {
    const { name, upstream, definition } = await createPair(server);
    await server.query(upstream, `ALTER ROLE ${name} NOREPLICATION; ${ORDERS}`);
    const asked = { ...definition, upstream_url: standby.url(upstream, name), primary_url: definition.upstream_url };
    const problems = await until("the standby has the database", async () => {
      const found = (await problemsOf(asked)).filter(({ level }) => level === "error");
      return found.length > 2 && found;
    });
    expect(summary(problems)).toEqual(["error replication_role", "error table_ownership", "error table_privileges"]);
    for (const { fix } of problems) await server.psql(upstream, fix!);
    expect((await problemsOf(asked)).filter(({ level }) => level === "error")).toEqual([]);
  });

  test("is warned of what endangers its slot, until the fixes are made", async () => {
    expect(summary(await problemsOf({ ...onStandby, primary_url }))).not.toContain("warning standby_feedback");
    const definition = { ...onStandby, primary_url, horizon_guard: "off" };
    const problems = await problemsOf(definition);
    expect(summary(problems)).toEqual(["warning standby_feedback", "warning standby_slot", "warning standby_snapshot"]);
    expect(await createSource(store, { ...onStandby, primary_url, name: "guarded", tables: [] })).toMatchObject({
      definition: { horizon_guard: "ephemeral" },
      upstream: { is_physical_replica: true },
    });

    await standby.psql(pair.upstream, problems[0]!.fix!);
    const [onPrimary, ...rest] = problems[1]!.fix!.match(/(SELECT|ALTER) [^;]+;/g)!;
    await server.psql(pair.upstream, `${onPrimary} ${problems[2]!.fix}`);
    await standby.psql(pair.upstream, rest.join("\n"));
    await until("no problem is left", async () => (await problemsOf(definition)).length === 0);
  });

  test("must run 16 or later", async () => {
    const primary = await start({ major: 15 });
    const old = await start({ standbyOf: primary });
    const definition = { ...pair.definition, upstream_url: old.url(), primary_url: primary.url() };
    expect(summary(await problemsOf(definition))).toEqual(["error standby_version"]);
  });
});
