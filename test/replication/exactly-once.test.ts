import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { fenceStatement, takeOver } from "../../lib/destination/progress/progress";
import { parseLsn } from "../../lib/domain/lsn";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { withSource } from "../../lib/operations/sources/find-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { Connection } from "../../lib/postgres/connection";
import { runPipeline } from "../../lib/postgres/pipeline";
import { changeSource } from "../../lib/store/sources/sources";
import { watchBalances } from "../support/balances";
import { initializePgbench, startTraffic } from "../support/pgbench";
import { OWNER, startOwnedPostgres, useRig } from "../support/rig";
import { SEED, seededRandom } from "../support/seeded";
import { until } from "../support/until";

const rig = useRig();
const ITEMS =
  "CREATE TABLE item (id serial PRIMARY KEY, v text); CREATE TABLE log (v text); INSERT INTO item (v) VALUES ('a');";
const WRITE = "INSERT INTO item (v) SELECT 'b' FROM generate_series(1, 50); INSERT INTO log VALUES ('once');";

test(`killed at random moments of snapshot and stream, it ends equal and readers see whole transactions (seed ${SEED})`, async () => {
  const random = seededRandom();
  const pair = await rig.pair();
  await initializePgbench(rig.upstream, pair.name, { scale: 2, user: OWNER });
  const traffic = startTraffic(rig.upstream, pair.name, { rate: 200, user: OWNER });
  onTestFinished(() => traffic.stop());
  // A copy in ranges waits for this reader, so it cannot be over before the first kill.
  const reader = await pair.down.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
  await pair.create({ parallel_copy_bytes_min: 1 << 20 });
  const isStreaming = async () =>
    (await pair.view()).exports.filter(({ status }) => status === "streaming").length === 4;
  const copying = "SELECT count(*)::int FROM pg_stat_progress_copy WHERE tuples_processed > 1000";
  await until(
    "a copy is under way",
    async () => (await pair.down.value(copying)) || (await pair.table("pgbench_accounts")).snapshot_records_staged,
  );

  // The sleeps choose the moment of a kill; nothing is awaited by them.
  let pid: number | undefined;
  for (let kills = 0; kills < 4 && !(await isStreaming()); kills++) {
    pid = await pair.killWorker(pid);
    if (kills === 0) await reader.end();
    await until(
      "the next worker reports",
      async () => (await pair.view()).worker.status === "ready" && (await pair.view()).worker.pid !== pid,
      60,
      50,
    );
    await sleep(random() * 400 * (kills + 1));
  }
  expect(pid).toBeDefined();
  await until("all tables stream", isStreaming);

  const balances = await watchBalances(pair.down);
  for (let kills = 0; kills < 4; kills++) {
    const seen = balances.totals.size;
    await until("the reader sees new transactions", () => balances.totals.size > seen + 2);
    await sleep(random() * 300);
    pid = await pair.killWorker(pid);
    await until("the next worker reports", async () => (await pair.view()).worker.pid !== pid);
  }
  await traffic.stop();
  await pair.expectEqual();
  expect(await balances.stop()).toEqual([]);
  expect((await pair.view()).worker.restarts).toBeGreaterThanOrEqual(5);
  expect((await pair.view()).exports.map(({ drift }) => drift)).toEqual([0, 0, 0, 0]);
  expect(await pair.down.value("SELECT count(*)::int FROM pg_class WHERE relname LIKE '\\_tidemark%'")).toBe(0);
});

test("a worker that was frozen and replaced can no longer commit", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  const { id } = await pair.view();
  await Connection.using(pair.down.url, { applicationName: "test" }, async (connection) => {
    const old = await takeOver(connection, id, pair.name);
    const successor = await takeOver(connection, id, pair.name);
    const commit = ({ fence }: typeof old, previous: bigint) =>
      runPipeline(connection, [fenceStatement(fence, previous, old.position, null)]);
    await expect(commit(old, old.position)).rejects.toThrow("another worker");
    await expect(commit(successor, old.position - 1n)).rejects.toThrow("another worker");
    await expect(commit(successor, old.position)).resolves.toEqual([1]);
  });
});

test("crashes and restarts of either server are transient, lose nothing and repeat nothing", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  for (const [server, mode] of [
    [rig.upstream, "immediate"],
    [rig.destination, "immediate"],
    [rig.upstream, "fast"],
    [rig.destination, "fast"],
  ] as const) {
    await pair.up.run(WRITE);
    await server.stop(mode);
    await pair.becomes({ status: "stalled" });
    await server.start();
    await pair.up.run(WRITE);
    await pair.expectEqual();
  }
  expect((await pair.view()).worker.restarts).toBe(0);
});

test("it goes on copying while the store is down", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  await rig.engine.storeServer.stop();
  try {
    await pair.up.run(WRITE);
    await until("the rows arrive", async () => (await pair.down.value("SELECT count(*)::int FROM item")) === 51);
  } finally {
    await rig.engine.storeServer.start();
  }
  await until("the store answers", () => pair.view());
  await pair.expectEqual();
});

