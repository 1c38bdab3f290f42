import { expect, test } from "vitest";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { evaluateAlerts } from "../../lib/operations/monitoring/alerts/evaluate";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { listSourceTables } from "../../lib/operations/tables/list-tables";
import { useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import {
  ROWS,
  SLOWLY,
  endCopies,
  expectNoLeftovers,
  isExpiry,
  letGo,
  restartsOf,
  scratchOids,
  stagedPast,
  wide,
} from "./slow-copies";

const rig = useRig();

const FAULTS: Record<string, (pair: Pair) => Promise<unknown>> = {
  "a killed worker": (pair) => pair.killWorker(),
  "a pause": async (pair) => {
    await pauseSource(pair.store, pair.name);
    await resumeSource(pair.store, pair.name);
  },
  "a lock": ({ up }) => up.run("BEGIN; LOCK big; COMMIT"),
  "cut readers": ({ up }) => endCopies(up),
  "a crash of the destination": async ({ down }) => {
    await down.server.stop("immediate");
    await down.server.start();
  },
  "a restart of the upstream": ({ up }) => up.server.restart(),
};

test.each(["a new table", "an empty table", "a refresh"])(
  "the copy into %s goes on after every fault",
  async (into) => {
    const pair = await rig.pair(wide("big"));
    if (into === "an empty table") await pair.down.run("CREATE TABLE big (id bigint PRIMARY KEY, n int, pad text)");
    const isRefresh = into === "a refresh";
    await pair.create(isRefresh ? {} : SLOWLY);
    if (isRefresh) {
      await pair.wait();
      await pair.down.run("DELETE FROM big WHERE id % 100 = 7");
      await updateSource(pair.store, pair.name, SLOWLY);
    }
    const job = isRefresh && (await refreshTables(pair.store, pair.name, { tables: ["big"] }));
    let staged = await stagedPast(pair, "big", 0);
    const scratch = await scratchOids(pair.down);
    expect(scratch).toHaveLength(1);

    for (const [name, cause] of Object.entries(FAULTS)) {
      // A row of the pages that were read, and one that moves there from those that are left.
      await pair.up.run(`DELETE FROM big WHERE id BETWEEN 10 * ${staged % 7} AND 10 * ${staged % 7} + 5; VACUUM big;
      UPDATE big SET n = -n WHERE id IN (90, ${ROWS - staged}); UPDATE big SET id = -id WHERE id = ${ROWS - staged - 1}`);
      await cause(pair);
      const least = staged;
      const now = await until(`the copy goes on after ${name}`, async () => {
        const table = await pair.table("big");
        if (table.snapshot_records_staged < least) return { rows: table.snapshot_records_staged };
        return table.snapshot_records_staged > least + 700 && { rows: table.snapshot_records_staged, ...table };
      });
      expect(now.rows, name).toBeGreaterThan(least);
      expect(now).toHaveProperty("snapshot_records_per_second", expect.any(Number));
      expect(await scratchOids(pair.down), name).toEqual(scratch);
      staged = now.rows;
    }
    if (into === "an empty table") expect(await pair.down.value("SELECT count(*)::int FROM big")).toBe(0);
    await letGo(pair);
    if (job) expect(await pair.jobEnd(job.id)).toMatchObject({ status: "succeeded" });
    await pair.expectEqual();
    const rows = await pair.up.value("SELECT count(*)::int FROM big");
    expect(await pair.table("big")).toMatchObject({ snapshot_records_staged: rows });
    expect(await restartsOf(pair)).toEqual([]);
    await expectNoLeftovers(pair);
    const parts =
      "SELECT relreplident, (SELECT count(*)::int FROM pg_index WHERE indrelid = oid) FROM pg_class WHERE relname = 'big'";
    expect(await pair.down.query(parts)).toEqual(await pair.up.query(parts));
  },
);

test("an index that is finished is not built again", async () => {
  const pair = await rig.pair(`${wide("big")}
    CREATE FUNCTION gate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql SET lock_timeout = 0
      AS 'BEGIN IF $1 = 1 THEN PERFORM pg_advisory_xact_lock_shared(7); END IF; RETURN $1; END';
    CREATE INDEX big_a ON big (n); CREATE INDEX big_z ON big (gate(id))`);
  const gate = await pair.down.session("SELECT pg_advisory_lock(7)");
  await pair.create({ parallel_copy_bytes_min: 1 << 16 });
  // The loaders of ranges also wait now and then, for the lock that extends the table.
  const atGate = "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted";
  await until("the last index waits", () => pair.down.value(atGate));
  const built = "SELECT relname, relfilenode FROM pg_class WHERE relname IN ('big_a', 'big_pkey') ORDER BY 1";
  const before = await pair.down.query(built);
  expect(before).toHaveLength(2);
  await pair.killWorker();
  await pair.up.run("UPDATE big SET n = 0 WHERE id BETWEEN 2 AND 100");
  await gate.end();
  await pair.expectEqual();
  expect(await pair.down.query(built)).toEqual(before);
});

test.each([
  ["VACUUM FULL big", "truncated or rewritten"],
  ["ALTER TABLE big ADD more int DEFAULT 3", 'Column "more" was added'],
])("after %s that table alone starts again, and an event says why", async (migration, cause) => {
  const pair = await (await rig.pair(wide("big") + wide("other"))).create(SLOWLY);
  await Promise.all([stagedPast(pair, "big", 0), stagedPast(pair, "other", 0)]);
  const scratch = await scratchOids(pair.down);
  await pair.up.run(`CREATE INDEX other_n ON other (n); ${migration}`);
  await until("it starts again", async () => (await restartsOf(pair)).length > 0);
  await letGo(pair);
  await pair.expectEqual();
  expect(await restartsOf(pair)).toEqual([expect.stringMatching(new RegExp(`^public.big: .*${cause}`))]);
  expect(scratch).toContain(await pair.down.value("SELECT 'other'::regclass::int"));
  await until("the index arrives", () => pair.down.value("SELECT to_regclass('other_n')"));
});

test("in a refresh, a small table that is truncated now and then costs the others nothing", async () => {
  const small = "CREATE TABLE small (id int PRIMARY KEY); INSERT INTO small VALUES (0)";
  const pair = await (await rig.pair(wide("big") + wide("other") + small)).create();
  await pair.wait();
  await pair.down.run("UPDATE big SET n = 0 WHERE id <= 3");
  // The small table's turn comes last, long after the snapshot.
  await updateSource(pair.store, pair.name, { ...SLOWLY, copy_connections: 2 });
  const { id } = await refreshTables(pair.store, pair.name, { tables: ["big", "other", "small"] });
  let staged = 0;
  for (let round = 1; round <= 3; round++) {
    staged = await stagedPast(pair, "big", staged);
    await pair.up.run(`TRUNCATE small; INSERT INTO small VALUES (${round})`);
    if (round === 2) await pair.killWorker();
  }
  await letGo(pair);
  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded", result: { inserted: 0, updated: 3, deleted: 0 } });
  await pair.expectEqual();
  expect((await restartsOf(pair)).filter((line) => !line.startsWith("public.small"))).toEqual([]);
  await expectNoLeftovers(pair);
});

test("a refresh that is cancelled leaves nothing, and a table that is staged whole outlasts a killed worker", async () => {
  const pair = await (await rig.pair(`${wide("big")} CREATE TABLE small AS SELECT 1 AS id`)).create();
  await pair.wait();
  await updateSource(pair.store, pair.name, SLOWLY);
  const { id } = await refreshTables(pair.store, pair.name, { tables: ["big", "small"] });
  await until("both have staging", async () => (await scratchOids(pair.down)).length === 2);
  const scratch = await scratchOids(pair.down);
  await pair.killWorker();
  await stagedPast(pair, "big", (await stagedPast(pair, "big", 0)) + 1500);
  expect(await scratchOids(pair.down)).toEqual(scratch);
  await cancelJob(pair.store, id);
  await pair.up.run("UPDATE big SET n = 0 WHERE id = 1; UPDATE small SET id = 2");
  await expectNoLeftovers(pair);
  await pair.expectEqual();
});

test("a copy that makes no headway raises an alert that names what interrupts it", async () => {
  const pair = await (await rig.pair(wide("keyless", ""))).create(SLOWLY);
  const locker = await pair.up.session();
  const alerts = await until(
    "the alert fires",
    async () => {
      await locker.query("BEGIN; LOCK keyless; COMMIT");
      const messages = await evaluateAlerts(pair.store);
      return messages.length > 0 && messages;
    },
    60,
    1500,
  );
  expect(alerts).toMatchObject([{ alert: { kind: "copy_stalled", status: "firing" } }]);
  expect(JSON.stringify(alerts)).toContain("application test session");
  expect((await restartsOf(pair))[0]).toContain("gave way");
  await letGo(pair);
  await pair.expectEqual();
  await until("the alert ends", async () => (await evaluateAlerts(pair.store))[0]?.alert.status === "resolved");
});

test("a copy whose rows change faster than they are read again says so, until its refresh is cancelled", async () => {
  const pair = await rig.pair(
    "CREATE TABLE t AS SELECT generate_series(1, 3000) AS id, 0 AS n; ALTER TABLE t ADD PRIMARY KEY (id)",
  );
  await (await pair.create()).wait();
  await updateSource(pair.store, pair.name, { copy_bytes_per_second_max: 50_000, snapshot_seconds_max: 1 });
  const { id } = await refreshTables(pair.store, pair.name, { tables: ["t"] });
  const stallOf = async () => (await pair.table("t")).warnings.find(({ code }) => code === "copy_stalled");
  // The warning names the last interruption, which on a busy machine may at first be a snapshot that merely expired.
  const isOutrun = async () => (await stallOf())?.message.includes("faster than they are read again");
  await until("it is outrun", () => pair.up.query("UPDATE t SET n = n + 1").then(isOutrun), 90, 200);
  await cancelJob(pair.store, id);
  await until("the warning goes", async () => !(await stallOf()));
  await expectNoLeftovers(pair);
});

test("a table with a temporal key is copied under one snapshot, and a preview does not cost a first copy", async () => {
  const pair =
    await rig.pair(`${wide("big")} CREATE TABLE stay (room int4range, nights int4range, PRIMARY KEY (room, nights WITHOUT OVERLAPS));
    INSERT INTO stay SELECT int4range(g, g + 1), '[1,2)' FROM generate_series(1, 3000) g`);
  await pair.create({ ...SLOWLY, snapshot_seconds_max: 1 });
  await pair.expectEqual(["public.stay"]);
  await stagedPast(pair, "big", 0);
  const early = (await restartsOf(pair)).filter((line) => line.startsWith("public.big:") && isExpiry(line));
  expect(await pair.refresh(["big"], true)).toMatchObject({ error: { code: "preview_unavailable" } });
  await letGo(pair);
  await pair.expectEqual();
  expect(await restartsOf(pair)).toEqual(early);
});

test("the number of connections changes while a copy runs", async () => {
  const pair = await rig.pair(["a", "b", "c"].map((name) => wide(name)).join(""));
  await pair.create({ copy_bytes_per_second_max: 50_000, copy_connections: 1 });
  const { pid } = (await until("it copies", async () => (await stagedPast(pair, "a", 0)) && pair.view())).worker;
  const readers = `SELECT count(DISTINCT pid)::int FROM pg_locks WHERE relation IN ('a'::regclass, 'b'::regclass, 'c'::regclass)
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
  expect(await pair.up.value(readers)).toBe(1);
  await updateSource(pair.store, pair.name, { copy_connections: 5 });
  // A table's own reader stays, while those of further ranges come and go as the limit on bytes lets them.
  for (const table of ["b", "c"]) await stagedPast(pair, table, 0);
  expect(await pair.up.value(readers)).toBeOneOf([3, 4, 5]);
  await updateSource(pair.store, pair.name, { copy_connections: 1 });
  await until("one reads", async () => (await pair.up.value(readers)) === 1);
  await letGo(pair);
  await pair.expectEqual();
  expect([(await pair.view()).worker.pid, await restartsOf(pair)]).toEqual([pid, []]);
});

test("a table that was never analyzed is measured by its pages", async () => {
  const pair = await rig.pair(`CREATE TABLE big (id int PRIMARY KEY, v text);
    INSERT INTO big SELECT g, 'x' FROM generate_series(1, 300000) g; SELECT pg_stat_force_next_flush()`);
  await pair.create(SLOWLY);
  const { tables } = await listSourceTables(pair.store, pair.name);
  expect(tables).toMatchObject([{ estimated_rows: 300_000 }]);
  expect(tables[0]!.estimated_bytes).toBe(await pair.up.value("SELECT pg_relation_size('big')::int"));
  const { snapshot_records_known: known } = await pair.tableBecomes("big", { phase: "copy" });
  expect(Math.abs(known / 300_000 - 1)).toBeLessThan(0.02);
});
