import { expect, test } from "vitest";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { addTables } from "../../lib/operations/tables/add-tables";
import { useRig, type Pair } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();

const BIG = `CREATE TABLE big (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text NOT NULL CHECK (v <> ''));
  CREATE INDEX big_v ON big (v); INSERT INTO big (v) SELECT md5(g::text) FROM generate_series(1, 50000) g;`;

/** Stops the destination's COPY of `slow` while the returned session lives, past the first 1,000 rows that it counts. */
async function gateSlowTable(pair: Pair) {
  await pair.down.run(`CREATE FUNCTION public.gate(int) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = 0
      AS $$ BEGIN IF $1 = 1500 THEN PERFORM pg_advisory_xact_lock_shared(7); END IF; RETURN true; END $$;
    CREATE TABLE slow (id int PRIMARY KEY CHECK (public.gate(id)), v text)`);
  return pair.down.session("SELECT pg_advisory_lock(7)");
}
/** 20 MB, so that what lies behind the gate is more than the sockets hold. */
const SLOW =
  "CREATE TABLE slow (id int PRIMARY KEY, v text); INSERT INTO slow SELECT g, repeat('x', 2000) FROM generate_series(1, 10000) g; ANALYZE slow;";

test("a large table is copied in parallel ranges, and gets its own name, indexes and statistics at the end", async () => {
  const pair = await rig.pair(`${BIG} DELETE FROM big WHERE id % 3 = 0`);
  await pair.down.query("ALTER DEFAULT PRIVILEGES FOR ROLE app IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC");
  await (await pair.create({ parallel_copy_bytes_min: 1 << 16, default_privileges: "keep" })).expectEqual();

  expect(await pair.down.value("SELECT count(DISTINCT xmin::text)::int FROM big")).toBeGreaterThan(4);
  const objects =
    "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace UNION ALL SELECT conname FROM pg_constraint WHERE conrelid = 'big'::regclass ORDER BY 1";
  expect(await pair.down.query(objects)).toEqual(await pair.up.query(objects));
  expect(await pair.down.value("SELECT count(*)::int FROM pg_stats WHERE tablename = 'big'")).toBe(2);
  expect(await pair.down.value("SELECT has_table_privilege('public', 'big', 'SELECT')")).toBe(true);
  expect(await pair.table("big")).toMatchObject({
    snapshot_records_known: 33334,
    snapshot_records_staged: 33334,
    snapshot_committed: true,
  });
});

test.each([
  ["in one piece", 1 << 30],
  ["in ranges", 1 << 16],
])(
  "a reader with an older snapshot never finds a table part-filled that is copied %s",
  async (how, parallel_copy_bytes_min) => {
    const pair = await rig.pair(BIG);
    const reader = await pair.down.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    await pair.create({ parallel_copy_bytes_min });
    if (how === "in ranges") {
      await pair.tableBecomes("big", { warnings: [{ code: "waiting_for_readers" }] });
      await expect(reader.query("SELECT FROM big")).rejects.toThrow("does not exist");
      await reader.end();
    } else {
      await pair.wait();
      expect((await reader.query("SELECT FROM big")).rowCount).toBe(50000);
    }
    await pair.expectEqual();
  },
);

test("during a copy progress shows, readers see no part of it, the slot moves on and its changes are parked", async () => {
  const pair = await rig.pair(`${SLOW} CREATE TABLE quick (id int PRIMARY KEY)`);
  const gate = await gateSlowTable(pair);
  await pair.create();
  await until("rows are staged", async () => (await pair.table("slow")).snapshot_records_staged > 0);
  expect(await pair.table("slow")).toMatchObject({
    status: "snapshotting",
    phase: "copy",
    snapshot_records_known: 10000,
    snapshot_committed: false,
  });
  expect(await pair.down.value("SELECT count(*)::int FROM slow")).toBe(0);
  await until(
    "only the stream has a WAL sender",
    async () => (await pair.up.query("TABLE pg_stat_replication")).length === 1,
  );

  await pair.up.run(
    "UPDATE slow SET v = 'during' WHERE id <= 100; DELETE FROM slow WHERE id = 9999; INSERT INTO quick VALUES (1)",
  );
  const position = await pair.up.value("SELECT pg_current_wal_flush_lsn()");
  await pair.expectEqual(["public.quick"]);
  await until("the slot passes them", () =>
    pair.up.value(`SELECT bool_and(confirmed_flush_lsn >= '${position}') FROM pg_replication_slots`),
  );
  expect((await pair.table("slow")).parked_bytes).toBeGreaterThan(0);

  await gate.end();
  await pair.expectEqual();
  expect(await pair.down.value("SELECT count(*)::int FROM tidemark.parked")).toBe(0);
});

test("a copy gives way to DDL upstream, and starts again with the new shape", async () => {
  const pair = await rig.pair(SLOW);
  const gate = await gateSlowTable(pair);
  await pair.create();
  await until("rows are staged", async () => (await pair.table("slow")).snapshot_records_staged > 0);
  await pair.up.run("SET statement_timeout = '20s'; ALTER TABLE slow ALTER v TYPE text USING 'rewritten'");
  await gate.end();
  await pair.expectEqual();
});

