import { expect, test } from "vitest";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { approveSchemaChange } from "../../lib/operations/tables/approve-schema-change";
import { listSchemaChanges } from "../../lib/operations/tables/list-schema-changes";
import { useRig, type Pair } from "../support/rig";
import { expectSameDatabase } from "../support/schema-comparison";
import { until } from "../support/until";

const rig = useRig();

const ABC = "CREATE TABLE t (a int PRIMARY KEY, b int, c text); INSERT INTO t VALUES (1, 1, 'one'), (2, 2, 'two');";
const DROP_C = 'ALTER TABLE "public"."t" DROP COLUMN "c"';

async function started(script: string, definition: object = { schema_changes: "hold" }) {
  const pair = await (await rig.pair(script)).create(definition);
  await pair.wait();
  return pair;
}

const listed = async (pair: Pair) => (await listSchemaChanges(pair.store, pair.name)).schema_changes;

async function shown(pair: Pair, wanted = "") {
  return until(`a change with ${wanted} is shown`, async () => {
    const change = (await listed(pair)).find(({ tables }) => JSON.stringify(tables).includes(wanted));
    return change !== undefined && { ...change, ddl: change.tables.flatMap(({ ddl }) => ddl) };
  });
}

const approve = (pair: Pair, { id }: { id: string }) => approveSchemaChange(pair.store, pair.name, { id });

async function messagesOf(pair: Pair, wanted: string) {
  const { events } = await listEvents(pair.store, pair.name, { limit: 200 });
  return events.filter(({ code }) => code === wanted).map(({ message }) => message);
}

test("an approved refresh that finds a newer definition runs nothing, and asks again", async () => {
  const pair = await started(ABC);
  await pair.up.run("ALTER TABLE t ALTER b TYPE bigint");
  const first = await shown(pair, "bigint");
  const writer = await pair.up.session("BEGIN; SELECT txid_current()");
  await approve(pair, first);
  await pair.tableBecomes("t", { phase: "snapshot" });
  await pair.up.run("ALTER TABLE t DROP c");
  await writer.end();

  const second = await shown(pair, "DROP COLUMN");
  expect(second.ddl).toEqual([DROP_C, ...first.ddl]);
  expect(await pair.down.query("SELECT c, pg_typeof(b)::text FROM t WHERE a = 1")).toEqual([
    { c: "one", pg_typeof: "integer" },
  ]);
  expect(await messagesOf(pair, "plan_changed")).toHaveLength(1);
  await approve(pair, second);
  await expectSameDatabase(pair);
});

test("a refresh that Tidemark starts runs no DDL that nobody approved, and needs no approval for none", async () => {
  const pair = await started(`${ABC} CREATE TABLE u (LIKE t INCLUDING ALL); CREATE TABLE v (LIKE t INCLUDING ALL)`);
  const writer = await pair.up.session("BEGIN; SELECT txid_current()");
  const publication = `PUBLICATION tidemark_${pair.name}_updates`;
  await pair.up.run(
    `BEGIN; ALTER ${publication} DROP TABLE t, u, v; UPDATE t SET b = 0; ALTER ${publication} ADD TABLE t, u, v; COMMIT`,
  );
  await pair.tableBecomes("t", { phase: "snapshot" });
  // No sentence tells of the second.
  await pair.up.run("ALTER TABLE t DROP c; ALTER TABLE v ALTER b SET STATISTICS 7");
  await writer.end();

  const changes = [await shown(pair, "DROP COLUMN"), await shown(pair, "STATISTICS")];
  expect(changes[0]?.tables).toMatchObject([{ method: "refresh", ddl: [DROP_C] }]);
  await pair.tableBecomes("u", { status: "streaming" });
  expect(await pair.down.value("SELECT count(c)::int FROM t")).toBe(2);
  for (const change of changes) await approve(pair, change);
  await expectSameDatabase(pair);
});

test("a column of the user's own is not overwritten under an approval that did not say so", async () => {
  const pair = await started(ABC);
  await pair.up.run("ALTER TABLE t ADD note text");
  const inPlace = await shown(pair, "ADD COLUMN");
  expect(inPlace.tables).toMatchObject([{ method: "in_place" }]);
  await pair.down.run("ALTER TABLE t ADD note text; UPDATE t SET note = 'mine'");
  await approve(pair, inPlace);

  const refresh = await shown(pair, "the destination's own column");
  expect(refresh.tables).toMatchObject([{ method: "refresh", ddl: [] }]);
  expect(await pair.down.value("SELECT count(note)::int FROM t")).toBe(2);
  await approve(pair, refresh);
  await expectSameDatabase(pair);
});

