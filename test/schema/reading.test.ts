import { describe, expect, test } from "vitest";
import { readPublication } from "../../lib/schema/read/publication";
import { readShapes } from "../../lib/schema/read/shape";
import { listForeignKeys, listTables, parseTableNames } from "../../lib/schema/read/tables";
import { readTargets } from "../../lib/schema/read/target";
import { readPolledVersion } from "../../lib/schema/read/versions";
import { readRowFilter } from "../../lib/upstream/publishing/publications";
import { ownedDatabases } from "./catalog-servers";

const database = ownedDatabases();

describe.each([14, 18])("on PostgreSQL %i", (major) => {
  test("everything that is polled answers while tables and indexes are locked", async () => {
    const db = await database(
      major,
      `CREATE TYPE mood AS ENUM ('a');
       CREATE TABLE t (id serial PRIMARY KEY, m mood CHECK (m = 'a'), g int GENERATED ALWAYS AS (id + 1) STORED) PARTITION BY RANGE (id);
       CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (9);
       CREATE INDEX ON t ((id + 1)) WHERE id > 0;
       CREATE PUBLICATION p FOR TABLE t;`,
    );
    const oids = [await db.oid("public.t"), await db.oid("public.t0")];
    const holder = await db.connect();
    await holder.execute("BEGIN; LOCK public.t; REINDEX TABLE public.t0");
    await expect(db.run("SET lock_timeout = 1; SELECT pg_relation_size('t0_pkey')")).rejects.toThrow("lock timeout");

    expect(await listTables(db.connection)).toHaveLength(2);
    expect((await readShapes(db.connection, oids)).size).toBe(2);
    expect(await readTargets(db.connection, [{ schema: "public", name: "t0" }])).toMatchObject([{ oid: oids[1] }]);
    expect((await readPublication(db.connection, "p"))?.tables).toMatchObject([{ oid: oids[1] }]);
    expect(await listForeignKeys(db.connection)).toEqual([]);
  });

  test("the polled version changes with each kind of DDL, and not with rows or vacuum", async () => {
    const db = await database(
      major,
      `CREATE SCHEMA s; CREATE TYPE mood AS ENUM ('a'); CREATE DOMAIN d AS int; CREATE FUNCTION f() RETURNS int RETURN 1;
       CREATE TEXT SEARCH CONFIGURATION g (COPY = simple); CREATE TABLE t (id serial PRIMARY KEY, v int); CREATE TABLE u (LIKE t);
       CREATE PUBLICATION p`,
    );
    let version = await readPolledVersion(db.connection);
    await db.run("INSERT INTO t (v) VALUES (1); UPDATE t SET v = 2; VACUUM (FREEZE, ANALYZE) t");
    expect(await readPolledVersion(db.connection)).toBe(version);
    for (const ddl of [
      "ALTER SCHEMA s RENAME TO r",
      "ALTER TABLE t RENAME v TO w",
      "ALTER TABLE t ALTER w SET DEFAULT 1",
      "ALTER TABLE t ALTER w SET DEFAULT 2",
      "ALTER TABLE t REPLICA IDENTITY USING INDEX t_pkey",
      "ALTER TABLE t CLUSTER ON t_pkey",
      "ALTER TABLE u SET UNLOGGED",
      "ALTER SEQUENCE t_id_seq OWNED BY NONE",
      "ALTER TYPE mood RENAME VALUE 'a' TO 'b'",
      "ALTER DOMAIN d ADD CHECK (VALUE > 0)",
      "CREATE OR REPLACE FUNCTION f() RETURNS int RETURN 2",
      "ALTER TEXT SEARCH CONFIGURATION g DROP MAPPING FOR url",
      "ALTER PUBLICATION p ADD TABLE t",
      "BEGIN; ALTER PUBLICATION p DROP TABLE t; ALTER PUBLICATION p ADD TABLE t; COMMIT",
      "ALTER PUBLICATION p SET (publish = 'insert')",
      "TRUNCATE t",
      "DROP TABLE u",
    ]) {
      await db.run(ddl);
      const before = version;
      expect((version = await readPolledVersion(db.connection)), ddl).not.toBe(before);
    }
  });

  test("an identity is what the server can publish updates with, and each fix gives one", async () => {
    const db = await database(
      major,
      `CREATE TABLE keyed (a int, b int, c int, PRIMARY KEY (b, a) INCLUDE (c));
       CREATE TABLE bare (a int);
       CREATE TABLE deferred (a int PRIMARY KEY DEFERRABLE);
       CREATE TABLE whole (a int PRIMARY KEY); ALTER TABLE whole REPLICA IDENTITY FULL;
       CREATE TABLE refused (a int PRIMARY KEY); ALTER TABLE refused REPLICA IDENTITY NOTHING;
       CREATE TABLE indexed (a int PRIMARY KEY, b int NOT NULL UNIQUE); ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_b_key;
       CREATE TABLE orphan (a int NOT NULL, b int UNIQUE, c int NOT NULL CONSTRAINT "C key" UNIQUE);
       CREATE UNIQUE INDEX gone ON orphan (a); ALTER TABLE orphan REPLICA IDENTITY USING INDEX gone; DROP INDEX gone;
       CREATE TABLE computed (a int, b int GENERATED ALWAYS AS (a + 1) STORED PRIMARY KEY);` +
        (major < 18
          ? ""
          : `CREATE TABLE virtual (a int, b int GENERATED ALWAYS AS (a) VIRTUAL); ALTER TABLE virtual REPLICA IDENTITY FULL;
             CREATE TABLE virtual_deferred (a int PRIMARY KEY DEFERRABLE, b int GENERATED ALWAYS AS (a) VIRTUAL);`),
    );
    const tables = await listTables(db.connection);
    expect(Object.fromEntries(tables.map((t) => [t.name, [t.identity, ...t.keyColumns].join(" ")]))).toEqual({
      keyed: "key b a",
      bare: "none",
      deferred: "none",
      whole: "full a",
      refused: "none a",
      indexed: "key b",
      orphan: "none",
      computed: major < 18 ? "none" : "key b",
      ...(major < 18 ? {} : { virtual: "none", virtual_deferred: "none" }),
    });
    expect(tables.find((t) => t.name === "orphan")?.identityFix).toContain('USING INDEX "C key"');

    await db.run(tables.map((t) => t.identityFix ?? "").join("\n"));
    const mended = (await listTables(db.connection)).filter((t) => t.identity !== "none");
    // Only a new column could give these an identity, and that would break a COPY with no column list.
    expect(mended.map((t) => t.name)).toEqual(tables.map((t) => t.name).filter((name) => !name.startsWith("virtual")));
    const generated = major < 18 ? "" : "WITH (publish_generated_columns = stored)";
    await db.run(`CREATE PUBLICATION p FOR TABLE ${mended.map((t) => t.sqlName).join()} ${generated};
                  ${tables.map((t) => `UPDATE ${t.sqlName} SET a = a;`).join("")}`);
  });

  test("lists users' tables only, with ancestors, sizes and foreign keys", async () => {
    const db = await database(
      major,
      `CREATE SCHEMA tidemark; CREATE TABLE tidemark.progress (); CREATE TABLE _tidemark_load_1 (); CREATE VIEW v AS SELECT 1;
       CREATE SCHEMA "A b"; CREATE TABLE "A b".root (a int PRIMARY KEY) PARTITION BY LIST (a);
       CREATE TABLE mid PARTITION OF "A b".root DEFAULT PARTITION BY LIST (a); CREATE TABLE leaf PARTITION OF mid DEFAULT;
       CREATE TABLE parent (a int REFERENCES "A b".root); CREATE UNLOGGED TABLE child () INHERITS (parent);
       INSERT INTO leaf SELECT generate_series(1, 1000); ANALYZE leaf;`,
    );
    await db.connection.execute("CREATE TEMPORARY TABLE scratch ()");
    expect(await listTables(db.connection)).toMatchObject([
      { sqlName: '"A b".root', partitioned: true, estimatedRows: 0, ancestors: [] },
      { name: "child", unlogged: true, ancestors: [] },
      {
        name: "leaf",
        estimatedRows: 1000,
        estimatedBytes: 5 * 8192,
        ancestors: [
          { sqlName: "public.mid", schema: "public" },
          { sqlName: '"A b".root', schema: "A b" },
        ],
      },
      { name: "mid" },
      { name: "parent", partitioned: false },
    ]);
    expect(await listForeignKeys(db.connection)).toContainEqual({
      from: await db.oid("public.parent"),
      to: await db.oid("public.leaf"),
    });
  });

  test("describes a destination table", async () => {
    const db = await database(
      major,
      `CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext;
       CREATE DOMAIN short AS char(3) NOT NULL; CREATE DOMAIN shorter AS short;
       CREATE TABLE t (code ext.citext NOT NULL UNIQUE, id int GENERATED ALWAYS AS IDENTITY, s shorter, v varchar(5) UNIQUE,
         g int GENERATED ALWAYS AS (id) STORED, d int NOT NULL DEFAULT 1 UNIQUE DEFERRABLE, PRIMARY KEY (id, code));
       CREATE TABLE other (v varchar(5) CONSTRAINT link REFERENCES t (v));
       CREATE TRIGGER quiet BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();`,
    );
    const [missing, target] = await readTargets(db.connection, [
      { schema: "public", name: "T" },
      { schema: "public", name: "t" },
    ]);
    const code = { name: "code", equals: "OPERATOR(ext.=)" };
    expect(missing).toBeNull();
    expect(target).toMatchObject({
      columns: [
        { name: "code", type: "ext.citext", required: true },
        { name: "id", alwaysIdentity: true, required: false },
        { name: "s", type: "public.shorter", baseType: "bpchar", required: true },
        { name: "v", type: "character varying(5)", baseType: "character varying", required: false },
        { name: "g", generated: true },
        { name: "d", required: false },
      ],
      uniqueKeys: [[{ name: "id", equals: "OPERATOR(pg_catalog.=)" }, code], [code]],
      uniquenessRuleCount: 4,
      referencedByForeignKey: true,
      activeTriggers: ["foreign key link", "trigger quiet"],
    });
    expect(target?.indexedColumns.map(({ name }) => name).sort()).toEqual(["code", "d", "id", "v"]);
  });

  test("a publication's tables are those that the server names", async () => {
    const db = await database(
      major,
      `CREATE SCHEMA s; CREATE TABLE root (a int, b int) PARTITION BY LIST (a);
       CREATE TABLE s.mid PARTITION OF root DEFAULT PARTITION BY LIST (a); CREATE TABLE leaf PARTITION OF s.mid DEFAULT;
       CREATE TABLE s.plain (a int, b int); CREATE TABLE child () INHERITS (s.plain); CREATE UNLOGGED TABLE s.fleeting ();`,
    );
    const [leaf, plain] = [await db.oid("public.leaf"), await db.oid("s.plain")];
    const subjects = ["ALL TABLES", "TABLE root, ONLY s.plain", "TABLE s.mid, leaf", "TABLE leaf"];
    if (major > 14) subjects.push("TABLES IN SCHEMA s, TABLE s.plain WHERE (a > 1)", "TABLE leaf WHERE (b > 0), root");
    for (const subject of subjects)
      for (const viaRoot of [false, true]) {
        const expected = await db.server.query(
          db.name,
          `DROP PUBLICATION IF EXISTS p; CREATE PUBLICATION p FOR ${subject} WITH (publish_via_partition_root = ${viaRoot});
           SELECT DISTINCT format('%I.%I', schemaname, tablename)::regclass::oid AS oid, to_jsonb(t) ->> 'rowfilter' AS "rowFilter"
           FROM pg_publication_tables t ORDER BY 1`,
        );
        expect(await readPublication(db.connection, "p"), subject).toMatchObject({ viaRoot, tables: expected });
        for (const oid of [leaf, plain]) {
          const own = expected.filter((table) => table.oid === oid);
          expect((await readPublication(db.connection, "p", { only: [oid] }))?.tables, subject).toMatchObject(own);
          expect(await readRowFilter(db.connection, "p", oid), subject).toBe(own[0]?.rowFilter ?? null);
        }
      }

    await db.run(`CREATE PUBLICATION own FOR TABLE leaf ${major > 14 ? "(a)" : ""} WITH (publish = 'insert')`);
    const before = await readPublication(db.connection, "own");
    expect(before).toMatchObject({ insert: true, update: false, tables: [{ columns: major > 14 ? ["a"] : null }] });
    await db.run("ALTER PUBLICATION own DROP TABLE leaf; ALTER PUBLICATION own ADD TABLE leaf");
    const after = await readPublication(db.connection, "own");
    expect(after?.tables[0]?.membership).not.toBe(before?.tables[0]?.membership);
    expect(await readPublication(db.connection, "none")).toBeNull();
  });
});

test("names are read as SQL reads them", async () => {
  const { connection } = await database(18);
  const names = await parseTableNames(connection, [" Orders ", '"a.b" . "C""d"', "user.Order", "x".repeat(70)]);
  expect(names.map(({ sqlName }) => sqlName)).toEqual([
    "public.orders",
    '"a.b"."C""d"',
    '"user"."order"',
    `public.${"x".repeat(63)}`,
  ]);
  for (const name of ["", "a.b.c", "a b", '"open', "a\0"])
    await expect(parseTableNames(connection, [name])).rejects.toMatchObject({
      problem: { code: "invalid_table_name" },
    });
});
