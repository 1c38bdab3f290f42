import { expect, test } from "vitest";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { approveSchemaChange } from "../../lib/operations/tables/approve-schema-change";
import { listSchemaChanges } from "../../lib/operations/tables/list-schema-changes";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { Connection } from "../../lib/postgres/connection";
import { settleInheritance } from "../../lib/worker/tasks/catch-up/settle-inheritance";
import { useRig, type Pair } from "../support/rig";
import { expectSameDatabase } from "../support/schema-comparison";
import { until } from "../support/until";

const rig = useRig();

async function started(script: string, definition = {}) {
  const pair = await (await rig.pair(script)).create(definition);
  await pair.wait();
  return pair;
}

async function eventsOf(pair: Pair, wanted: string) {
  const { events } = await listEvents(pair.store, pair.name, { limit: 200 });
  return events.filter(({ code }) => code === wanted);
}

const refreshed = async (pair: Pair) => (await eventsOf(pair, "table_refreshed")).map(({ table }) => table).sort();

/** The worker then finds only the last shape in the catalog, and rows of every shape in the stream. */
async function unseen(pair: Pair, script: string) {
  await pauseSource(pair.store, pair.name);
  await pair.up.run(script);
  await resumeSource(pair.store, pair.name);
}

const PARTITIONED = `
  CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
  CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
  CREATE TABLE rest PARTITION OF p DEFAULT; INSERT INTO p SELECT n, 'v' FROM generate_series(1, 25) n;`;

test("what is provably right is followed with no copy, with rows of every shape on the way", async () => {
  const pair = await started(`${PARTITIONED}
    CREATE TYPE mood AS ENUM ('ok'); CREATE SCHEMA elsewhere;
    CREATE TABLE grows (id serial PRIMARY KEY, s varchar(3), m mood, big text, twice int GENERATED ALWAYS AS (id * 2) STORED);
    ALTER TABLE grows ALTER big SET STORAGE EXTERNAL; INSERT INTO grows (s, big) VALUES ('a', repeat('x', 9000)), ('b', '');
    CREATE TABLE shrinks (a text, b text, id int PRIMARY KEY, c text); INSERT INTO shrinks VALUES ('a', 'b', 1, 'c');
    CREATE TABLE keyless (v int); ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO keyless VALUES (1), (1), (2), (3);
    CREATE TABLE rules (id int PRIMARY KEY, u int, n int NOT NULL CONSTRAINT small CHECK (n < 9));
    INSERT INTO rules VALUES (1, NULL, 1);
    CREATE TABLE blue (id int PRIMARY KEY, x text, y text); CREATE TABLE green (id int PRIMARY KEY);
    INSERT INTO blue VALUES (1, 'x', 'y');`);
  await unseen(
    pair,
    `UPDATE grows SET s = 'c'; ALTER TABLE grows ADD plain int; INSERT INTO grows (plain) VALUES (1);
    ALTER TABLE grows ADD filled text[] NOT NULL DEFAULT '{"it''s", NULL}', ADD stamp timestamptz DEFAULT now();
    ALTER TABLE grows ALTER filled SET DEFAULT '{}', ALTER s TYPE text; ALTER TYPE mood ADD VALUE 'new' BEFORE 'ok';
    INSERT INTO grows (s, m) VALUES ('longer', 'new'); ALTER TABLE grows SET SCHEMA elsewhere;
    INSERT INTO shrinks VALUES ('a', 'b', 2, 'c'); ALTER TABLE shrinks DROP b; INSERT INTO shrinks VALUES ('a', 3, 'c');
    ALTER TABLE shrinks DROP a; ALTER TABLE shrinks RENAME id TO key; UPDATE shrinks SET key = 4 WHERE key = 1;
    DELETE FROM keyless WHERE v = 2; ALTER TABLE keyless ADD w int DEFAULT 7; UPDATE keyless SET w = 8 WHERE v = 3;
    INSERT INTO rules VALUES (2, 5, 1), (3, 5, 1); UPDATE rules SET u = id;
    ALTER TABLE rules DROP CONSTRAINT small, ALTER n DROP NOT NULL, ALTER u SET NOT NULL, ADD UNIQUE (u), ADD CHECK (u > 0);
    INSERT INTO rules VALUES (4, 4, NULL), (5, 5, 99); CREATE INDEX ON rules (n);
    ALTER TABLE blue RENAME x TO z; INSERT INTO blue VALUES (2, 'x', 'y'); ALTER TABLE blue RENAME y TO x; ALTER TABLE blue RENAME z TO y;
    ALTER TABLE blue RENAME TO t; ALTER TABLE green RENAME TO blue; ALTER TABLE t RENAME TO green;
    ALTER INDEX blue_pkey RENAME TO i; ALTER INDEX green_pkey RENAME TO blue_pkey; ALTER INDEX i RENAME TO green_pkey;
    UPDATE p SET v = 'w' WHERE id IN (1, 11); ALTER TABLE p ADD w int DEFAULT 3; CREATE INDEX ON p (w); UPDATE p SET w = 4 WHERE id = 2;`,
  );
  await expectSameDatabase(pair);
  expect(await refreshed(pair)).toEqual([]);
  expect((await pair.view()).exports.filter(({ drift }) => drift > 0)).toEqual([]);
  expect((await eventsOf(pair, "schema_followed")).find(({ table }) => table === "public.rules")?.message).toMatch(
    /check "small" was dropped.*index "rules_n_idx" was added.*in place/,
  );
});

