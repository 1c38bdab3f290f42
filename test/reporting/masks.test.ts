import fc from "fast-check";
import { expect, test } from "vitest";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { preflight } from "../../lib/operations/preflight/preflight";
import { previewRule } from "../../lib/operations/rules/preview-rule";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { Connection } from "../../lib/postgres/connection";
import { hasherFor, lendMaskKey, maskedSql } from "../../lib/rules/mask";
import { useRig, type Pair } from "../support/rig";
import { columnsOf, expectVerified, useWires, verified } from "./wire";

const wired = useWires();
const rig = useRig();

const PEOPLE = `
  CREATE TYPE diagnosis AS ENUM ('SECRET flu', 'SECRET cold');
  CREATE DOMAIN address AS text NOT NULL CHECK (VALUE LIKE '%@corp.test');
  CREATE TABLE people (
    id uuid PRIMARY KEY, name text NOT NULL, email address UNIQUE, code char(40), token bytea, illness diagnosis,
    phone text NOT NULL DEFAULT 'SECRET default' CHECK (phone <> ''), born timestamptz, notes text,
    shout text GENERATED ALWAYS AS (upper(phone)) STORED, initial text GENERATED ALWAYS AS (left(name, 1)) STORED);
  CREATE UNIQUE INDEX by_lower ON people (lower(email));
  CREATE UNIQUE INDEX by_prefix ON people (left(email, 12));
  ALTER TABLE people ALTER notes SET STORAGE EXTERNAL;
  CREATE TABLE visits (person uuid, email varchar(60), page text);
  CREATE FUNCTION enrol(n int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO people VALUES (md5(n::text)::uuid, 'Visible ' || n, 'SECRET' || n || '@corp.test', 'SECRET ' || n,
      convert_to('SECRET' || n, 'UTF8'), 'SECRET flu', 'SECRET ' || n, now(), repeat('SECRET é', 1000));
    INSERT INTO visits VALUES (md5(n::text)::uuid, 'SECRET' || n || '@corp.test', '/') $$;
  SELECT enrol(n) FROM generate_series(1, 3) n;`;

const RULES = [
  {
    table: "people",
    columns: {
      id: "hash",
      Email: "email",
      code: "hash",
      token: "hash",
      illness: "omit",
      phone: "null",
      born: { value: "2000-01-01" },
      notes: "hash",
    },
  },
  { table: "public.visits", columns: { person: "hash", email: "email" } },
] as any;

async function errorsOf(pair: Pair, definition: object): Promise<string[]> {
  const request = { name: pair.name, upstream_url: pair.up.url, destination_url: pair.down.url, ...definition };
  const { checks } = await preflight(pair.store, request);
  return checks.flatMap(({ level, code, message }) => (level === "error" ? `${code}: ${message}` : []));
}

test("masks agree between copy, stream, parked changes and refresh, and nothing else reaches the destination", async () => {
  const pair = await rig.pair(PEOPLE);
  const wire = await wired(rig, pair, { table_rules: RULES });
  await pair.wait();
  await pair.up.run(`SELECT enrol(4); UPDATE people SET name = 'Visible again', phone = 'SECRET new';
    UPDATE people SET id = md5('moved')::uuid WHERE id = md5('1')::uuid; UPDATE visits SET person = md5('moved')::uuid WHERE person = md5('1')::uuid;
    DELETE FROM people WHERE id = md5('2')::uuid; DELETE FROM visits WHERE person = md5('2')::uuid;`);
  await expectVerified(pair);

  const lock = await pair.down.session("BEGIN; LOCK people");
  await pair.up.run("SELECT enrol(5)");
  await pair.tableBecomes("people", { status: "held" });
  await lock.query("COMMIT");
  await expectVerified(pair);

  const joined = await pair.down.query(
    "SELECT p.* FROM people p JOIN visits v ON (v.person, v.email) = (p.id, p.email)",
  );
  expect(joined).toHaveLength(4);
  expect(joined[0]).toMatchObject({ phone: null, born: new Date("2000-01-01Z"), initial: "V" });
  expect(joined.map(({ email, notes }) => `${email} ${notes}`).join("\n")).toMatch(
    /^([0-9a-f]{32}@example\.invalid [0-9a-f]{32}\n?){4}$/,
  );
  expect(await columnsOf(pair, "people")).toBe("id name email code token phone born notes initial");
  expect((await pair.table("people")).arrival).toMatchObject({
    omitted_columns: ["illness", "shout"],
    left_out: ['unique index "by_prefix"', 'check "people_phone_check"', 'NOT NULL of "phone"'],
  });
  expect(await pair.down.value("SELECT to_regclass('by_lower')::text")).toBe("by_lower");

  await pair.down.run(
    "DELETE FROM visits WHERE ctid = (SELECT min(ctid) FROM visits); UPDATE people SET name = 'Wrong'",
  );
  const differing = await verified(pair);
  expect(differing.tables.map(({ equal }: any) => equal)).toEqual([false, false]);
  expect(JSON.stringify(differing)).not.toContain("SECRET");
  expect((await pair.refresh(["people", "visits"])).result).toMatchObject({ inserted: 1, updated: 4, deleted: 0 });
  await expectVerified(pair);
  await wire.expectNoTraceOf("SECRET", "Visible again");

  const { id } = await cutOverSource(pair.store, pair.name, { stop_writers: true, accept: [] });
  expect((await pair.jobEnd(id)).error).toMatchObject({ code: "source_has_rules" });
  await pair.up.run("SELECT enrol(6)");
  await pair.wait();
  expect(await pair.down.value("SELECT count(*)::int FROM people")).toBe(5);
});