test("a column that is renamed onto one of the user's own gets the upstream's values, as the card says", async () => {
  const pair = await started(ABC);
  await pair.down.run("ALTER TABLE t ADD note text DEFAULT 'mine'");
  await pair.up.run("ALTER TABLE t RENAME c TO note");
  await approve(pair, await shown(pair, "the destination's own column"));
  await pair.wait();
  expect(await pair.down.value("SELECT array_agg(note ORDER BY a) FROM t")).toEqual(["one", "two"]);
});

test("a new table waits for the part of another's change that it needs, and a reader keeps no index from being shown", async () => {
  const pair = await started(
    `${ABC} CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)`,
  );
  const reader = await pair.down.session("BEGIN; SELECT FROM t");
  await pair.up.run("CREATE INDEX ON t (b); ALTER TABLE p RENAME TO q; CREATE TABLE p2 PARTITION OF q DEFAULT");
  const changes = [await shown(pair, "CREATE INDEX"), await shown(pair, "RENAME TO")];
  await pair.tableBecomes("p2", {
    status: "pending",
    warnings: expect.arrayContaining([expect.objectContaining({ code: "waiting_for_table" })]),
  });
  expect(await pair.down.value("SELECT to_regclass('q')")).toBeNull();
  await reader.end();
  for (const change of changes) await approve(pair, change);
  await expectSameDatabase(pair);
});

test("a statement that could not run is not shown: the table says why, and the change is shown once that is mended", async () => {
  const pair = await started(ABC);
  await pair.down.run("CREATE TYPE i AS ENUM ()");
  await pair.up.run("ALTER TABLE t RENAME TO i");
  await pair.tableBecomes("i", {
    status: "held",
    error: { code: "cannot_reshape", message: expect.stringContaining("already exists") },
  });
  expect(await listed(pair)).toEqual([]);
  await pair.down.run("DROP TYPE i");
  await approve(pair, await shown(pair, "RENAME TO"));
  await expectSameDatabase(pair);
});

test("a column whose default is a new enum label is approved once", async () => {
  const pair = await started(`CREATE TYPE e AS ENUM ('a'); ${ABC} ALTER TABLE t ADD e e`);
  await pauseSource(pair.store, pair.name);
  await pair.up.run("ALTER TYPE e ADD VALUE 'x'; ALTER TABLE t ADD f e NOT NULL DEFAULT 'x'");
  await resumeSource(pair.store, pair.name);
  await approve(pair, await shown(pair, "SET NOT NULL"));
  await expectSameDatabase(pair);
});

test("a change in place that turns out to need a refresh is shown again first", async () => {
  const pair = await started(ABC);
  await pauseSource(pair.store, pair.name);
  await pair.up.run(`CREATE TYPE size AS ENUM ('a', 'b'); ALTER TABLE t ADD size size; UPDATE t SET size = 'a';
    ALTER TYPE size RENAME VALUE 'a' TO 'small'`);
  await resumeSource(pair.store, pair.name);
  await approve(pair, await shown(pair, "in_place"));
  const again = await shown(pair, "could not be replayed");
  expect(again.tables).toMatchObject([{ method: "refresh" }]);
  expect(await messagesOf(pair, "table_refreshed")).toEqual([]);
  await approve(pair, again);
  await expectSameDatabase(pair);
});

const PARTITIONED = `CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
  CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); CREATE TABLE p2 PARTITION OF p DEFAULT;
  INSERT INTO p SELECT n, 'v' FROM generate_series(1, 15) n;`;