test("what cannot be proved is refreshed, that table alone", async () => {
  const names = ["again", "lifted", "middle", "one", "rewritten", "two", "volatile"];
  const pair = await started(
    [...names, "bystander"]
      .map(
        (name) =>
          `CREATE TABLE ${name} (a int, id int PRIMARY KEY, v int CHECK (v < 9)); INSERT INTO ${name} VALUES (1, 1, 1);`,
      )
      .join(""),
  );
  await unseen(
    pair,
    `ALTER TABLE again DROP v, ADD v int DEFAULT 2; ALTER TABLE rewritten ALTER v TYPE int USING v + 1;
    ALTER TABLE volatile ADD r float8 DEFAULT random();
    ALTER TABLE middle DROP a; INSERT INTO middle VALUES (2, 3); ALTER TABLE middle DROP v;
    ALTER TABLE lifted DROP CONSTRAINT lifted_v_check; INSERT INTO lifted VALUES (2, 2, 99);
    DELETE FROM lifted WHERE id = 2; ALTER TABLE lifted ADD CHECK (v < 9); INSERT INTO lifted VALUES (2, 2, 2);
    ALTER TABLE one ALTER v TYPE bigint; ALTER TABLE two ALTER a TYPE text;
    ALTER TABLE one RENAME TO t; ALTER TABLE two RENAME TO one; ALTER TABLE t RENAME TO two;`,
  );
  await expectSameDatabase(pair);
  // The row that broke the lifted check may have been deleted within the same batch.
  const sure = (name: string | null) => name !== "public.lifted";
  expect((await refreshed(pair)).filter(sure)).toEqual(names.map((name) => `public.${name}`).filter(sure));
});

test("enum labels that traded names unseen never leave a row with the wrong one", async () => {
  const columns = { plain: "mood", nested: "mood[]", keyed: "mood UNIQUE NOT NULL", unused: "mood", back: "tone" };
  const pair = await started(`CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE tone AS ENUM ('a', 'b');
    ${Object.entries(columns)
      .map(([name, type]) => `CREATE TABLE ${name} (id int PRIMARY KEY, v ${type});`)
      .join("")}
    ALTER TABLE keyed REPLICA IDENTITY USING INDEX keyed_v_key;
    CREATE TABLE gains (id int PRIMARY KEY); CREATE TABLE gains_safely (id int PRIMARY KEY)`);
  // As one who is used to native replication would, so that the stream has no reason to stop at it.
  await pair.down.run(`ALTER TYPE mood ADD VALUE 'x"'`);
  const swap = (type: string) =>
    ["'a' TO 't'", "'b' TO 'a'", "'t' TO 'b'"].map((names) => `ALTER TYPE ${type} RENAME VALUE ${names};`).join("");
  await unseen(
    pair,
    `ALTER TYPE mood ADD VALUE 'x"'; INSERT INTO plain VALUES (1, 'x"'); INSERT INTO keyed VALUES (1, 'x"');
    INSERT INTO nested VALUES (1, ARRAY['x"'::mood]); INSERT INTO unused VALUES (1, 'ok');
    ALTER TYPE mood RENAME VALUE 'x"' TO 'y'; ALTER TYPE mood ADD VALUE 'x"';
    INSERT INTO keyed VALUES (2, 'x"'); DELETE FROM keyed WHERE id = 2;
    ${swap("tone")} INSERT INTO back VALUES (1, 'a'); ${swap("tone")}
    BEGIN; CREATE TYPE size AS ENUM ('a', 'b'); ALTER TABLE gains ADD v size; INSERT INTO gains VALUES (1, 'a'); ${swap("size")} COMMIT;
    CREATE TYPE kind AS ENUM ('a', 'b'); ALTER TABLE gains_safely ADD v kind; INSERT INTO gains_safely VALUES (1, 'a');`,
  );
  await expectSameDatabase(pair);
  expect(await refreshed(pair)).toEqual(["back", "gains", "keyed", "nested", "plain"].map((name) => `public.${name}`));
});

