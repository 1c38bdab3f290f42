import { expect, onTestFinished, test } from "vitest";
import { preflight } from "../../lib/operations/preflight/preflight";
import { Connection } from "../../lib/postgres/connection";
import { readIdentityLimits } from "../../lib/schema/read/identity-limits";
import { readPublication } from "../../lib/schema/read/publication";
import { inRangeSql } from "../../lib/upstream/table-reading";
import { CASES } from "../support/cases";
import { startPostgres } from "../support/postgres";
import { useRig, type Pair } from "../support/rig";

const rig = useRig({ upstream: { major: 12 } });

async function findings(pair: Pair, definition: object = {}) {
  const request = { name: pair.name, upstream_url: pair.up.url, destination_url: pair.down.url, ...definition };
  return (await preflight(pair.store, request)).checks.filter(({ level }) => level !== "ok");
}

async function connect(url: string, settings?: Record<string, string>) {
  const connection = await Connection.open(url, { applicationName: "test", settings });
  onTestFinished(() => connection.close());
  return connection;
}

const PARTITIONED = `CREATE TABLE bill (id int PRIMARY KEY) PARTITION BY RANGE (id);
  CREATE TABLE bill_0 PARTITION OF bill FOR VALUES FROM (0) TO (10); CREATE TABLE bill_1 PARTITION OF bill DEFAULT;
  CREATE TABLE item (id int PRIMARY KEY); CREATE TABLE note (id int PRIMARY KEY)`;

test("preflight says what 12 lacks, and its fix publishes a partitioned table by its partitions", async () => {
  const pair = await rig.pair(`${PARTITIONED}; CREATE PUBLICATION mine FOR TABLE item`);
  expect(await findings(pair)).toMatchObject([
    { level: "warning", code: "upstream_version" },
    { level: "warning", code: "wal_bound", fix: expect.stringContaining("wal_bytes_max"), fix_on: null },
  ]);

  const definition = { publication: "mine", tables: ["bill", "item"] };
  const [unpublished] = await findings(pair, definition);
  expect(unpublished).toMatchObject({ level: "error", code: "not_published" });
  await pair.up.run(unpublished!.fix!);
  await (await pair.create(definition)).wait();
  await pair.up.run("INSERT INTO bill VALUES (1), (11)");
  await pair.expectEqual(["public.bill_0", "public.bill_1"]);
});

test("a standby of 12 is refused", async () => {
  const pair = await rig.pair("CREATE TABLE item (id int PRIMARY KEY)");
  const standby = await startPostgres({ standbyOf: rig.upstream });
  onTestFinished(() => standby.destroy());
  const definition = { upstream_url: standby.url(pair.name, "app"), primary_url: pair.up.url };
  expect(await findings(pair, definition)).toMatchObject([{ level: "error", code: "standby_version" }]);
});

test("without range scans a range has every row of its pages, and reads no other page", async () => {
  // With no column, a page holds as many rows as it can.
  const pair = await rig.pair("CREATE TABLE bare (); INSERT INTO bare SELECT FROM generate_series(1, 291 * 20)");
  const reader = await connect(pair.up.url);
  const sql = `SELECT ctid::text FROM public.bare WHERE ${inRangeSql(reader, { first: 9, end: 12 })}`;
  const rows = await reader.rows(sql);
  expect([rows.length, rows[0], rows.at(-1)]).toEqual([3 * 291, { ctid: "(9,1)" }, { ctid: "(11,291)" }]);
  expect(JSON.stringify(await reader.rows(`EXPLAIN ${sql}`))).toContain("Tid Scan");
});

test("an update that an old minor version sends without its key is not lost", async () => {
  const { before, after } = CASES.find(({ name }) => name === "toasted-key")!;
  const pair = await (await rig.pair(before)).create();
  await pair.wait();
  await pair.up.run(after);
  await pair.expectEqual();
});

test("a table of 19's EXCEPT list is not in the publication, nor are its partitions", async () => {
  // No 19 is to be had. A table ahead of the catalog on the path stands in for its pg_publication_rel.
  const pair = await rig.pair(PARTITIONED, { upstream: rig.destination });
  await pair.up.query(`CREATE PUBLICATION everything FOR ALL TABLES; CREATE PUBLICATION one FOR TABLE note;
    CREATE SCHEMA v19; CREATE VIEW v19.pg_publication_rel AS
      SELECT *, false AS prexcept FROM pg_catalog.pg_publication_rel
      UNION ALL SELECT excepted::oid, oid, excepted::oid, NULL, NULL, true
      FROM pg_publication, unnest('{bill,note}'::regclass[]) excepted WHERE puballtables`);
  const connection = await connect(rig.destination.url(pair.name), { search_path: "v19, pg_catalog" });
  connection.versionNumber = 190_000;

  const tables = await pair.up.query("SELECT oid, relname FROM pg_class WHERE relname IN ('bill_0', 'item', 'note')");
  const oidOf = (name: string) => tables.find(({ relname }) => relname === name).oid;
  expect((await readPublication(connection, "everything"))!.tables).toMatchObject([{ oid: oidOf("item") }]);
  expect((await readPublication(connection, "one"))!.tables).toMatchObject([{ oid: oidOf("note") }]);
  const limits = await readIdentityLimits(
    connection,
    tables.map(({ oid }) => oid),
  );
  expect(
    Object.fromEntries(limits.map(({ name, publications }) => [name, publications.map((one) => one.name)])),
  ).toEqual({
    bill_0: [],
    item: ["everything"],
    note: ["one"],
  });
});