test("a table that is rewritten between the snapshot and its copy is not taken for empty", async () => {
  const pair = await rig.pair(`${SLOW} CREATE TABLE queued AS SELECT generate_series(1, 10) AS id`);
  const gate = await gateSlowTable(pair);
  await pair.create({ copy_connections: 1 });
  await until("rows are staged", async () => (await pair.table("slow")).snapshot_records_staged > 0);
  await pair.up.run("ALTER TABLE queued ALTER id TYPE int USING id + 100");
  await gate.end();
  await pair.expectEqual();
  expect(await pair.down.value("SELECT min(id) FROM queued")).toBe(101);
});

test("a transaction that spans the publishing of a table arrives whole", async () => {
  const pair = await (
    await rig.pair("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
  ).create({ tables: ["a"] });
  await pair.wait();
  const writer = await pair.up.session("BEGIN; INSERT INTO b VALUES (1)");
  await addTables(pair.store, pair.name, { tables: ["b"] });
  await pair.tableBecomes("b", { phase: "snapshot" });
  await writer.query("INSERT INTO b VALUES (2); COMMIT");
  await pair.expectEqual();
  expect(await pair.down.value("SELECT count(*)::int FROM b")).toBe(2);
});

test("a copy that outgrows the bound on parked bytes fails, names the limit, and can be refreshed", async () => {
  const pair = await rig.pair(`${SLOW} CREATE TABLE quick (id int PRIMARY KEY)`);
  const gate = await gateSlowTable(pair);
  await pair.create({ parked_bytes_max: 50_000 });
  await until("rows are staged", async () => (await pair.table("slow")).snapshot_records_staged > 0);
  await pair.up.run("UPDATE slow SET v = md5(id::text) WHERE id <= 5000; INSERT INTO quick VALUES (1)");
  const failed = await pair.tableBecomes("slow", {
    status: "failed",
    error: { code: "parked_limit" },
    parked_bytes: 0,
  });
  expect(failed.error?.message).toContain("parked_bytes_max");
  await pair.expectEqual(["public.quick"]);
  await gate.end();
  expect(await pair.refresh(["slow"])).toMatchObject({ status: "succeeded", result: { inserted: 10000 } });
  await pair.expectEqual();
});

test("a refresh stops a copy under way, and sees it stopped, before it starts", async () => {
  const pair = await rig.pair(SLOW);
  const gate = await gateSlowTable(pair);
  await pair.create();
  await until("rows are staged", async () => (await pair.table("slow")).snapshot_records_staged > 0);
  const copier = await pair.down.value("SELECT pid FROM pg_stat_progress_copy");
  const { id } = await refreshTables(pair.store, pair.name, { tables: ["slow"] });
  await pair.tableBecomes("slow", { phase: "merge" });
  expect(await pair.down.query(`SELECT FROM pg_stat_activity WHERE pid = ${copier}`)).toEqual([]);
  await gate.end();
  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded", result: { inserted: 10000 } });
  await pair.expectEqual();
});

test.each([
  ["merge", "1:new 2:new 3:later"],
  ["keep", "1:old 3:later 9:stray"],
] as const)("existing_rows %s", async (existing_rows, expected) => {
  const pair = await rig.pair(
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'new'), (2, 'new')",
  );
  await pair.down.run(
    "CREATE TABLE t (id bigint PRIMARY KEY, v text, own int DEFAULT 5); INSERT INTO t VALUES (1, 'old'), (9, 'stray')",
  );
  await expect(pair.create()).rejects.toThrow(/rows/);
  await pair.create({ existing_rows });
  await pair.up.run("INSERT INTO t VALUES (3, 'later')");
  await pair.wait();
  expect(await pair.down.value("SELECT string_agg(id || ':' || v, ' ' ORDER BY id) FROM t WHERE own = 5")).toBe(
    expected,
  );
});

test("a table that joins by itself and finds rows in its place fails alone, and goes on once they are gone", async () => {
  const pair = await (await rig.pair("CREATE TABLE a (id int PRIMARY KEY)")).create();
  await pair.down.run("CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (7)");
  await pair.up.run("CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1); INSERT INTO a VALUES (1)");
  await pair.tableBecomes("b", { status: "failed", error: { code: "destination_not_empty" } });
  await pair.expectEqual(["public.a"]);
  expect(await pair.down.value("SELECT id FROM b")).toBe(7);
  await pair.down.run("DELETE FROM b");
  await pair.tableBecomes("b", { status: "streaming", error: null });
  await pair.expectEqual();
});

test("row security that would hide rows fails the table, and does not copy a part of it", async () => {
  const pair = await (await rig.pair("CREATE TABLE a (id int PRIMARY KEY)")).create();
  await pair.up.run(`BEGIN; CREATE TABLE b AS SELECT generate_series(1, 4) AS id; CREATE POLICY low ON b USING (id < 3);
    ALTER TABLE b ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; COMMIT`);
  await pair.tableBecomes("b", { status: "failed", error: { code: "permission_denied" } });
  expect(await pair.down.value("SELECT to_regclass('b')")).toBeNull();
});