test("a table that is new to an enum renames its labels, where a failed copy or a dropped table left former ones", async () => {
  const pair =
    await started(`CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE tone AS ENUM ('a', 'é'); CREATE TYPE size AS ENUM ('s');
    CREATE TABLE goes (id int PRIMARY KEY, t tone, s size); CREATE TABLE gains (id int PRIMARY KEY)`);
  await pair.down.query("CREATE SCHEMA shut; GRANT USAGE ON SCHEMA shut TO app");
  await pair.up.run(`CREATE SCHEMA shut; CREATE TABLE shut.fails (id int PRIMARY KEY, m mood);
    INSERT INTO shut.fails VALUES (1, 'ok'); DROP TABLE goes`);
  await pair.tableBecomes("shut.fails", { error: { code: "cannot_create" } });
  await pair.tableBecomes("goes", { status: "dropped" });
  await pair.up.run(`BEGIN; ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'; ALTER TYPE mood ADD VALUE 'bad' BEFORE 'fine';
    ALTER TYPE tone RENAME VALUE 'é' TO 'b'; CREATE TABLE comes (id int PRIMARY KEY, t tone); INSERT INTO comes VALUES (1, 'b');
    ALTER TYPE size RENAME VALUE 's' TO 'small'; ALTER TABLE gains ADD s size; INSERT INTO gains VALUES (1, 'small'); COMMIT`);
  await pair.down.query("GRANT CREATE ON SCHEMA shut TO app");
  await pair.refresh(["shut.fails"]);
  await pair.tableBecomes("comes", { status: "streaming" });
  await pair.expectEqual(["shut.fails", "public.comes", "public.gains"]);
  const labels = "SELECT concat(enum_range(NULL::mood), enum_range(NULL::tone), enum_range(NULL::size))";
  expect(await pair.down.value(labels)).toBe("{bad,fine}{a,b}{small}");
});

test("a function or a search configuration that is redefined follows, though its tables did not change", async () => {
  const pair = await started(`CREATE FUNCTION most() RETURNS int IMMUTABLE RETURN 9;
    CREATE FUNCTION fits(n int) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT n <= most()';
    CREATE TABLE t (id int PRIMARY KEY CHECK (fits(id))); CREATE TEXT SEARCH CONFIGURATION prose (COPY = english);
    CREATE TABLE u (id int PRIMARY KEY, v text); CREATE INDEX ON u USING gin (to_tsvector('prose', v))`);
  await pair.up.run(`CREATE OR REPLACE FUNCTION most() RETURNS int IMMUTABLE RETURN 99; INSERT INTO t VALUES (50);
    ALTER TEXT SEARCH CONFIGURATION prose ALTER MAPPING FOR asciiword WITH simple; ALTER TEXT SEARCH CONFIGURATION prose DROP MAPPING FOR uint`);
  await pair.tableBecomes("t", { status: "streaming", updates_committed: 1 });
  await pair.expectEqual();
  expect(await pair.down.value("SELECT to_tsvector('prose', 'cats 12')::text")).toBe("'cats':1");
  expect(await refreshed(pair)).toEqual([]);
});

test("a child that is created while its parent changes waits for the parent, and inherits all its columns", async () => {
  const pair = await started("CREATE TABLE parent (id int PRIMARY KEY, old int)", { schema_changes: "hold" });
  await pair.up.run("ALTER TABLE parent RENAME old TO new");
  await pair.tableBecomes("parent", { status: "held" });
  await pair.up.run("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO child VALUES (1, 1)");
  await pair.tableBecomes("child", { status: "streaming" });
  await updateSource(pair.store, pair.name, { schema_changes: "follow" });
  await pair.tableBecomes("parent", { status: "streaming" });
  await expectSameDatabase(pair);
  const own = "SELECT attname FROM pg_attribute WHERE attrelid = 'child'::regclass AND attnum > 0 AND attislocal";
  expect(await pair.down.query(own)).toEqual([]);
});

