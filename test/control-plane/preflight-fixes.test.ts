/** Runs preflight's script once, creates the source, and then works as the application. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { fixScript } from "../../app/(console)/new/fix-script";
import type { PreflightCheck } from "../../lib/domain/views/view";
import { preflight } from "../../lib/operations/preflight/preflight";
import { createSource } from "../../lib/operations/sources/create-source";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { startEngine, type Engine } from "../support/engine";
import { startPostgres, type TestPostgres } from "../support/postgres";

const SHOP = `
  CREATE SCHEMA shop; CREATE SCHEMA kinds; CREATE EXTENSION citext SCHEMA kinds;
  CREATE TABLE shop.customers (name kinds.citext PRIMARY KEY);
  CREATE TABLE shop.orders (id serial PRIMARY KEY, customer kinds.citext REFERENCES shop.customers ON UPDATE CASCADE ON DELETE CASCADE);
  CREATE INDEX ON shop.orders (lower(customer::text));
  CREATE TABLE shop.events (id int GENERATED ALWAYS AS IDENTITY, day int, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
  CREATE TABLE shop.events_1 PARTITION OF shop.events FOR VALUES IN (1);
  ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY;`;

const SHOP_WRITES = `
  INSERT INTO shop.customers VALUES ('a'), ('b'); INSERT INTO shop.orders (customer) VALUES ('a'), ('b');
  UPDATE shop.customers SET name = 'c' WHERE name = 'a'; DELETE FROM shop.customers WHERE name = 'b';
  INSERT INTO shop.events (day) VALUES (1); SELECT FROM nextval('shop.orders_id_seq');
  SELECT customer FROM shop.orders;`;

const SHOP_MIGRATION = `
  ALTER TABLE shop.orders ADD COLUMN number serial; CREATE INDEX ON shop.events (day); ANALYZE shop.orders;
  ALTER TABLE shop.events ADD COLUMN note text; CREATE TABLE shop.events_2 PARTITION OF shop.events FOR VALUES IN (2);
  GRANT SELECT ON shop.orders TO PUBLIC; TRUNCATE shop.customers CASCADE;`;

let engine: Engine;
beforeAll(async () => void (engine = await startEngine()));
afterAll(() => engine.stop());

const summary = (checks: PreflightCheck[]) => checks.map(({ level, code }) => `${level} ${code}`);

let count = 0;

describe.for([14, 18])("on version %i", (major) => {
  let server: TestPostgres;
  beforeAll(async () => void (server = await startPostgres({ major, settings: { max_slot_wal_keep_size: "1GB" } })));
  afterAll(() => server.destroy());

  interface Scene {
    /** Run by the superuser, once APP exists. It makes ROLE, which is Tidemark's. */
    roles?: string;
    /** Run by APP, which owns the upstream's database. */
    tables: string;
    /** Run by the superuser. */
    upstream?: string;
    destination?: string;
    definition?: object;
  }

  async function arrange({ roles = "CREATE ROLE $ROLE", tables, upstream = "", destination = "", ...scene }: Scene) {
    const name = `case${++count}`;
    const [app, member, role, up, down] = ["app", "member", "role", "up", "down"].map((part) => `${name}_${part}`);
    const fill = (sql: string) => sql.replaceAll("$APP", app!).replaceAll("$ROLE", role!).replaceAll("$DATABASE", up!);
    await server.psql(
      "postgres",
      fill(`CREATE ROLE $APP LOGIN CREATEROLE; CREATE ROLE ${member} LOGIN IN ROLE $APP; ${roles};
            RESET ROLE; ALTER ROLE $ROLE LOGIN REPLICATION;
            CREATE DATABASE ${up} OWNER $APP; CREATE DATABASE ${down} OWNER $ROLE;`),
    );
    await server.query(up!, fill(`SET ROLE $APP; ${tables}; RESET ROLE; ${upstream}`));
    if (destination) await server.query(down!, fill(destination));
    const urls = { upstream_url: server.url(up, role), destination_url: server.url(down, role) };
    const definition = { name, ...urls, ...scene.definition };
    const at = (database: string) => ({ host: "127.0.0.1", port: server.port, database, role: role! });
    const problems = async () =>
      (await preflight(engine.store, definition)).checks.filter(({ level }) => level !== "ok");
    return {
      problems,
      app: app!,
      work: (sql: string, user = app) => server.psql(up!, fill(sql), user),
      workAsMember: (sql: string) => server.psql(up!, sql, member),
      read: (sql: string) => server.psql(down!, sql),
      /** Gives the script, after which nothing may be left. */
      async mend(expected: string[], user = "postgres") {
        const found = await problems();
        expect(summary(found)).toEqual(expected);
        const script = fixScript(found, { upstream: at(up!), destination: at(down!), primary: undefined })!;
        await server.psql("postgres", script, user);
        expect(await problems()).toEqual([]);
        return script;
      },
      /** Runs `work` while the tables are published, and `then` once that has arrived. */
      async replicate(work: () => Promise<unknown>, then: () => Promise<unknown>) {
        await createSource(engine.store, definition);
        await waitForSource(engine.store, name, { timeout_seconds: 60 });
        await work();
        await waitForSource(engine.store, name, { timeout_seconds: 60 });
        await then();
        await deleteSource(engine.store, name, { force: true });
      },
    };
  }

  const NO_RIGHTS = [
    "error publication_privilege",
    "error table_ownership",
    "error table_privileges",
    "warning sequence_privileges",
  ];
  /** From 16 on, a role is a member of those that it creates. */
  const CIRCULAR = major >= 16 ? "SET ROLE $APP; CREATE ROLE $ROLE" : "CREATE ROLE $ROLE NOINHERIT ROLE $APP";

  test("an owner that made Tidemark's role can run the script, twice, and keeps all its rights", async () => {
    const shop = await arrange({ roles: CIRCULAR, tables: SHOP });
    // Before 16, only a superuser may alter a role that replicates.
    const user = major >= 16 ? shop.app : "postgres";
    await server.psql("postgres", await shop.mend(NO_RIGHTS, user), user);
    await shop.replicate(
      async () => {
        expect(await shop.workAsMember(SHOP_WRITES)).toMatch(/^c$/m);
      },
      async () => {
        expect(await shop.read("SELECT customer FROM shop.orders")).toMatch(/^c$/m);
      },
    );
    await shop.work(SHOP_MIGRATION);
    await shop.work("DROP OWNED BY $ROLE", "postgres");
    await shop.work(SHOP_WRITES);
  });

  test.for([
    ["NOINHERIT", "CREATE ROLE $ROLE NOINHERIT"],
    ["a member that does not inherit", "CREATE ROLE $ROLE NOINHERIT IN ROLE $APP"],
  ])("a role that is %s comes to inherit, and no table changes hands", async ([, roles]) => {
    const shop = await arrange({ roles, tables: SHOP });
    expect(await shop.mend(NO_RIGHTS)).not.toMatch(/OWNER TO|BYPASSRLS/);
    await shop.work(SHOP_WRITES + SHOP_MIGRATION);
  });

  test("a superuser's tables go to a group, which makes nobody a superuser", async () => {
    const shop = await arrange({ tables: SHOP, upstream: "ALTER ROLE $APP SUPERUSER" });
    await shop.mend(NO_RIGHTS);
    expect(await shop.work("SELECT pg_has_role('$ROLE', '$APP', 'MEMBER')")).toMatch(/^f/);
    await shop.workAsMember(SHOP_WRITES + SHOP_MIGRATION);
  });

  test("tables whose code runs as their owner keep that owner", async () => {
    const shop = await arrange({
      roles: CIRCULAR,
      tables: `CREATE TABLE parents (id int PRIMARY KEY);
        CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
        CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
        CREATE DOMAIN small AS int CHECK (twice(VALUE) < 10);
        CREATE TABLE ruled (id int PRIMARY KEY); CREATE RULE copy AS ON INSERT TO ruled DO INSERT INTO parents VALUES (NEW.id);
        CREATE TABLE indexed (id int PRIMARY KEY); CREATE INDEX ON indexed (twice(id));
        CREATE TABLE checked (id small PRIMARY KEY REFERENCES parents ON UPDATE CASCADE);
        CREATE TABLE triggered (id int PRIMARY KEY REFERENCES parents ON DELETE CASCADE);
        CREATE TRIGGER note BEFORE DELETE ON triggered FOR EACH ROW EXECUTE FUNCTION noted();
        CREATE TABLE harmless (id small PRIMARY KEY REFERENCES parents ON DELETE CASCADE);
        CREATE TRIGGER note BEFORE UPDATE ON harmless FOR EACH ROW EXECUTE FUNCTION noted()`,
    });
    const { message, fix, fix_on } = (await shop.problems()).find(({ code }) => code === "table_ownership")!;
    expect(message.match(/\w+(?= \(the )/g)).toEqual(["checked", "indexed", "ruled", "triggered"]);
    expect([fix, fix_on]).toEqual([expect.stringContaining("connect as the owner"), null]);
  });

  const KEYLESS = `
    CREATE TABLE log (n int, twice int GENERATED ALWAYS AS (2 * n) STORED); CREATE TABLE coded (n int NOT NULL UNIQUE);
    CREATE TABLE parts (n int) PARTITION BY LIST (n); CREATE TABLE parts_1 PARTITION OF parts DEFAULT;
    CREATE UNLOGGED TABLE scratch (n int)`;
  const KEYLESS_TABLES = ["log", "coded", "parts", "scratch"];
  const KEYLESS_WRITES = KEYLESS_TABLES.map(
    (table) =>
      `INSERT INTO ${table} VALUES (1), (2); UPDATE ${table} SET n = 3 WHERE n = 1; DELETE FROM ${table} WHERE n = 2;`,
  ).join("");
  const generated = major >= 18 ? ", publish_generated_columns = stored" : "";

  test.for<[string, string, string[], boolean]>([
    ["is created", "", ["error unlogged_table", "error publication", "error table_privileges"], major >= 18],
    [
      "gains tables and operations",
      `CREATE PUBLICATION mine WITH (publish = 'insert', publish_via_partition_root${generated})`,
      ["error unlogged_table", "error not_published", "error table_privileges", "warning publication_operations"],
      major < 18,
    ],
    [
      "has all tables",
      `CREATE PUBLICATION mine FOR ALL TABLES WITH (publish = 'insert'${generated})`,
      ["error unlogged_table", "error table_privileges", "warning publication_operations"],
      false,
    ],
  ])("keyless tables stay writable when a publication %s", async ([, upstream, expected, replicates]) => {
    const shop = await arrange({
      tables: KEYLESS,
      upstream,
      definition: { publication: "mine", tables: KEYLESS_TABLES },
    });
    expect(await shop.mend(expected)).toContain("coded REPLICA IDENTITY USING INDEX");
    const all = KEYLESS_TABLES.map((table) => `SELECT n FROM ${table}`).join(" UNION ALL ");
    if (!replicates) await shop.work(KEYLESS_WRITES);
    else
      await shop.replicate(
        () => shop.work(KEYLESS_WRITES),
        async () => {
          expect((await shop.read(all)).match(/\d/g)).toEqual(["3", "3", "3", "3"]);
        },
      );
  });

  test.runIf(major >= 18).for<[string, string, string]>([
    ["publication", "CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a) VIRTUAL)", ""],
    ["not_published", "CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a) STORED)", "CREATE PUBLICATION mine"],
    [
      "publication_operations",
      "CREATE TABLE t (a int PRIMARY KEY, b int)",
      "CREATE PUBLICATION mine FOR TABLE t WHERE (b > 0) WITH (publish = 'insert')",
    ],
    [
      "unlogged_table",
      "CREATE UNLOGGED TABLE t (a int, b int GENERATED ALWAYS AS (a) STORED)",
      "CREATE PUBLICATION mine FOR ALL TABLES",
    ],
  ])("the fix of %s is words where no identity would keep a table writable", async ([code, tables, upstream]) => {
    const shop = await arrange({ tables, upstream, definition: { publication: "mine", tables: ["t"] } });
    expect((await shop.problems()).find((problem) => problem.code === code)).toMatchObject({
      fix: expect.stringContaining("public.t"),
      fix_on: null,
    });
  });

  test("left-out tables cause no error, and are logged in order with all that they need", async () => {
    const shop = await arrange({
      tables: `CREATE SCHEMA cache; CREATE SCHEMA other; CREATE UNLOGGED TABLE other.z (n int PRIMARY KEY);
        CREATE UNLOGGED TABLE cache.b (n serial PRIMARY KEY, up int REFERENCES cache.b, z int REFERENCES other.z);
        CREATE UNLOGGED TABLE cache.a (n int REFERENCES cache.b)`,
      upstream: "GRANT CREATE ON DATABASE $DATABASE TO $ROLE; CREATE PUBLICATION theirs FOR ALL TABLES",
      destination: "CREATE SCHEMA cache",
      definition: { tables: { schemas: ["cache"] } },
    });
    await shop.mend([
      "warning unlogged_table",
      "warning table_ownership",
      "warning table_privileges",
      "warning destination_privileges",
      "warning sequence_privileges",
      "warning destination_sequence_privileges",
    ]);
    await shop.work("UPDATE cache.a SET n = n; DELETE FROM cache.b");
  });

  test.runIf(major >= 18).for<[string, string, string]>([
    ["circle", "ALTER TABLE a ADD FOREIGN KEY (n) REFERENCES b", ""],
    ["already holds rows", "", "SET ROLE $ROLE; CREATE TABLE a (n int PRIMARY KEY); INSERT INTO a VALUES (1)"],
  ])("logging is not scripted where it would fail or cause an error: %s", async ([cause, more, destination]) => {
    const shop = await arrange({
      roles: "CREATE ROLE $ROLE IN ROLE $APP",
      tables: `CREATE UNLOGGED TABLE a (n int PRIMARY KEY); CREATE UNLOGGED TABLE b (n int PRIMARY KEY REFERENCES a); ${more}`,
      destination,
    });
    expect(await shop.problems()).toMatchObject([
      { code: "unlogged_table", level: "warning", fix: expect.stringContaining(cause), fix_on: null },
    ]);
  });

  test.runIf(major >= 18)("the sequences that are followed get their rights on both sides, and no others", async () => {
    const shop = await arrange({
      tables: `CREATE SCHEMA numbers; CREATE SEQUENCE numbers.shared INCREMENT 5; CREATE SEQUENCE unrelated;
        CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int DEFAULT nextval('numbers.shared'));
        CREATE TABLE left_out (id serial); CREATE PUBLICATION mine FOR TABLE t; GRANT SELECT ON t TO $ROLE`,
      destination: `CREATE SCHEMA numbers; CREATE SEQUENCE numbers.shared; ALTER SEQUENCE numbers.shared OWNER TO $APP;
        CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME renamed) PRIMARY KEY, n int);
        GRANT ALL ON t TO $ROLE`,
      definition: { publication: "mine", tables: ["t"] },
    });
    const script = await shop.mend([
      "warning sequence_privileges",
      "warning destination_sequence_privileges",
      "warning destination_sequence_ownership",
    ]);
    expect(script).not.toMatch(/unrelated|left_out/);
    await shop.replicate(
      () => shop.work("INSERT INTO t SELECT FROM generate_series(1, 3)"),
      async () => {
        expect(await shop.read("SELECT nextval('renamed'), nextval('numbers.shared')")).toContain("4|16");
      },
    );
  });
});

test("settings come last in the script, since a hosted service refuses them", () => {
  const at = { host: "db", port: 5432, database: "shop", role: "app" };
  const failed = { code: "any", level: "error", message: "" } as const;
  const script = fixScript(
    [
      { ...failed, fix: "ALTER SYSTEM SET wal_level = logical;", fix_on: "upstream" },
      { ...failed, fix: "GRANT CREATE ON DATABASE shop TO app;", fix_on: "destination" },
    ],
    { upstream: at, destination: at, primary: undefined },
  );
  expect(script).toMatch(/On the destination.*GRANT.*On the upstream.*ALTER SYSTEM/s);
});
