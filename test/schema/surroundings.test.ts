import { expect, test } from "vitest";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { useRig, type Pair } from "../support/rig";

const rig = useRig({ upstream: { major: 14 } });

const setForDatabase = (setting: string) =>
  `SELECT format($$ALTER DATABASE %I SET ${setting}$$, current_database()) \\gexec\nSET ${setting};`;

async function expectVerified(pair: Pair) {
  const job = await pair.jobEnd((await verifySource(pair.store, pair.name, {})).id);
  expect(job).toMatchObject({ error: null, result: { equal: true } });
}

test("checks, domains, generated columns and indexes run in the upstream database's time zone", async () => {
  const visit = (id: number) => `INSERT INTO visit VALUES (${id}, '2024-03-0${id} 01:00+09', '2024-03-0${id}');`;
  const pair = await rig.pair(`${setForDatabase("timezone = 'Asia/Tokyo'")}
    CREATE DOMAIN night AS timestamptz CHECK (extract(hour FROM VALUE) < 6);
    CREATE FUNCTION day_of(timestamptz) RETURNS date LANGUAGE sql IMMUTABLE AS 'SELECT $1::date';
    CREATE TABLE visit (id int PRIMARY KEY, at night, day date CHECK (at::date = day),
      made date GENERATED ALWAYS AS (day_of(at)) STORED);
    CREATE INDEX ON visit (day_of(at)); ${visit(1)}`);
  await (await pair.create()).wait();
  await pair.up.run(`${visit(2)} UPDATE visit SET at = at + '1 hour' WHERE id = 1`);
  await pair.wait();
  await pair.up.run(`ALTER TABLE visit ADD CHECK (extract(day FROM at) = id); ${visit(3)}`);
  await pair.wait();
  expect(await pair.eventCodes()).not.toContain("table_refreshed");
  await pair.down.run("DELETE FROM visit WHERE id = 2");
  expect(await pair.refresh(["visit"])).toMatchObject({ result: { inserted: 1, updated: 0 } });
  await pair.expectEqual();
  await expectVerified(pair);
  const indexed = "SET enable_seqscan = off; SELECT id FROM visit WHERE day_of(at) = '2024-03-01'";
  expect(await pair.down.run(indexed)).toMatch(/\b1\b/);
});

test("a time zone that the destination does not know is warned of, and holds up no table", async () => {
  const pair = await (await rig.pair("CREATE TABLE t (at timestamptz PRIMARY KEY)")).create();
  await pair.wait();
  // Both servers have the same zones, so the setting is written past the upstream's own check.
  await pair.up.query(`INSERT INTO pg_db_role_setting
    SELECT oid, 0, '{TimeZone=Moon/Base}' FROM pg_database WHERE datname = current_database()`);
  await pair.up.query("INSERT INTO t VALUES (now())");
  await pair.wait();
  await pair.becomes({ warnings: expect.arrayContaining([expect.objectContaining({ code: "time_zone_unknown" })]) });
  expect(await pair.down.value("SELECT count(*)::int FROM t")).toBe(1);
});