test("an approval covers one version of a function, and a generated column that uses it is warned of", async () => {
  const version = (n: number) => `CREATE OR REPLACE FUNCTION f(n int) RETURNS int IMMUTABLE RETURN n * ${n};`;
  const pair = await started(
    `${version(1)} CREATE TABLE t (id int PRIMARY KEY, v int, g int GENERATED ALWAYS AS (f(v)) STORED); INSERT INTO t VALUES (1, 1)`,
    { schema_changes: "hold" },
  );
  const shown = (n: number) =>
    until(`version ${n} is shown`, async () => {
      const [change] = (await listSchemaChanges(pair.store, pair.name)).schema_changes;
      return change?.tables[0]?.ddl.join().includes(`n * ${n}`) === true && change;
    });
  await pair.up.run(version(2));
  const second = await shown(2);
  // Or the worker might propose the third before the second is approved.
  await pauseSource(pair.store, pair.name);
  await pair.up.run(version(3));
  await approveSchemaChange(pair.store, pair.name, { id: second.id });
  await resumeSource(pair.store, pair.name);
  const third = await shown(3);
  expect(await pair.down.value("SELECT f(1)")).toBe(1);

  await approveSchemaChange(pair.store, pair.name, { id: third.id });
  const warning = await until("the warning", async () => (await eventsOf(pair, "generated_may_differ"))[0] ?? false);
  expect(warning).toMatchObject({ table: "public.t", message: expect.stringContaining('"g"') });
  for (const side of [pair.up, pair.down]) await side.run("UPDATE t SET v = v");
  await pair.expectEqual();
  expect(await pair.down.value("SELECT g FROM t")).toBe(3);
});

test("a reader of a child that is still to be linked delays that child alone", async () => {
  const pair = await started(
    "CREATE TABLE parent (id int PRIMARY KEY, old int); CREATE TABLE other (id int PRIMARY KEY)",
    {
      schema_changes: "hold",
    },
  );
  await pair.up.run("ALTER TABLE parent RENAME old TO new");
  await pair.tableBecomes("parent", { status: "held" });
  await pair.up.run("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)");
  await pair.tableBecomes("child", { status: "streaming" });
  const reader = await pair.down.session("BEGIN; SELECT FROM child");

  const exportOf = (name: string, inheritanceParents: object[] = []): any => {
    const table = { schema: "public", name };
    const [state, destination] = [{ name: "streaming" }, { ...table, inheritanceParents, inheritanceChildren: [] }];
    return { state, record: { table, state, baseline: { destination } } };
  };
  const [other, parent] = [exportOf("other"), exportOf("parent")];
  const child = exportOf("child", [parent.record.table]);
  const session: any = { ledger: { exports: [other, parent, child] } };
  await Connection.using(
    pair.down.url,
    { applicationName: "test", settings: { lock_timeout: "10ms" } },
    async (writer) => {
      for (const owner of [child, parent])
        await expect(settleInheritance(session, writer, [other, owner])).rejects.toMatchObject({ owner });
    },
  );

  await removeTables(pair.store, pair.name, { tables: ["public.child"] });
  await pair.up.run("INSERT INTO other VALUES (1)");
  await pair.expectEqual(["public.other"]);
  await reader.end();
  const exported = "SELECT count(*)::int FROM tidemark.exports";
  await until("the child is removed", async () => (await pair.down.value(exported)) === 2);
  expect(await pair.down.value("SELECT count(*)::int FROM pg_class WHERE relname ~ '^_tidemark_load_parent'")).toBe(0);
});