test.each([
  [
    "partitions",
    PARTITIONED,
    "ALTER TABLE p ADD w int NOT NULL DEFAULT 1 CHECK (w > 0); CREATE INDEX ON p (w); ALTER TABLE p RENAME TO q",
  ],
  ["a retyped column of partitions", PARTITIONED, "ALTER TABLE p ALTER v TYPE int USING id"],
  [
    "columns that trade names",
    ABC,
    "ALTER TABLE t RENAME b TO x; ALTER TABLE t RENAME c TO b; ALTER TABLE t RENAME x TO c",
  ],
  [
    "a parent that trades names with a table",
    PARTITIONED + ABC,
    "ALTER TABLE p RENAME TO x; ALTER TABLE t RENAME TO p; ALTER TABLE x RENAME TO t; ALTER TABLE t DROP v",
  ],
  [
    "a parent that trades names with its partition",
    PARTITIONED,
    "ALTER TABLE p RENAME TO x; ALTER TABLE p2 RENAME TO p; ALTER TABLE x RENAME TO p2",
  ],
  ["a new serial", ABC, "ALTER TABLE t ADD n serial UNIQUE"],
  [
    "tables that trade names",
    `${ABC} CREATE TABLE u (k text PRIMARY KEY);`,
    "ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u",
  ],
  [
    "a move and a new enum",
    ABC,
    "CREATE SCHEMA s; CREATE TYPE s.e AS ENUM ('x'); ALTER TABLE t ADD e s.e DEFAULT 'x'; ALTER TABLE t RENAME TO w; ALTER TABLE w SET SCHEMA s",
  ],
  ["inheriting tables", `${ABC} CREATE TABLE child (PRIMARY KEY (a)) INHERITS (t);`, "ALTER TABLE t RENAME b TO d"],
])("the statements shown for %s are those that run, in their order", async (_, script, change) => {
  const pair = await started(script);
  await pair.down.query(`CREATE SCHEMA audit; CREATE TABLE audit.ran (place serial, sql text);
    CREATE FUNCTION audit.note() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
      INSERT INTO audit.ran (sql) SELECT current_query() WHERE current_query() NOT IN (SELECT sql FROM audit.ran ORDER BY place DESC LIMIT 1); END $$;
    CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION audit.note(); ALTER EVENT TRIGGER note ENABLE ALWAYS`);
  // A statement may be sent inside a string.
  const unquoted = (sql: string) => sql.replaceAll("'", "");
  const log = "SELECT coalesce(string_agg(sql, ';' ORDER BY place), '') FROM audit.ran WHERE sql !~ 'origins_'";
  const ran = async () => unquoted(await pair.down.value(log));
  await pauseSource(pair.store, pair.name);
  await pair.up.run(change);
  await resumeSource(pair.store, pair.name);
  const card = await shown(pair);
  expect(await ran()).toBe("");

  // They work as they stand, on tables that have no rows to merge.
  const twin = await rig.pair(script.replace(/INSERT [^;]*;/g, ""));
  await twin.up.run(card.ddl.map((sql) => `${sql};`).join("\n"));

  await approve(pair, card);
  await pair.wait();
  let rest = await ran();
  for (const sql of card.ddl.map(unquoted)) {
    expect(rest).toContain(sql);
    rest = rest.slice(rest.indexOf(sql) + sql.length);
  }
  await pair.down.query("DROP SCHEMA audit CASCADE");
  await expectSameDatabase(pair);
  expect(await messagesOf(pair, "plan_changed")).toEqual([]);
});

test("where the rows call for other statements than the rehearsal found, those are shown before they count", async () => {
  const pair =
    await started(`CREATE TABLE t (a int PRIMARY KEY, b text, pad text); ALTER TABLE t ALTER pad SET STORAGE PLAIN;
    INSERT INTO t SELECT n, 'no number', repeat('x', 4000) FROM generate_series(1, 4500) n`);
  await pair.up.run("ALTER TABLE t ALTER b TYPE int USING a");
  await approve(pair, await shown(pair, "::integer"));
  const second = await shown(pair, "USING NULL");
  expect(await pair.down.value("SELECT count(*)::int FROM t WHERE b = 'no number'")).toBe(4500);
  await approve(pair, second);
  await pair.expectEqual();
});

