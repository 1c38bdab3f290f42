import { expect, onTestFinished, test } from "vitest";
import type { JobView } from "../../lib/domain/views/view";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { getJob } from "../../lib/operations/jobs/get-job";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { watchBalances } from "../support/balances";
import { initializePgbench, startTraffic } from "../support/pgbench";
import { OWNER, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();
const TABLES = `CREATE TABLE a (id int PRIMARY KEY, v text UNIQUE); CREATE TABLE b (id int PRIMARY KEY, v text);
  CREATE TABLE other (id serial PRIMARY KEY);
  INSERT INTO a SELECT g, 'v' || g FROM generate_series(1, 100) g; INSERT INTO b SELECT * FROM a;`;
const DAMAGE =
  "DELETE FROM a WHERE id <= 3; UPDATE a SET v = v || '?' WHERE id IN (10, 11); INSERT INTO a VALUES (0, 'stray');";
const REPORT = { inserted: 3, updated: 2, deleted: 1 };

async function damagedPair() {
  const pair = await (await rig.pair(TABLES)).create();
  await pair.wait();
  await pair.down.run(DAMAGE);
  return pair;
}

const start = (pair: Pair, tables: string[]) => refreshTables(pair.store, pair.name, { tables });
const reaches = (pair: Pair, id: string, phase: string) =>
  until(`the job reaches ${phase}`, async () => (await getJob(pair.store, id)).phase === phase);

async function expectNothingLeft(pair: Pair) {
  const scratch = "SELECT count(*)::int FROM pg_class WHERE relname ~ '^(staging|difference)_'";
  await until("staging is gone", async () => (await pair.down.value(scratch)) === 0);
  await until(
    "nothing is parked",
    async () => (await pair.down.value("SELECT count(*)::int FROM tidemark.parked")) === 0,
  );
  await until(
    "only the source's slot is left",
    async () => (await pair.up.value("SELECT count(*)::int FROM pg_replication_slots")) === 1,
  );
}

test("a preview reports without writing, and the refresh then writes that difference alone", async () => {
  const pair = await damagedPair();
  await pair.down.run(
    "CREATE VIEW va AS SELECT * FROM a; GRANT SELECT ON a TO PUBLIC; CREATE INDEX mine ON a (length(v))",
  );
  const untouched = "SELECT xmin::text || ctid::text || tableoid::text FROM a WHERE id = 50";
  const before = await pair.down.value(untouched);

  expect(await pair.refresh(["a"], true)).toMatchObject({ status: "succeeded", result: { preview: true, ...REPORT } });
  expect(await pair.down.value("SELECT count(*)::int FROM a")).toBe(98);
  expect(await pair.refresh(["a"])).toMatchObject({
    status: "succeeded",
    result: { ...REPORT, tables: [{ table: "public.a", ...REPORT }] },
  });
  await pair.expectEqual();
  expect(await pair.down.value(untouched)).toBe(before);
  expect(await pair.down.value("SELECT count(*)::int FROM va")).toBe(100);
  expect(
    await pair.down.value("SELECT has_table_privilege('public', 'a', 'SELECT') AND to_regclass('mine') IS NOT NULL"),
  ).toBe(true);
  await expectNothingLeft(pair);
});

test("open readers neither block it nor are blocked, and keep seeing the old rows", async () => {
  const pair = await damagedPair();
  const reading = await pair.down.session("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM a");
  const yetToRead = await pair.down.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
  expect(await pair.refresh(["a"])).toMatchObject({ status: "succeeded" });
  for (const reader of [reading, yetToRead]) expect((await reader.query("SELECT FROM a")).rowCount).toBe(98);
  await pair.expectEqual();
});

test("tables refreshed together under traffic stay in step for readers, and differ only by the damage", async () => {
  const pair = await rig.pair();
  await initializePgbench(rig.upstream, pair.name, { user: OWNER });
  const traffic = startTraffic(rig.upstream, pair.name, { rate: 300, user: OWNER });
  onTestFinished(() => traffic.stop());
  await (await pair.create({ parallel_copy_bytes_min: 1 << 20 })).wait();
  const balances = await watchBalances(pair.down);
  const tables = (await pair.view()).exports.map(({ table }) => table);
  for (let round = 0; round < 3; round++) {
    await pair.down.run("INSERT INTO pgbench_accounts VALUES (0, 1, 0)");
    expect(await pair.refresh(tables)).toMatchObject({
      status: "succeeded",
      result: { inserted: 0, updated: 0, deleted: 1 },
    });
    await pair.wait();
  }
  await traffic.stop();
  await pair.expectEqual();
  expect(await balances.stop()).toEqual([]);
  expect(balances.totals.size).toBeGreaterThan(3);
});

test("several tables are all or nothing", async () => {
  const pair = await damagedPair();
  await pair.down.run("DELETE FROM b WHERE id = 5; ALTER TABLE b ADD CHECK (id <> 5)");
  const job = await pair.refresh(["a", "b"]);
  expect(job).toMatchObject({ status: "failed", error: { code: "constraint_violated" } });
  expect(job.error?.message).toContain("public.b");
  expect(await pair.down.value("SELECT count(*)::int FROM a")).toBe(98);
  await pair.up.run("INSERT INTO a VALUES (200, 'later')");
  await pair.wait();
  expect(await pair.down.value("SELECT count(*)::int FROM a")).toBe(99);
  await expectNothingLeft(pair);
});

test("it mends swapped unique values, identities, duplicates without a key, and a dropped table", async () => {
  const pair = await rig.pair(`${TABLES} CREATE TABLE bag (j json, n numeric); ALTER TABLE bag REPLICA IDENTITY FULL;
    INSERT INTO bag VALUES ('{}', 1.0), ('{}', 1.0), (NULL, NULL), ('[]', 2);
    CREATE TABLE ticket (code text PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (n * 2) STORED);
    INSERT INTO ticket VALUES ('x'), ('y'); CREATE TABLE nothing (); INSERT INTO nothing SELECT FROM generate_series(1, 3)`);
  await (await pair.create()).wait();
  await pair.down
    .run(`UPDATE a SET v = NULL WHERE id = 1; UPDATE a SET v = 'v1' WHERE id = 2; UPDATE a SET v = 'v2' WHERE id = 1;
    UPDATE bag SET n = 1.00 WHERE ctid = '(0,1)'; INSERT INTO bag VALUES (NULL, NULL); ALTER TABLE ticket ALTER n RESTART 50;
    UPDATE ticket SET n = DEFAULT WHERE code = 'x'; DELETE FROM nothing; DROP TABLE b`);
  expect((await pair.refresh(["a", "b", "bag", "nothing", "ticket"])).result).toHaveProperty("tables", [
    { table: "public.a", inserted: 0, updated: 2, deleted: 0 },
    { table: "public.b", inserted: 100, updated: 0, deleted: 0 },
    { table: "public.bag", inserted: 1, updated: 0, deleted: 2 },
    { table: "public.nothing", inserted: 3, updated: 0, deleted: 0 },
    { table: "public.ticket", inserted: 0, updated: 1, deleted: 0 },
  ]);
  await pair.up.run("UPDATE b SET v = 'streams again'");
  await pair.expectEqual();
});

test("a table that foreign keys point at is refreshed alone, and nothing cascades", async () => {
  const schema =
    "CREATE TABLE p (id int PRIMARY KEY, v int UNIQUE); CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p ON DELETE CASCADE);";
  const pair = await rig.pair(`${schema} INSERT INTO p VALUES (1, 1), (2, 2); INSERT INTO c VALUES (1, 1), (2, 2)`);
  await pair.down.run(schema);
  await pair.down.query("GRANT SET ON PARAMETER session_replication_role TO app");
  onTestFinished(async () => {
    await pair.down.query("REVOKE SET ON PARAMETER session_replication_role FROM app");
  });
  await (await pair.create()).wait();
  await pair.down.run("UPDATE p SET v = -v; UPDATE p SET v = 3 + v");
  expect(await pair.refresh(["p"])).toMatchObject({ status: "succeeded", result: { updated: 2 } });
  await pair.expectEqual();
  await pair.up.run("TRUNCATE p CASCADE; INSERT INTO p VALUES (3, 3); INSERT INTO c VALUES (3, 3)");
  await pair.expectEqual();
  expect(
    await pair.down.value("SELECT count(*)::int FROM pg_constraint WHERE contype = 'f' AND conrelid = 'c'::regclass"),
  ).toBe(1);
});

test("a partitioned table means its leaves, and an inheritance parent itself alone", async () => {
  const pair =
    await rig.pair(`CREATE TABLE r (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
    CREATE TABLE r2 PARTITION OF r DEFAULT; INSERT INTO r VALUES (1), (11);
    CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent); INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2), (3)`);
  await (await pair.create()).wait();
  await pair.down.run("DELETE FROM r; DELETE FROM parent WHERE id < 3");
  const { result } = (await pair.refresh(["r", "parent"])) as JobView<"refresh">;
  expect(result?.tables.map(({ table, inserted, deleted }) => `${table} +${inserted} -${deleted}`).sort()).toEqual([
    "public.parent +1 -0",
    "public.r1 +1 -0",
    "public.r2 +1 -0",
  ]);
  expect(await pair.down.query("SELECT id FROM child")).toEqual([{ id: 3 }]);
});

const STOPS = {
  snapshot: (pair: Pair) => pair.up.session("BEGIN; SELECT txid_current()"),
  merge: (pair: Pair) => pair.down.session("BEGIN; LOCK TABLE a IN SHARE UPDATE EXCLUSIVE MODE"),
};

test.each(["snapshot", "merge"] as const)(
  "stuck in %s, other tables stream on, and it can be cancelled",
  async (phase) => {
    const pair = await damagedPair();
    const stopper = await STOPS[phase](pair);
    const { id } = await start(pair, ["a"]);
    await reaches(pair, id, phase);
    await pair.up.run("INSERT INTO other DEFAULT VALUES; INSERT INTO a VALUES (200, 'meanwhile')");
    await pair.expectEqual(["public.other"]);
    expect(await pair.table("a")).toMatchObject({
      refreshing: true,
      status: phase === "merge" ? "catching_up" : "streaming",
    });

    await cancelJob(pair.store, id);
    expect(await pair.jobEnd(id)).toMatchObject({ status: "failed", error: { code: "cancelled" } });
    await stopper.end();
    await pair.wait();
    expect(await pair.down.value("SELECT count(*)::int FROM a")).toBe(99);
    await expectNothingLeft(pair);
  },
);

test("it survives a kill in each phase", async () => {
  const pair = await rig.pair(`${TABLES} INSERT INTO a SELECT g, 'v' || g FROM generate_series(1000, 100000) g`);
  await (await pair.create()).wait();
  await pair.down.run(DAMAGE);
  const [beforeSnapshot, beforeMerge] = [await STOPS.snapshot(pair), await STOPS.merge(pair)];
  const { id } = await start(pair, ["a", "b"]);
  const write = () => pair.up.run("UPDATE a SET v = v || '.' WHERE id = 50; UPDATE b SET v = v || '.' WHERE id = 50");

  await reaches(pair, id, "snapshot");
  await write();
  let pid = await pair.killWorker();
  await beforeSnapshot.end();
  await until("staging is there", () =>
    pair.down.value("SELECT count(*)::int FROM pg_class WHERE relname ~ '^staging_'"),
  );
  pid = await pair.killWorker(pid);
  await write();
  await until(
    "the next worker merges",
    async () => (await pair.view()).worker.pid !== pid && (await pair.table("a")).phase === "merge",
  );
  await write();
  await pair.killWorker(pid);
  await beforeMerge.end();

  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded", result: { inserted: 3, deleted: 1 } });
  await pair.expectEqual();
  await expectNothingLeft(pair);
});

test("its report outlives a crash between the merge and the store", async () => {
  const pair = await damagedPair();
  const beforeMerge = await STOPS.merge(pair);
  const { id } = await start(pair, ["a"]);
  await reaches(pair, id, "merge");
  const { pid } = (await pair.view()).worker;
  await rig.engine.storeServer.stop();
  try {
    await beforeMerge.end();
    await until("the merge commits", async () => (await pair.down.value("SELECT count(*)::int FROM a")) === 100);
    process.kill(pid!, "SIGKILL");
  } finally {
    await rig.engine.storeServer.start();
  }
  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded", result: REPORT });
});

test("prepared transactions upstream neither prevent it nor get lost", async () => {
  const pair = await damagedPair();
  await pair.up.run("BEGIN; UPDATE a SET v = 'prepared' WHERE id = 20; PREPARE TRANSACTION 'early'");
  const { id } = await start(pair, ["a"]);
  await pair.tableBecomes("a", {
    warnings: [{ code: "waiting_for_transactions", message: expect.stringContaining("prepared transaction") }],
  });
  const beforeMerge = await STOPS.merge(pair);
  await pair.up.run("COMMIT PREPARED 'early'");
  await reaches(pair, id, "merge");
  await pair.up.run("BEGIN; UPDATE a SET v = 'prepared late' WHERE id = 21; PREPARE TRANSACTION 'late'");
  await beforeMerge.end();
  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded", result: REPORT });
  await pair.up.run("COMMIT PREPARED 'late'");
  await pair.expectEqual();
});

test("asked of a paused source, it runs after the resume", async () => {
  const pair = await damagedPair();
  await pauseSource(pair.store, pair.name);
  const { id } = await start(pair, ["a"]);
  await resumeSource(pair.store, pair.name);
  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded", result: REPORT });
});