test("partitions come and go, and a dropped one keeps its rows outside its parent", async () => {
  const pair = await started(`${PARTITIONED} CREATE TABLE loose (LIKE p INCLUDING ALL); INSERT INTO loose VALUES (35)`);
  await pair.up.run(`BEGIN;
    INSERT INTO p VALUES (0); DROP TABLE p1; CREATE TABLE fresh PARTITION OF p FOR VALUES FROM (0) TO (10); INSERT INTO p VALUES (5);
    ALTER TABLE p DETACH PARTITION p2; INSERT INTO p2 VALUES (99); ALTER TABLE p ATTACH PARTITION loose FOR VALUES FROM (30) TO (40);
    DELETE FROM rest; CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30); INSERT INTO p VALUES (21); COMMIT`);
  await expectSameDatabase(pair);
  expect(await pair.down.value("SELECT array_agg(id ORDER BY id) FROM p")).toEqual([5, 21, 35]);
  expect(await pair.down.value("SELECT count(*)::int FROM p1")).toBe(10);
  expect(await refreshed(pair)).toEqual([]);

  await pair.up.run(`DROP TABLE p; CREATE TABLE p (k text PRIMARY KEY) PARTITION BY LIST (k);
    CREATE TABLE rest PARTITION OF p DEFAULT; INSERT INTO p VALUES ('k')`);
  await expectSameDatabase(pair);
  const aside = await pair.down.value("SELECT relname FROM pg_class WHERE relname ~ '^p_dropped_'");
  expect(await pair.down.value(`SELECT count(*)::int FROM ${aside}`)).toBe(3);
});

test("columns that trade names do so once in a partition that is then detached, whichever comes first", async () => {
  const pair = await started(`${PARTITIONED} ALTER TABLE p ADD w text DEFAULT 'w'`);
  await unseen(
    pair,
    `ALTER TABLE p RENAME v TO x; ALTER TABLE p RENAME w TO v; ALTER TABLE p RENAME x TO w;
    ALTER TABLE p DETACH PARTITION p1; ALTER TABLE p DETACH PARTITION rest`,
  );
  await expectSameDatabase(pair);
  expect(await refreshed(pair)).toEqual([]);
});

test("a parent's column gets a type that the former rules of its partitions do not fit", async () => {
  const pair = await started(`${PARTITIONED}
    ALTER TABLE p ADD w text CHECK (w <> ''); ALTER TABLE p2 ADD CHECK (v LIKE 'v%'); ALTER TABLE rest ADD CHECK (v LIKE 'v%');
    CREATE INDEX lowered ON p1 (lower(w)); ALTER TABLE rest ADD CONSTRAINT short CHECK (length(w) < 9);`);
  await unseen(
    pair,
    `DROP INDEX lowered; ALTER TABLE rest DROP CONSTRAINT short; ALTER TABLE p DROP w, ADD w int;
    ALTER TABLE p2 DROP CONSTRAINT p2_v_check; ALTER TABLE rest DROP CONSTRAINT rest_v_check;
    ALTER TABLE p ALTER v TYPE int USING id;`,
  );
  await expectSameDatabase(pair);
});

test("a parent is changed and renamed after the first copies of its partitions were interrupted", async () => {
  const pair = await rig.pair(PARTITIONED);
  await pair.down.query(`
    CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql
      AS $$ BEGIN IF current_query() LIKE '%ATTACH PARTITION%' THEN RAISE 'not yet'; END IF; END $$;
    CREATE EVENT TRIGGER refuse ON ddl_command_start EXECUTE FUNCTION refuse();
    ALTER EVENT TRIGGER refuse ENABLE ALWAYS`);
  await pair.create();
  for (const name of ["p1", "p2", "rest"]) await pair.tableBecomes(name, { status: "failed" });
  await pauseSource(pair.store, pair.name);
  await pair.down.query("DROP FUNCTION refuse CASCADE");
  await pair.up.run("ALTER TABLE p DROP v, ADD w int DEFAULT 1; ALTER TABLE p RENAME TO q; ALTER TABLE p1 RENAME TO p");
  await resumeSource(pair.store, pair.name);
  for (const name of ["p", "p2", "rest"]) await pair.tableBecomes(name, { status: "streaming" });
  await expectSameDatabase(pair);
});

test("a parent is renamed while a new partition is being copied", async () => {
  const pair = await started(`CREATE TABLE p (id int) PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES FROM (0) TO (10)`);
  await pair.down.query(`
    CREATE FUNCTION gate() RETURNS event_trigger LANGUAGE plpgsql SET lock_timeout = 0
      AS $$ BEGIN IF current_query() LIKE '%"p2_pkey"%' THEN PERFORM pg_advisory_xact_lock_shared(7); END IF; END $$;
    CREATE EVENT TRIGGER gate ON ddl_command_start EXECUTE FUNCTION gate();
    ALTER EVENT TRIGGER gate ENABLE ALWAYS`);
  const gate = await pair.down.session("SELECT pg_advisory_lock(7)");
  await pair.up.run("CREATE TABLE p2 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES FROM (10) TO (20)");
  await until("the copy stands at the gate", () =>
    pair.down.value("SELECT true FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"),
  );
  await pair.up.run("ALTER TABLE p RENAME TO q; INSERT INTO q VALUES (1), (11)");
  await until("the sibling has followed", () => pair.down.value("SELECT count(*)::int FROM q"));
  await gate.end();
  await pair.wait();
  await pair.down.query("DROP FUNCTION gate CASCADE");
  await expectSameDatabase(pair);
});