test("a row that crosses a filter is inserted or deleted, in later partitions too, and no upstream write fails", async () => {
  const pair = await rig.pair(`
    CREATE TABLE orders (id int, day int, region text, note text, card text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    ALTER TABLE orders ALTER note SET STORAGE EXTERNAL;
    CREATE TABLE orders_1 PARTITION OF orders FOR VALUES FROM (0) TO (10);
    CREATE TABLE tenants (id int PRIMARY KEY, name text);
    INSERT INTO tenants VALUES (1, 'Visible'), (2, 'SECRET');
    INSERT INTO orders VALUES (1, 1, 'eu', 'Visible', 'SECRET'), (2, 1, 'us', 'SECRET', 'SECRET'), (3, 1, 'us', repeat('long', 2000), 'SECRET');`);
  const table_rules = [
    { table: "orders", where: "region = 'eu' AND region <> 'SECRET' -- Europe", columns: { card: "omit" as const } },
    { table: "tenants", where: "id = 1" },
  ];
  const wire = await wired(rig, pair, { table_rules });
  await pair.wait();
  const identities = () =>
    pair.up.value(
      "SELECT string_agg(relreplident, '' ORDER BY relname) FROM pg_class WHERE relname IN ('orders_1', 'tenants')",
    );
  expect(await identities()).toBe("fd");

  await pair.up
    .run(`UPDATE orders SET region = 'us', note = 'SECRET' WHERE id = 1; UPDATE orders SET region = 'eu' WHERE id = 3;
    UPDATE orders SET note = 'SECRET too' WHERE id = 2; UPDATE tenants SET name = name || '!';
    ALTER TABLE orders RENAME region TO area; ALTER TABLE orders RENAME card TO pan;
    CREATE TABLE orders_2 PARTITION OF orders FOR VALUES FROM (10) TO (20);
    INSERT INTO orders VALUES (4, 11, 'eu', 'Visible', 'SECRET'), (5, 11, 'us', 'SECRET', 'SECRET');`);
  await expectVerified(pair);
  await pair.up.run("UPDATE orders SET area = 'eu', note = 'now' WHERE id = 5; DELETE FROM orders WHERE id IN (2, 4)");
  await expectVerified(pair);
  expect(await pair.down.query("SELECT id, length(note) FROM orders ORDER BY id")).toEqual([
    { id: 3, length: 8000 },
    { id: 5, length: 3 },
  ]);
  await wire.expectNoTraceOf("SECRET", "Visible!");

  await deleteSource(pair.store, pair.name, {});
  pair.isCreated = false;
  expect(await identities()).toBe("dd");
});