test("the slot follows an idle database beside a busy one, and never passes what the destination has stored", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  await rig.upstream.query("postgres", "CREATE TABLE elsewhere AS SELECT generate_series(1, 50000)");
  const written = parseLsn(await pair.up.value("SELECT pg_current_wal_flush_lsn()"));
  const readings: [bigint, bigint][] = [];
  await until(
    "the slot advances",
    async () => {
      const confirmed = parseLsn(await pair.up.value("SELECT confirmed_flush_lsn FROM pg_replication_slots"));
      readings.push([confirmed, parseLsn(await pair.down.value("SELECT position FROM tidemark.sources"))]);
      return confirmed >= written;
    },
    60,
    50,
  );
  expect(readings.filter(([confirmed, stored]) => confirmed > stored)).toEqual([]);
});

test("wait covers a commit that the upstream has not flushed yet", async () => {
  const upstream = await startOwnedPostgres({ settings: { synchronous_commit: "off", wal_writer_delay: "10s" } });
  onTestFinished(() => upstream.destroy());
  const pair = await (await rig.pair(ITEMS, { upstream })).create();
  await pair.wait();
  await pair.up.run(WRITE);
  await pair.expectEqual();
});

test("both databases may be in one cluster", async () => {
  const pair = await (await rig.pair(ITEMS, { destination: rig.upstream })).create();
  await pair.wait();
  await pair.up.run(WRITE);
  await pair.expectEqual();
});

test("timeouts and formats set on the role or database do not matter", async () => {
  const pair = await rig.pair(`CREATE TABLE t (id int PRIMARY KEY, d date, f float8, i interval, b bytea);
    INSERT INTO t VALUES (1, '2020-02-03', 0.1::float8 + 0.2, '-1 day 2 hours', '\\x005c')`);
  for (const [side, settings] of [
    [
      pair.up,
      ["DateStyle = 'SQL, DMY'", "extra_float_digits = -5", "IntervalStyle = sql_standard", "bytea_output = escape"],
    ],
    [pair.down, ["DateStyle = 'SQL, MDY'", "synchronous_commit = off", "default_transaction_isolation = serializable"]],
  ] as const)
    for (const setting of [...settings, "idle_in_transaction_session_timeout = '200ms'"])
      await side.query(`ALTER DATABASE ${side.database} SET ${setting}`);
  await (await pair.create()).wait();
  await pair.up.run("INSERT INTO t SELECT 2, d, f, i, b FROM t");
  await pair.expectEqual();
});

test("a destination that was put back to an older state is a definite error", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  const older = await pair.down.value("SELECT position FROM tidemark.sources");
  await pair.up.run(WRITE);
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  await pair.down.query("UPDATE tidemark.sources SET position = $1", [older]);
  await resumeSource(pair.store, pair.name);
  await pair.becomes({ status: "failed", error: { code: "destination_rewound" } });
});

test("a destination that is put back under a running worker is named as the cause, and not the slot", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  const older = await pair.down.value("SELECT position FROM tidemark.sources");
  await pair.up.run(WRITE);
  const written = await pair.up.value("SELECT pg_current_wal_flush_lsn()");
  await until("the slot passes the rows", () =>
    pair.up.value(`SELECT confirmed_flush_lsn >= '${written}' FROM pg_replication_slots`),
  );
  await pair.down.query("UPDATE tidemark.sources SET position = $1", [older]);
  await pair.up.run(WRITE);
  await pair.becomes({ status: "failed", error: { code: "destination_rewound" } });
});

test("a recovery whose request dies after it has stopped the worker leaves the source running", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  await withSource(pair.store, pair.name, async ({ id }) => {
    await pair.store.write((db) => changeSource(db, id, { intent: "recover" }));
    await pair.becomes({ status: "paused", worker: { status: "stopped" } });
  });
  await pair.up.run(WRITE);
  await pair.expectEqual();
});

test("deleting a source leaves no slot, publication or progress, also in the middle of a snapshot", async () => {
  const pair = await (await rig.pair(ITEMS)).create();
  await pair.wait();
  await pair.up.session("BEGIN; INSERT INTO item (v) VALUES ('open')");
  await pair.up.run("CREATE TABLE late (id int PRIMARY KEY)");
  await pair.tableBecomes("late", {
    status: "pending",
    warnings: [{ code: "waiting_for_transactions", message: expect.stringContaining("application test session") }],
  });

  expect(await deleteSource(pair.store, pair.name, {})).toMatchObject({ left: [] });
  pair.isCreated = false;
  expect(
    await pair.up.query("SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication"),
  ).toEqual([]);
  expect(await pair.down.query("SELECT id FROM tidemark.sources UNION ALL SELECT id FROM tidemark.exports")).toEqual(
    [],
  );
  expect(await pair.down.value("SELECT count(*)::int FROM item")).toBe(1);
});
