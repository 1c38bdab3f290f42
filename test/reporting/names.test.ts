import { expect, test } from "vitest";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { getDefinition } from "../../lib/operations/sources/get-definition";
import { matchSource } from "../../lib/operations/sources/match-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { useRig, type Pair } from "../support/rig";
import { expectVerified, refreshesOf, useWires } from "./wire";

const wired = useWires();
const rig = useRig();

const tablesOf = async (pair: Pair) => (await pair.view()).exports.map(({ table }) => table);

test("excluded tables never arrive, whenever they are made", async () => {
  const pair = await rig.pair(`
    CREATE SCHEMA audit; CREATE SEQUENCE audit.numbers;
    CREATE TABLE audit.log AS SELECT 'SECRET' AS line; CREATE TABLE tmp_a AS SELECT 'SECRET' AS line;
    CREATE TABLE keys AS SELECT 'SECRET' AS line; CREATE TABLE orders AS SELECT 'Visible' AS line;
    CREATE TABLE tmp_parts (line text) PARTITION BY LIST (line); CREATE TABLE part PARTITION OF tmp_parts DEFAULT;`);
  const wire = await wired(rig, pair, { exclude: ["audit.*", " Public.TMP_* ", "keys"] });
  await pair.wait();
  await pair.up.run(`CREATE TABLE audit.later AS SELECT 'SECRET' AS line; INSERT INTO part VALUES ('SECRET');
    ALTER TABLE keys RENAME TO former_keys; CREATE TABLE tmp_items AS SELECT 'Visible' AS line;`);
  await pair.wait();
  expect(await tablesOf(pair)).toEqual(["public.orders"]);
  expect(await pair.down.value("SELECT to_regnamespace('audit')")).toBeNull();
  await expect(addTables(pair.store, pair.name, { tables: ["audit.log"] })).rejects.toMatchObject({
    problem: { code: "table_excluded" },
  });

  await pair.up.run("ALTER TABLE tmp_items RENAME TO items");
  await pair.expectEqual(["public.orders", "public.items"]);
  await wire.expectNoTraceOf("SECRET", "Visible");

  await updateSource(pair.store, pair.name, { exclude: ["public.tmp_*", "public.orders", "keys"] });
  await pair.expectEqual(["audit.log", "audit.later"]);
  expect(await tablesOf(pair)).toEqual(["audit.later", "audit.log", "public.items"]);
  const { id } = await cutOverSource(pair.store, pair.name, { stop_writers: true });
  const job = await pair.jobEnd(id);
  expect(job, JSON.stringify(job)).toMatchObject({ status: "succeeded", result: { safe_to_switch: true } });
});

const SHARD = `
  CREATE EXTENSION citext;
  CREATE TYPE state AS ENUM ('open', 'public.state');
  CREATE FUNCTION inner_slug(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';
  CREATE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN public.inner_slug(inner_slug($1)); END $$;
  CREATE DOMAIN code AS text CHECK (slug(VALUE) = VALUE);
  CREATE SEQUENCE tickets;
  CREATE TABLE orders (id serial PRIMARY KEY, state state DEFAULT 'public.state', states state[], email citext UNIQUE, code code,
    slug text GENERATED ALWAYS AS (slug(email::text)) STORED);
  CREATE INDEX ON orders (slug(code));
  CREATE TABLE events (id int GENERATED ALWAYS AS IDENTITY, day int, state state) PARTITION BY RANGE (day);
  CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10);
  INSERT INTO orders (email, code) VALUES ('A@b', 'x'); INSERT INTO events (day) VALUES (1); SELECT setval('tickets', 7);`;

test("two shards fit in one database, with their types, sequences and functions", async () => {
  const [eu, us] = [await rig.pair(SHARD), await rig.pair(SHARD)];
  await eu.create({ destination_schemas: { public: "eu" } });
  const twin = { destination_url: eu.down.url, destination_schemas: { public: "eu" } };
  await expect(us.create(twin)).rejects.toMatchObject({ problem: { code: "table_owned" } });
  await us.create({ ...twin, destination_schemas: { public: "user" } });
  await Promise.all([eu.wait(), us.wait()]);
  await us.up.run(`ALTER TYPE state ADD VALUE 'paid'; ALTER TABLE orders ADD note text DEFAULT 'none';
    CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (10) TO (20);`);
  await us.up.run(
    "INSERT INTO orders (state, email, code) VALUES ('paid', 'C@d', 'y'); INSERT INTO events (day) VALUES (11)",
  );
  await Promise.all([expectVerified(eu), expectVerified(us)]);

  expect(await refreshesOf(us)).toEqual([]);
  expect(
    await eu.down.query(`SELECT enum_range(NULL::eu.state)::text AS eu, enum_range(NULL::"user".state)::text AS us`),
  ).toEqual([{ eu: "{open,public.state}", us: "{open,public.state,paid}" }]);
  expect(await eu.down.query(`SELECT slug FROM "user".orders WHERE email = 'c@D'`)).toEqual([{ slug: "c@d" }]);
  expect(await eu.down.value(`SELECT count(*)::int FROM "user".events`)).toBe(2);
  expect(
    await eu.down.value(
      "SELECT string_agg(concat(schemaname, '.', sequencename, ' ', last_value), ', ' ORDER BY schemaname, sequencename) FROM pg_sequences WHERE schemaname <> 'tidemark'",
    ),
  ).toBe(
    "eu.events_id_seq 1, eu.orders_id_seq 1, eu.tickets 7, user.events_id_seq 2, user.orders_id_seq 2, user.tickets 7",
  );
  expect(await eu.down.value("SELECT count(*)::int FROM pg_class WHERE relnamespace = 'public'::regnamespace")).toBe(0);
});

test("an alias holds through a rename, and a change of names moves the tables with no copy", async () => {
  const pair = await rig.pair(SHARD);
  const table_rules = [
    { table: "Orders", as: "sales" },
    { table: "events", as: 'log."All events"' },
  ];
  await pair.create({ table_rules });
  await pair.wait();
  await pair.up.run("ALTER TABLE orders RENAME TO purchases; INSERT INTO purchases (email) VALUES ('e@f')");
  await expectVerified(pair);
  expect((await pair.table("purchases")).arrival?.destination_table).toBe("public.sales");
  expect(
    await pair.down.query(
      `SELECT (SELECT count(*)::int FROM log."All events") AS events, last_value::int, 'sales_pkey'::regclass::text AS key FROM sales_id_seq`,
    ),
  ).toEqual([{ events: 1, last_value: 2, key: "sales_pkey" }]);
  expect((await getDefinition(pair.store, pair.name)).definition.table_rules).toEqual(table_rules);
  expect((await matchSource(pair.store, pair.name, { table_rules })).fields).toEqual([]);

  await pair.down.run("CREATE TABLE taken ()");
  await expect(
    updateSource(pair.store, pair.name, { table_rules: [{ table: "purchases", as: "taken" }] }),
  ).rejects.toMatchObject({
    problem: { code: "destination_name_taken" },
  });
  await updateSource(pair.store, pair.name, { table_rules: [], destination_schemas: { public: "eu" } });
  await pair.up.run("INSERT INTO purchases (email) VALUES ('g@h'); INSERT INTO events (day) VALUES (2)");
  await expectVerified(pair);
  expect(
    await pair.down.query(
      "SELECT (SELECT count(*)::int FROM eu.events) AS events, count(*)::int AS orders FROM eu.purchases",
    ),
  ).toEqual([{ events: 2, orders: 3 }]);
  expect(await refreshesOf(pair)).toEqual([]);
});
