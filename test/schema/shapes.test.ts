import { describe, expect, test } from "vitest";
import { rowAffectingChanges } from "../../lib/schema/diff/compare";
import { readShapes } from "../../lib/schema/read/shape";
import { ownedDatabases, type OwnedDatabase } from "./catalog-servers";

const database = ownedDatabases();

const PLAIN = `
  CREATE TYPE mood AS ENUM ('low', 'high'); CREATE DOMAIN moods AS mood[]; CREATE TYPE pair AS (m moods, n int);
  CREATE TYPE tone AS ENUM ('a'); CREATE TYPE tones AS RANGE (subtype = tone);
  CREATE TABLE t (id int PRIMARY KEY, v varchar(5), p pair[], r tones_multirange, g int GENERATED ALWAYS AS (id * 2) STORED);
  INSERT INTO t VALUES (1, 'a'); ALTER TABLE t ADD late int DEFAULT 7;
  CREATE TABLE root (LIKE t INCLUDING GENERATED) PARTITION BY LIST (id);`;

const PARTITIONED = `
  CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY LIST (id);
  CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1);`;

const DIGEST_ONLY = "digest only";
const NOTHING = "nothing";

const PLAIN_CHANGES = [
  ["ALTER TABLE t ADD x int", 'Column "x" was added.'],
  ["ALTER TABLE t DROP v", 'Column "v" was dropped.'],
  ["ALTER TABLE t DROP late; ALTER TABLE t ADD late int", 'Column "late" was dropped and added again.'],
  ["ALTER TABLE t RENAME id TO key", 'Column "id" was renamed to "key".'],
  ["ALTER TABLE t ALTER v TYPE varchar(9)", 'Column "v" changed its type.'],
  ["ALTER TABLE t ALTER g DROP EXPRESSION", 'Column "g" changed how it is generated.'],
  ["ALTER TABLE t ALTER v TYPE varchar(5) USING upper(v)", 'Column "v" may have been rewritten.'],
  ["ALTER TABLE t ALTER late TYPE int USING late + 1", 'Column "late" may have been rewritten.'],
  ["ALTER TABLE t DROP CONSTRAINT t_pkey", 'The replica identity changed from the key ("id") to nothing.'],
  ["ALTER TABLE t REPLICA IDENTITY FULL", /to the whole row/],
  ["ALTER TABLE t RENAME TO u", /was renamed to s\d+\.u/],
  ["ALTER TABLE t SET SCHEMA public", "The table was moved to public.t."],
  ["ALTER TABLE t SET UNLOGGED", "The table was made unlogged."],
  ["ALTER TABLE root ATTACH PARTITION t DEFAULT", "The table was attached as a partition."],
  ["ALTER TYPE mood RENAME VALUE 'low' TO 'down'", /Label 'low' of type .*mood was renamed to 'down'/],
  ["ALTER TYPE tone RENAME VALUE 'a' TO 'b'", /Label 'a'/],
  ["ALTER TYPE tone RENAME VALUE 'a' TO 'b'; ALTER TYPE tone RENAME VALUE 'b' TO 'a'", /'a' .* another name/],
  ["ALTER TYPE pair ADD ATTRIBUTE x int", /The attributes of type .*pair changed/],
  ["ALTER TYPE mood ADD VALUE 'mid' BEFORE 'high'", DIGEST_ONLY],
  ["ALTER DOMAIN moods SET DEFAULT '{}'", DIGEST_ONLY],
  ["ALTER TABLE t ALTER v SET DEFAULT 'x'", DIGEST_ONLY],
  ["ALTER TABLE t ALTER v SET NOT NULL", DIGEST_ONLY],
  ["ALTER TABLE t ADD CHECK (id > 0)", DIGEST_ONLY],
  ["ALTER TABLE t ALTER v SET STATISTICS 5", DIGEST_ONLY],
  ["CREATE INDEX ON t (lower(v))", DIGEST_ONLY],
  ["TRUNCATE t", NOTHING],
  ["VACUUM FULL t", NOTHING],
  ["CLUSTER t USING t_pkey", DIGEST_ONLY],
  ["REINDEX TABLE CONCURRENTLY t", NOTHING],
  ["VACUUM (FREEZE, ANALYZE) t; GRANT SELECT, UPDATE (v) ON t TO PUBLIC; CREATE PUBLICATION p FOR TABLE t", NOTHING],
] as const;

const FILLED = "CREATE TABLE t2 (id int PRIMARY KEY, v text); INSERT INTO t2 VALUES (2);";
const PARTITION_CHANGES = [
  ["CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (2); ANALYZE t", NOTHING],
  [`BEGIN; ${FILLED} ALTER TABLE t ATTACH PARTITION t2 DEFAULT; COMMIT`, /t2 was attached/],
  [
    `CREATE TABLE mid (LIKE t) PARTITION BY LIST (id); CREATE TABLE t2 PARTITION OF mid DEFAULT; INSERT INTO t2 VALUES (2);
     ALTER TABLE t ATTACH PARTITION mid DEFAULT`,
    /t2 was attached/,
  ],
  ["ALTER TABLE t DETACH PARTITION t1", /t1 was detached or dropped/],
  ["ALTER TABLE t DETACH PARTITION t1; ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1)", /attached again/],
  ["DROP TABLE t1", /t1 was detached or dropped/],
  ["TRUNCATE t1", /t1 was truncated/],
  ["ALTER TABLE t1 REPLICA IDENTITY FULL", /t1 changed its replica identity/],
] as const;

async function shapeOf(db: OwnedDatabase, oid: number) {
  return (await readShapes(db.connection, [oid])).get(oid)!;
}

describe.each([14, 18])("on PostgreSQL %i", (major) => {
  test.each([
    ["a plain table", PLAIN, PLAIN_CHANGES],
    ["a partitioned table", PARTITIONED, PARTITION_CHANGES],
  ])("each change to %s is told apart", async (_, setup, changes) => {
    const db = await database(major);
    for (const [index, [change, expected]] of changes.entries()) {
      await db.run(`CREATE SCHEMA s${index}; SET search_path = s${index}; ${setup}`);
      const oid = await db.oid(`s${index}.t`);
      const baseline = JSON.parse(JSON.stringify(await shapeOf(db, oid)));
      await db.run(`SET search_path = s${index}; ${change}`);
      const current = await shapeOf(db, oid);

      const found = rowAffectingChanges(baseline, current);
      if (expected === DIGEST_ONLY || expected === NOTHING) {
        expect.soft(found, change).toEqual([]);
        expect.soft(current.definitionDigest === baseline.definitionDigest, change).toBe(expected === NOTHING);
      } else
        expect.soft(found, change).toEqual([typeof expected === "string" ? expected : expect.stringMatching(expected)]);
    }
  });

  test("an old snapshot shows the table as it was, and a new one omits a dropped table", async () => {
    const db = await database(major, PLAIN);
    const oid = await db.oid("public.t");
    await db.connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ");
    const before = await shapeOf(db, oid);
    await db.run("ALTER TYPE mood RENAME VALUE 'low' TO 'x'; ALTER TABLE t ALTER v TYPE int USING 1; DROP TABLE t");
    expect(await shapeOf(db, oid)).toEqual(before);
    await db.connection.execute("COMMIT");
    expect(await shapeOf(db, oid)).toBeUndefined();
  });
});