test("a table is replaced by a partitioned one of its name, in both usual ways", async () => {
  const pair = await started(`${PARTITIONED}
    CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (LIKE a INCLUDING ALL); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)`);
  await pair.up.run(`BEGIN; ALTER TABLE a RENAME TO a_old; ALTER TABLE p RENAME TO a; ALTER TABLE a_old RENAME TO p;
    ALTER TABLE b RENAME TO b_old; CREATE TABLE b (LIKE b_old INCLUDING ALL) PARTITION BY RANGE (id);
    ALTER TABLE b ATTACH PARTITION b_old FOR VALUES FROM (0) TO (10); CREATE TABLE b_new PARTITION OF b DEFAULT;
    INSERT INTO b VALUES (2), (20); INSERT INTO a VALUES (26); COMMIT`);
  await expectSameDatabase(pair);
  expect(await refreshed(pair)).toEqual([]);
});

test("an index build stalls no other table, and a table can be dropped while it is behind or being refreshed", async () => {
  const pair = await started(
    "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE c (LIKE a INCLUDING ALL)",
  );
  const locker = await pair.down.session("BEGIN; LOCK a, b IN ROW EXCLUSIVE MODE");
  await pair.up.run("CREATE INDEX ON a (id); INSERT INTO a VALUES (1); ALTER TABLE b ALTER id TYPE bigint");
  await pair.tableBecomes("b", { phase: "merge" });
  await pair.up.run("INSERT INTO c VALUES (1)");
  await pair.expectEqual(["public.c"]);
  expect(await pair.table("a")).toMatchObject({ status: "catching_up" });
  await pair.up.run("DROP TABLE a, b");
  await pair.tableBecomes("a", { status: "dropped" });
  await pair.tableBecomes("b", { status: "dropped" });
  await locker.query("ROLLBACK");
  await pair.expectEqual();
  expect(await pair.down.value("SELECT count(*)::int FROM a")).toBe(1);
});

test("a held change shows its DDL and waits for approval, and then for the view that is in its way", async () => {
  const pair = await started("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)", {
    schema_changes: "hold",
  });
  await pair.down.run("CREATE VIEW report AS SELECT v FROM t");
  const shown = (count: number) =>
    until("the change is shown", async () => {
      const [change] = (await listSchemaChanges(pair.store, pair.name)).schema_changes;
      return change?.tables[0]?.ddl.length === count && change;
    });
  await pair.up.run("CREATE INDEX i ON t (id); INSERT INTO t VALUES (2, 2)");
  const first = await shown(1);
  await pair.up.run("ALTER TABLE t DROP v");
  const { id, tables } = await shown(4);
  expect(tables).toMatchObject([
    {
      table: "public.t",
      method: "in_place",
      ddl: [
        'DROP VIEW "public"."report"',
        'ALTER TABLE "public"."t" DROP COLUMN "v"',
        expect.stringContaining('"i" ON'),
        expect.stringContaining("CREATE VIEW"),
      ],
    },
  ]);
  await expect(approveSchemaChange(pair.store, pair.name, { id: first.id })).rejects.toMatchObject({ status: 409 });
  expect(await pair.down.value("SELECT count(v)::int FROM t")).toBe(1);

  await approveSchemaChange(pair.store, pair.name, { id });
  await pair.tableBecomes("t", {
    status: "held",
    error: { code: "cannot_reshape", message: expect.stringContaining('view "public"."report"') },
  });
  await pair.down.run("DROP VIEW report");
  await expectSameDatabase(pair);
  expect(await refreshed(pair)).toEqual([]);

  await pair.down.run("CREATE VIEW report AS SELECT id FROM t");
  await pair.up.run("ALTER TABLE t ALTER id TYPE bigint");
  const retype = await shown(3);
  expect(retype.tables).toMatchObject([{ method: "refresh" }]);
  await approveSchemaChange(pair.store, pair.name, { id: retype.id });
  await expectSameDatabase(pair);
  expect(await pair.down.value("SELECT pg_typeof(id)::text FROM report")).toBe("bigint");
});
