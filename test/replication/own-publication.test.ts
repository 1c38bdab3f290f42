import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { TestPostgres } from "../support/postgres";
import { startOwnedPostgres, useRig } from "../support/rig";
import { fails, recover } from "./standby-servers";

const rig = useRig();

test("row filters and column lists hold for the copy, the stream and a refresh", async () => {
  const pair = await rig.pair(`CREATE TABLE t (id int PRIMARY KEY, v text, secret text); CREATE TABLE other (id int);
    INSERT INTO t SELECT g, 'old', 's' FROM generate_series(1, 6) g;
    CREATE PUBLICATION "my 'pub" FOR TABLE t (id, v) WHERE (id % 2 = 0)`);
  await (await pair.create({ publication: "my 'pub" })).wait();
  await pair.up.run(
    "INSERT INTO t VALUES (7, 'new'), (8, 'new'); UPDATE t SET id = 10 WHERE id = 1; UPDATE t SET id = 11 WHERE id = 2",
  );
  await pair.wait();
  const rows = "SELECT string_agg(t::text, ' ' ORDER BY id) FROM t";
  expect(await pair.down.value(rows)).toBe("(4,old) (6,old) (8,new) (10,old)");
  expect((await pair.view()).exports.map(({ table }) => table)).toEqual(["public.t"]);
  expect(await pair.refresh(["t"])).toMatchObject({ result: { inserted: 0, updated: 0, deleted: 0 } });

  await pair.up.run(`ALTER PUBLICATION "my 'pub" SET TABLE t (id, v, secret) WHERE (id > 8)`);
  await pair.wait();
  expect(await pair.down.value(rows)).toBe("(10,old,s) (11,old,s)");
  expect(await pair.up.query("SELECT pubname FROM pg_publication")).toEqual([{ pubname: "my 'pub" }]);
});

test("an upstream lock on a table with a row filter stops no other table", async () => {
  const pair = await rig.pair(`CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY);
    CREATE PUBLICATION p FOR TABLE t WHERE (id > 5), other`);
  await (await pair.create({ publication: "p" })).wait();
  await pair.up.session("BEGIN; LOCK TABLE t");
  await pair.up.run("INSERT INTO other VALUES (1)");
  await pair.expectEqual(["public.other"]);
});

test("a publication that left an operation out for a while has its tables refreshed", async () => {
  const pair = await rig.pair(
    "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE PUBLICATION p FOR TABLE t",
  );
  await (await pair.create({ publication: "p" })).wait();
  await pair.up.run(`BEGIN; ALTER PUBLICATION p SET (publish = 'insert'); DELETE FROM t;
    ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate'); COMMIT`);
  await pair.expectEqual();
});

test("Tidemark's own publications are watched alike, and are put right, but a new table refreshes no other", async () => {
  const pair = await rig.pair("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
  await (await pair.create()).wait();
  await pair.up.run("CREATE TABLE later (id int PRIMARY KEY)");
  await pair.expectEqual();
  await pair.wait();
  expect(await pair.eventCodes()).not.toContain("table_refreshed");

  const { slot } = (await pair.view()).upstream;
  await pair.up.run(`BEGIN; ALTER PUBLICATION ${slot}_updates SET (publish = 'update'); DELETE FROM t;
    ALTER PUBLICATION ${slot}_updates SET (publish = 'update, delete'); COMMIT`);
  await pair.expectEqual();

  await pair.up.run(`ALTER PUBLICATION ${slot}_inserts SET (publish = 'truncate')`);
  await pair.wait();
  await pair.up.run("INSERT INTO t VALUES (2)");
  await pair.expectEqual();
});

test("a row that enters a filter without its out-of-line value is not written as NULL", async () => {
  const pair =
    await rig.pair(`CREATE TABLE t (id int PRIMARY KEY, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t VALUES (1, repeat('x', 9000)); CREATE PUBLICATION p FOR TABLE t WHERE (id > 5)`);
  await (await pair.create({ publication: "p" })).wait();
  await pair.up.run("UPDATE t SET id = 6");
  await pair.expectEqual();
});

test("through the partition root, rows arrive in one table, and so does what the stream does not send", async () => {
  const pair = await rig.pair(`CREATE TABLE r (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10); CREATE TABLE r2 (v text, id int NOT NULL);
    ALTER TABLE r ATTACH PARTITION r2 FOR VALUES FROM (10) TO (20); INSERT INTO r VALUES (1, 'a'), (2, 'b'), (11, 'c');
    CREATE PUBLICATION p FOR TABLE r WITH (publish_via_partition_root)`);
  const expectSameRows = async () => {
    await pair.wait();
    expect(await pair.down.query("SELECT * FROM r ORDER BY id")).toEqual(
      await pair.up.query("SELECT * FROM r ORDER BY id"),
    );
  };
  await pair.create({ publication: "p" });
  await expectSameRows();
  await pair.up.run("UPDATE r SET id = 12 WHERE id = 1; UPDATE r SET v = 'd' WHERE id = 11");
  await expectSameRows();
  expect(await pair.eventCodes()).not.toContain("table_refreshed");
  await pair.up.run("TRUNCATE r2");
  await expectSameRows();
  expect((await pair.view()).exports.map(({ table }) => table)).toEqual(["public.r"]);
});

test("a publication that leaves deletes out keeps those rows", async () => {
  const pair = await rig.pair(
    "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update')",
  );
  await (await pair.create({ publication: "p" })).wait();
  await pair.up.run(
    "BEGIN; INSERT INTO t VALUES (1, 'a'), (2, 'b'); UPDATE t SET v = v || '!'; DELETE FROM t; INSERT INTO t VALUES (1, 'again'); COMMIT",
  );
  await pair.wait();
  expect(await pair.down.value("SELECT string_agg(t::text, ' ' ORDER BY id) FROM t")).toBe("(1,again) (2,b!)");
});

describe("on PostgreSQL 14", () => {
  let upstream: TestPostgres;
  beforeAll(async () => {
    upstream = await startOwnedPostgres({ major: 14 });
  });
  afterAll(() => upstream.destroy());

  test("a detached partition's rows stop coming as the root's, and an attached one's start", async () => {
    const pair = await rig.pair(
      `CREATE TABLE r (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE joining (id int PRIMARY KEY);
       CREATE TABLE leaving PARTITION OF r FOR VALUES FROM (0) TO (10);
       CREATE PUBLICATION p FOR TABLE r WITH (publish_via_partition_root)`,
      { upstream },
    );
    await (await pair.create({ publication: "p" })).wait();
    await pair.up.run(`INSERT INTO leaving VALUES (1); INSERT INTO joining VALUES (11);
      BEGIN; ALTER TABLE r DETACH PARTITION leaving; ALTER TABLE r ATTACH PARTITION joining FOR VALUES FROM (10) TO (20); COMMIT`);
    await pair.wait();
    await pair.up.run("INSERT INTO leaving VALUES (2); INSERT INTO joining VALUES (12)");
    await pair.wait();
    expect(await pair.down.value("SELECT array_agg(id ORDER BY id) FROM r")).toEqual([11, 12]);
  });

  test("a publication that had another name during a write fails the source, and a recovery copies", async () => {
    const pair = await rig.pair("CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t", { upstream });
    await (await pair.create({ publication: "p" })).wait();
    await pair.up.run(
      "BEGIN; ALTER PUBLICATION p RENAME TO q; INSERT INTO t VALUES (1); ALTER PUBLICATION q RENAME TO p; COMMIT",
    );
    await fails(pair, "publication_dropped");
    await recover(pair, "resnapshot");
    await pair.expectEqual();
  });
});