test("the preview and the report of a refresh show the DDL that waited, and an event records it", async () => {
  const pair = await started(
    `CREATE FUNCTION most() RETURNS int IMMUTABLE RETURN 9; ${ABC} ALTER TABLE t ADD CHECK (b < most())`,
  );
  await pair.up.run(
    "BEGIN; ALTER TABLE t DROP c; CREATE OR REPLACE FUNCTION most() RETURNS int IMMUTABLE RETURN 99; COMMIT",
  );
  const { ddl } = await shown(pair, "DROP COLUMN");
  const tables = [{ updated: 0, changes: expect.arrayContaining(['Column "c" was dropped.']), ddl }];
  expect(await pair.refresh(["t"], true)).toMatchObject({ result: { preview: true, tables } });
  expect(await pair.down.query("SELECT count(c)::int, most() FROM t")).toEqual([{ count: 2, most: 9 }]);

  await pair.up.run("ALTER TABLE t ADD d int");
  const { error } = await pair.refresh(["t"], true);
  expect(error).toMatchObject({ code: "preview_unavailable", message: expect.stringContaining(DROP_C) });
  await pair.up.run("ALTER TABLE t DROP d");

  expect(await pair.refresh(["t"])).toMatchObject({ result: { preview: false, tables } });
  expect(await messagesOf(pair, "schema_followed")).toEqual([expect.stringContaining(DROP_C)]);
  await expectSameDatabase(pair);
  expect(await listed(pair)).toEqual([]);
});

test("a table that the destination publishes gets a new key, and keeps its own identity", async () => {
  const pair = await started(
    `${ABC} CREATE TABLE bag (a int NOT NULL, b int); INSERT INTO bag VALUES (1, 1), (1, 2); CREATE TABLE u (LIKE t INCLUDING ALL);
    INSERT INTO u TABLE t; CREATE UNIQUE INDEX one ON u (a); ALTER TABLE u REPLICA IDENTITY USING INDEX one`,
    {},
  );
  await pair.down.run("CREATE PUBLICATION onward FOR TABLE t, bag, u");
  await pauseSource(pair.store, pair.name);
  await pair.up
    .run(`DELETE FROM t WHERE a = 1; UPDATE t SET c = 'new'; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b);
    DELETE FROM bag WHERE b = 2; ALTER TABLE bag ADD PRIMARY KEY (a);
    DELETE FROM u WHERE a = 1; CREATE UNIQUE INDEX other ON u (a DESC); ALTER TABLE u REPLICA IDENTITY USING INDEX other; DROP INDEX one`);
  await resumeSource(pair.store, pair.name);
  await pair.expectEqual();
  const identities =
    "SELECT string_agg(relreplident::text, '' ORDER BY relname) FROM pg_class WHERE relname IN ('bag', 't', 'u')";
  expect(await pair.down.value(identities)).toBe("ddi");
});

test("a new key also reaches a table that is partitioned and published in the destination alone", async () => {
  const pair = await rig.pair(ABC);
  await pair.down.run(`CREATE TABLE t (a int PRIMARY KEY, b int, c text) PARTITION BY LIST (a);
    CREATE TABLE rest PARTITION OF t DEFAULT; CREATE PUBLICATION onward FOR TABLE t`);
  await (await pair.create()).wait();
  await pauseSource(pair.store, pair.name);
  await pair.up.run("DELETE FROM t WHERE a = 1; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a, b)");
  await resumeSource(pair.store, pair.name);
  await pair.wait();
  expect(await pair.down.query("SELECT a, relreplident FROM t, pg_class WHERE relname = 'rest'")).toEqual([
    { a: 2, relreplident: "d" },
  ]);
});

test("a refresh that Tidemark starts is a job, which outlives a crash and can be cancelled", async () => {
  const pair = await started(ABC, {});
  const newest = (expected: object) =>
    until("the newest job matches", async () => {
      const [job] = (await pair.view()).jobs;
      expect(job).toMatchObject({ kind: "refresh", request: { tables: ["public.t"], automatic: true }, ...expected });
      return job!;
    });
  await pair.up.run("ALTER TABLE t ALTER b TYPE bigint USING b * 2");
  await newest({
    status: "succeeded",
    result: { updated: 2, tables: [{ changes: ['Column "b" changed its type.'] }] },
  });

  const locker = await pair.down.session("BEGIN; LOCK t IN ROW EXCLUSIVE MODE");
  await pair.up.run("ALTER TABLE t ALTER b TYPE int");
  const killed = await newest({ status: "running", phase: "merge" });
  await pair.killWorker();
  expect(await pair.jobEnd(killed.id)).toMatchObject({ status: "failed", error: { code: "interrupted" } });

  const { id } = await newest({ status: "running", phase: "merge" });
  await cancelJob(pair.store, id);
  expect(await pair.jobEnd(id)).toMatchObject({
    error: { code: "cancelled", hint: expect.stringContaining("10 minutes") },
  });
  await locker.end();
  expect(await pair.refresh(["t"])).toMatchObject({ status: "succeeded" });
  await pair.expectEqual();
});