test("preflight refuses rules that cannot work, and changes nothing", async () => {
  const pair = await rig.pair(`${PEOPLE}
    CREATE TABLE shared (id int PRIMARY KEY, kind text, short varchar(20), amount int);
    CREATE PUBLICATION theirs FOR TABLE shared (id, kind);
    CREATE TABLE parts (region text) PARTITION BY LIST (region);
    CREATE TABLE part PARTITION OF parts FOR VALUES IN ('eu');`);
  const cases: [object, RegExp][] = [
    [{ table: "nobody" }, /^unknown_table/],
    [{ table: "people", columns: { mail: "omit" } }, /no column "mail"/],
    [{ table: "people", columns: { id: "null" } }, /a part of the key/],
    [{ table: "people", columns: { id: "omit" } }, /a part of the key/],
    [{ table: "people", columns: { email: "hash", EMAIL: "omit" } }, /twice/],
    [{ table: "people", columns: { phone: "null", shout: "copy" } }, /would give it away/],
    [{ table: "shared", columns: { short: "hash" } }, /takes 32 characters/],
    [{ table: "shared", columns: { amount: "hash" } }, /not text, uuid or bytea/],
    [{ table: "shared", columns: { amount: { value: "many" } } }, /does not fit/],
    [{ table: "shared", columns: { short: { value: "x".repeat(21) } } }, /too long/],
    [{ table: "parts", columns: { region: "hash" } }, /partitioned by it/],
    [{ table: "shared", where: "kind = 'a'" }, /^row_filter.*"theirs" has a column list/],
    [{ table: "people", where: "born > now()" }, /^row_filter: PostgreSQL rejects/],
    [{ table: "people", where: "nothing = 1" }, /^row_filter: PostgreSQL rejects/],
    [{ table: "people", as: "visits" }, /would both be public.visits/],
  ];
  for (const [rule, cause] of cases)
    expect(await errorsOf(pair, { table_rules: [rule] })).toEqual([expect.stringMatching(cause)]);
  expect(await errorsOf(pair, { table_rules: [...RULES, { table: "shared", where: "id > 1" }] })).toEqual([]);
  await expect(
    errorsOf(pair, { table_rules: [{ table: "people", where: "true), visits WHERE (true" }] }),
  ).rejects.toThrow(/one expression/);
  expect(await pair.up.query("SELECT pubname FROM pg_publication")).toEqual([{ pubname: "theirs" }]);

  const shown = await previewRule(pair.store, {
    url: pair.up.url,
    rule: { ...RULES[0], where: "name <> 'Visible 1'" },
  });
  expect(shown.sample?.rows.map((row) => row[1])).toEqual(["Visible 2", "Visible 3"]);
  expect(JSON.stringify(shown)).not.toContain("SECRET");
  expect(shown.columns[0]).toEqual({
    name: "id",
    type: "uuid",
    is_key: true,
    rule_key: "id",
    choices: ["copy", "hash", "email"],
  });
});

test("the worker's hash of any value is the server's", async () => {
  const pair = await rig.pair();
  const key = "ab".repeat(32);
  const text = fc.string({ unit: "binary", maxLength: 30 }).filter((one) => !one.includes("\0"));
  const values = [
    [
      "text",
      "text",
      fc.oneof(
        text,
        text.map((one) => one.repeat(200)),
      ),
    ],
    ["padded", "character(60)", text],
    ["uuid", "uuid", fc.uuid()],
    ["bytea", "bytea", fc.uint8Array().map((bytes) => `\\x${Buffer.from(bytes).toString("hex")}`)],
  ] as const;
  await Connection.using(pair.up.url, { applicationName: "test" }, async (connection) => {
    await connection.execute("BEGIN");
    for (const kind of ["hash", "email"] as const)
      for (const [form, type, arbitrary] of values) {
        const treatment = { kind, form, type, keyId: "" };
        const restriction = { columns: [{ name: "v", treatment }] } as any;
        await lendMaskKey(connection, restriction, key);
        const rows = await connection.rows<{ value: string; mask: string }>(
          `SELECT format('%s', v) AS value, rtrim(format('%s', ${maskedSql(restriction, "v")})) AS mask FROM unnest($1::${type}[]) v`,
          [fc.sample(arbitrary, { seed: 17, numRuns: 200 })],
        );
        const hasher = hasherFor(treatment, key);
        expect(rows.map(({ value }) => hasher(Buffer.from(`--${value}`), 2, Buffer.byteLength(value) + 2))).toEqual(
          rows.map(({ mask }) => mask),
        );
      }
  });
});