test("functions get the upstream's path, and Tidemark's own SQL calls none of the functions on it", async () => {
  const trap = (signature: string) =>
    `CREATE FUNCTION lib.${signature} LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''the wrong function''; END';`;
  const schema = `CREATE SCHEMA lib; SET search_path = public, lib;
    CREATE FUNCTION lib.twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 2';
    CREATE FUNCTION outer_twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT twice($1)';
    CREATE TABLE item (id int PRIMARY KEY, v int CHECK (outer_twice(v) > 0), w int GENERATED ALWAYS AS (outer_twice(v)) STORED);
    CREATE TABLE tag (name varchar(9)); ALTER TABLE tag REPLICA IDENTITY FULL;
    ${trap("unnest(text[]) RETURNS SETOF text")} ${trap("format(text, int, int) RETURNS text")}
    ${trap("format(text, text, regclass) RETURNS text")} ${trap("convert_to(text, text) RETURNS bytea")}
    ${trap("same(varchar, varchar) RETURNS boolean")}
    CREATE OPERATOR lib.= (FUNCTION = lib.same, LEFTARG = varchar, RIGHTARG = varchar);`;
  const pair = await rig.pair(`${schema} ${setForDatabase("search_path = public, lib")}
    INSERT INTO item VALUES (1, 1), (2, 2); INSERT INTO tag VALUES ('a'), ('b'), ('c')`);
  await pair.down.run(schema);
  await (await pair.create()).wait();
  await pair.up.run("INSERT INTO item VALUES (3, 3); UPDATE item SET v = v + 1; DELETE FROM tag WHERE name < 'c'");
  await pair.expectEqual();
  await pair.up.run("BEGIN; TRUNCATE item; INSERT INTO item VALUES (4, 4), (5, 5); COMMIT");
  await pair.wait();
  await pair.down.run("DELETE FROM item WHERE id = 4");
  expect(await pair.refresh(["item"])).toMatchObject({ result: { inserted: 1 } });
  await pair.expectEqual();
  await expectVerified(pair);
});

test("an extension whose functions name no schema is copied, refreshed and verified", async () => {
  const pair = await rig.pair("", { destination: rig.upstream });
  for (const side of [pair.up, pair.down])
    await side.query("CREATE EXTENSION cube; CREATE EXTENSION earthdistance VERSION '1.1'");
  await pair.up
    .run(`CREATE TABLE site (id int PRIMARY KEY, lat float8, spot earth GENERATED ALWAYS AS (ll_to_earth(lat, 5)) STORED);
    CREATE INDEX ON site USING gist (ll_to_earth(lat, 0)); INSERT INTO site VALUES (1, 50)`);
  await (await pair.create()).wait();
  await pair.up.run("TRUNCATE site; INSERT INTO site VALUES (2, 60)");
  await pair.wait();
  expect(await pair.refresh(["site"])).toMatchObject({ error: null, result: { inserted: 0, updated: 0 } });
  await expectVerified(pair);
});

test("a verification finds stored generated values that differ, and a refresh mends those rows alone", async () => {
  const times = (n: number) =>
    `CREATE OR REPLACE FUNCTION scaled(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 * ${n}';`;
  const columns = "v int, g int GENERATED ALWAYS AS (scaled(v)) STORED";
  const pair =
    await rig.pair(`${times(2)} CREATE TABLE keyed (${columns}, PRIMARY KEY (v)); CREATE TABLE bare (${columns});
    INSERT INTO keyed VALUES (1), (2); INSERT INTO bare VALUES (1), (2), (2)`);
  await (await pair.create()).wait();
  await pair.down.run(`${times(3)} UPDATE keyed SET v = v WHERE v = 1; UPDATE bare SET v = v WHERE v = 1; ${times(2)}`);
  const job = await pair.jobEnd((await verifySource(pair.store, pair.name, {})).id);
  expect(job.result).toMatchObject({ equal: false, tables: [{ equal: false }, { equal: false }] });
  expect(await pair.refresh(["keyed", "bare"])).toMatchObject({ result: { inserted: 0, updated: 2, deleted: 0 } });
  await pair.expectEqual();
  await expectVerified(pair);
});

test("a table whose refresh keeps failing shows that failure", async () => {
  const sane = (test: string) =>
    `CREATE OR REPLACE FUNCTION sane(int) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT ${test}';`;
  const pair = await rig.pair(`${sane("true")} CREATE TABLE gauge (v int PRIMARY KEY CHECK (sane(v)))`);
  await (await pair.create()).wait();
  await pair.down.run(sane("$1 < 10"));
  await pair.up.run("INSERT INTO gauge VALUES (10)");
  const error = { code: "constraint_violated", message: expect.stringContaining("gauge_v_check") };
  await pair.tableBecomes("gauge", { status: "held", refreshing: true, error });
  await pair.down.run(sane("true"));
  await pair.expectEqual();
});
