import { expect, test } from "vitest";
import { CHANGE_BYTES_MAX } from "../../lib/domain/limits";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { Connection } from "../../lib/postgres/connection";
import { lookForWrites, readDecodablePosition } from "../../lib/upstream/cutover/late-writes";
import { peekLastCommit } from "../../lib/upstream/stream/continuity";
import { OWNER, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";

const settings = { default_toast_compression: "lz4" };
const rig = useRig({ upstream: { settings }, destination: { settings } });

const tables = (type = "text") => `
  CREATE TABLE ill (id int PRIMARY KEY, v ${type}); CREATE TABLE beside (id serial PRIMARY KEY, v text);
  CREATE TABLE apart (id serial PRIMARY KEY); INSERT INTO ill VALUES (0, 'fine');`;
const OTHERS = ["public.beside", "public.apart"];
const encoded = (encoding: string) => `ENCODING '${encoding}' LC_COLLATE 'C' LC_CTYPE 'C' TEMPLATE template0`;

/** One transaction that writes `beside` on both sides of the value, between two that write `apart`. */
const write = (value: string, id = 1) => `
  INSERT INTO apart DEFAULT VALUES;
  BEGIN; INSERT INTO beside (v) VALUES ('before'); INSERT INTO ill VALUES (${id}, ${value});
  INSERT INTO beside (v) VALUES ('after'); COMMIT;
  INSERT INTO apart DEFAULT VALUES;`;

async function refreshedTables(pair: Pair) {
  const rows = await rig.engine.storeServer.query(
    "postgres",
    `SELECT DISTINCT event ->> 'table' AS name FROM tidemark_store.events JOIN tidemark_store.sources s ON s.id = source_id
     WHERE s.name = $1 AND event ->> 'code' = 'table_refreshed' ORDER BY 1`,
    [pair.name],
  );
  return rows.map(({ name }) => name);
}

const expectRefreshed = (pair: Pair, names: string[]) =>
  until("the refreshes are reported", async () => {
    expect(await refreshedTables(pair)).toEqual(names.map((name) => `public.${name}`));
    return true;
  });

async function verify(pair: Pair): Promise<Record<string, unknown>> {
  const { result } = await pair.jobEnd((await verifySource(pair.store, pair.name, {})).id);
  return Object.fromEntries((result as any).tables.map((row: any) => [row.table, row.error?.code ?? row.equal]));
}

async function recreateDestination({ down }: Pair, encoding: string) {
  await down.server.query("postgres", `DROP DATABASE ${down.database}`);
  await down.server.createDatabase(down.database, `OWNER ${OWNER} ${encoded(encoding)}`);
}

test.each([
  { from: "UTF8", to: "LATIN1", value: "'€'", named: "0xe2 0x82 0xac" },
  // As they stand, these two bytes would pass for UTF-8.
  { from: "WIN1252", to: "UTF8", value: "chr(195) || chr(129)", named: "0x81" },
])("a byte that cannot go from $from to $to holds its table alone", async ({ from, to, value, named }) => {
  // With no key, the update that mends it would be counted late, and could have it refreshed too.
  const late = `CREATE TABLE late AS SELECT 1 AS id, ${value} AS v; ALTER TABLE late ADD PRIMARY KEY (id);
    CREATE TABLE "größe" ("é" text PRIMARY KEY);`;
  const pair = await rig.pair(`SET client_encoding = UTF8; ${tables()} ${late}`, { database: encoded(from) });
  await recreateDestination(pair, to);
  await (await pair.create()).wait(["public.ill", 'public."größe"', ...OTHERS]);
  const rejected = { code: "value_rejected", message: expect.stringContaining(named) };
  await pair.tableBecomes("late", { status: "failed", error: rejected });

  await pair.up.run(
    `SET client_encoding = UTF8; ${write(value)} INSERT INTO "größe" VALUES ('Ünï'); ${write(value, 2)}`,
  );
  await pair.tableBecomes("ill", { status: "held", error: rejected });
  await pair.expectEqual([...OTHERS, 'public."größe"']);
  expect(await pair.refresh(["ill"])).toMatchObject({ status: "failed", error: rejected });
  expect(await pair.down.query("SELECT id FROM ill")).toEqual([{ id: 0 }]);

  await pair.up.run("UPDATE late SET v = 'mended'; UPDATE ill SET v = 'mended'");
  expect(await pair.refresh(["ill"])).toMatchObject({ status: "succeeded" });
  await pair.tableBecomes("late", { status: "streaming" });
  await pair.expectEqual();
  await expectRefreshed(pair, ["ill"]);
});

test("a name or a default that the destination's encoding lacks stops its table alone", async () => {
  const pair = await rig.pair(tables());
  await recreateDestination(pair, "LATIN1");
  await (await pair.create()).wait();
  await pair.up.run(`CREATE TABLE "€" (id serial PRIMARY KEY); CREATE TABLE priced (unit text DEFAULT '€');
    ALTER TABLE ill ADD "€" int; ${write("'more'")}`);
  const named = { message: expect.stringContaining("0xe2 0x82 0xac") };
  for (const table of ['"€"', "priced"]) await pair.tableBecomes(table, { status: "failed", error: named });
  await pair.tableBecomes("ill", { status: "held" });
  await pair.killWorker();
  await pair.up.run(write("'more'", 2));
  await pair.expectEqual(OTHERS);

  await pair.up.run(`DROP TABLE "€", priced; ALTER TABLE ill RENAME "€" TO euro`);
  await pair.tableBecomes("ill", { status: "streaming" });
  await pair.expectEqual();
});

const NO_CHARACTER = "convert_from('\\xa9a1', 'EUC_JP')";

test("a transaction that the upstream cannot send is stepped past, and its tables are refreshed", async () => {
  const pair = await (await rig.pair(tables(), { database: encoded("EUC_JP") })).create();
  await pair.wait();
  const { slot } = (await pair.view()).upstream;
  await pair.up.query(`SELECT pg_copy_logical_replication_slot('${slot}', 'earlier')`);
  await pair.up.run(write(NO_CHARACTER));
  await pair.up.run(`BEGIN; INSERT INTO ill VALUES (2, ${NO_CHARACTER}); TRUNCATE beside; COMMIT`);
  await pair.expectEqual(OTHERS);
  await pair.tableBecomes("ill", {
    status: "held",
    error: { code: "undecodable_change", message: expect.stringContaining("0xa9 0xa1") },
  });

  // A crash of the upstream takes its slot back, to before what was stepped past.
  await rig.engine.restart(async () => {
    await until("the slot is free", () => pair.up.query(`SELECT pg_drop_replication_slot('${slot}')`));
    await pair.up.query(`SELECT pg_copy_logical_replication_slot('earlier', '${slot}')`);
    await pair.up.query("SELECT pg_drop_replication_slot('earlier')");
  });
  await pair.up.run("INSERT INTO beside DEFAULT VALUES; INSERT INTO apart DEFAULT VALUES");
  await pair.expectEqual(OTHERS);
  expect(await pair.down.query("SELECT id FROM ill")).toEqual([{ id: 0 }]);

  await pair.up.run("UPDATE ill SET v = 'mended'");
  await pair.expectEqual();
  await expectRefreshed(pair, ["beside", "ill"]);
});

test("where not even its tables can be learnt, every table is refreshed", async () => {
  // An array of aclitem has no binary form.
  const script = `${tables()} ALTER TABLE beside ADD grants aclitem[] DEFAULT '{app=r/app}'`;
  const pair = await (await rig.pair(script, { database: encoded("EUC_JP") })).create();
  await pair.wait();
  await pair.up.run(`BEGIN; INSERT INTO ill VALUES (1, ${NO_CHARACTER}); DELETE FROM ill WHERE id = 1;
    INSERT INTO beside DEFAULT VALUES; COMMIT`);
  await pair.expectEqual();
  await expectRefreshed(pair, ["apart", "beside", "ill"]);
});

test("a write that the upstream cannot send counts after a cutover and in a recovery", async () => {
  const { up } = await rig.pair(`${tables()} CREATE PUBLICATION p FOR TABLE ill`, { database: encoded("EUC_JP") });
  await Connection.using(up.url, { applicationName: "test" }, async (upstream) => {
    await upstream.execute("SELECT pg_create_logical_replication_slot('peeked', 'pgoutput', true)");
    await up.run(`SET synchronous_commit = on; INSERT INTO ill VALUES (1, ${NO_CHARACTER})`);
    const position = await readDecodablePosition(upstream);
    const xid = Number(await up.value("SELECT xmin::text FROM ill WHERE id = 1"));
    expect(await peekLastCommit(upstream, "peeked", ["p"], position)).toMatchObject({ xid });
    expect(await upstream.row("SHOW client_encoding")).toEqual({ client_encoding: "UTF8" });
    // Last, since an error takes a temporary slot with it.
    expect(await lookForWrites(upstream, "peeked", ["p"], position, null)).toMatchObject({ hasWrites: true });
  });
});

test("a regclass is copied and refreshed beside an index whose function has unqualified names", async () => {
  const pair = await rig.pair(`CREATE TABLE t (id int PRIMARY KEY, title text, subject regclass);
    CREATE FUNCTION inner_slug(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';
    CREATE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE sql SET search_path = public AS 'SELECT inner_slug($1)';
    CREATE INDEX ON t (slug(title)); ALTER FUNCTION slug RESET search_path; INSERT INTO t VALUES (1, 'One', 't')`);
  await (await pair.create()).expectEqual();
  expect(await pair.refresh(["t"])).toMatchObject({ status: "succeeded" });
  expect(await verify(pair)).toEqual({ "public.t": true });
});

async function expectSameValues(pair: Pair) {
  const sql = "SELECT id, length(v), md5(v) FROM ill ORDER BY id";
  expect(await pair.down.query(sql)).toEqual(await pair.up.query(sql));
}

const bytes = (count: number) => `convert_to(repeat(repeat('tidemark', 128), ${Math.ceil(count / 1024)}), 'UTF8')`;

test("a change past the stream's limit reaches its table by a refresh, and no other table leaves the stream", async () => {
  const pair = await (await rig.pair(tables("bytea"))).create();
  await pair.wait();
  await pair.up.run(write(bytes(CHANGE_BYTES_MAX / 2)));
  await pair.wait();
  await pair.expectEqual(OTHERS);
  await expectSameValues(pair);
  await expectRefreshed(pair, ["ill"]);
  expect(await pair.eventCodes()).toContain("change_too_large");
});

test("long values verify as equal across encodings, and as different by their last byte", async () => {
  // The second text is long in UTF-8 alone.
  const pair = await rig.pair(`${tables()} CREATE TABLE blobs AS SELECT ${bytes(5e6)} AS v;
    INSERT INTO ill VALUES (1, repeat('x', 5000000)), (2, repeat(chr(233), 3000000))`);
  await recreateDestination(pair, "LATIN1");
  await (await pair.create()).wait();
  expect(await verify(pair)).toMatchObject({ "public.ill": true, "public.blobs": true });
  await pair.down.run(`UPDATE ill SET v = left(v, -1) || 'y' WHERE id = 2;
    UPDATE blobs SET v = set_byte(v, length(v) - 1, 0)`);
  expect(await verify(pair)).toMatchObject({ "public.ill": false, "public.blobs": false });
});

// Each takes gigabytes of memory.
test.runIf(process.env.TIDEMARK_TEST_HUGE).each([
  { type: "bytea", value: bytes(600e6), refreshed: ["beside", "ill"] },
  { type: "text", value: "repeat(repeat(E'tide\\n\\\\\\t.', 125), 600000)", refreshed: ["ill"] },
])(
  "600 MB of $type are copied exactly, by a snapshot and from the stream",
  async ({ type, value, refreshed }) => {
    const pair = await (await rig.pair(`${tables(type)} INSERT INTO ill VALUES (-1, ${value})`)).create();
    await pair.wait(undefined, 300);
    await pair.up.run(`${write(value)} UPDATE ill SET id = -2 WHERE id = -1`);
    await pair.wait(undefined, 300);
    await pair.expectEqual(OTHERS);
    await expectSameValues(pair);
    await expectRefreshed(pair, refreshed);
    expect(await verify(pair)).toEqual({
      "public.apart": true,
      "public.beside": true,
      "public.ill": true,
    });
  },
  900_000,
);
