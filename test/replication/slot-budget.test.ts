import { readFile } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { getJob } from "../../lib/operations/jobs/get-job";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import type { TestPostgres } from "../support/postgres";
import { OWNER, Side, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { samplePeaks } from "./slot-peaks";
import { ITEMS, forThisTest, standbySource, startPrimary, startStandby } from "./standby-servers";

const rig = useRig({
  upstream: { settings: { max_replication_slots: "10", max_wal_senders: "10", log_replication_commands: "on" } },
});
const WRITING = "BEGIN; SELECT txid_current()";
const TEMPORARY_SLOTS = "SELECT count(*)::int FROM pg_replication_slots WHERE temporary";
const AWAITS_SESSION = {
  code: "waiting_for_transactions",
  message: expect.stringContaining(`role ${OWNER}, database postgres, application test session`),
};

const tablesNamed = (names: string[]) =>
  names.map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY); INSERT INTO ${name} VALUES (1);`).join("");
const refresh = (pair: Pair, table: string) => refreshTables(pair.store, pair.name, { tables: [table] });
const succeeds = async (pair: Pair, { id }: { id: string }) => {
  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded" });
};

/** A write transaction in another database. */
function openTransaction(server = rig.upstream) {
  const other = new Side(server, "postgres");
  onTestFinished(() => other.endSessions());
  return other.session(WRITING);
}

async function snapshotSlotsMade() {
  return (
    (await readFile(rig.upstream.logFile, "utf8")).match(/command: CREATE_REPLICATION_SLOT \S+ TEMP/g)?.length ?? 0
  );
}

async function leaveFree(server: TestPostgres, free: number) {
  await server.query(
    "postgres",
    `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_type = 'physical';
     SELECT pg_create_physical_replication_slot('filler_' || g) FROM generate_series(1,
       current_setting('max_replication_slots')::int - ${free} - (SELECT count(*) FROM pg_replication_slots)) g`,
  );
}

test("work that waits for a transaction shares one wait, holds no slot or sender, and then shares one snapshot", async () => {
  const [refreshed, added] = [
    ["a", "b", "c", "d"],
    ["x", "y", "z"],
  ] as [string[], string[]];
  const pair = await rig.pair(tablesNamed([...refreshed, ...added, "v"]));
  await (await pair.create({ tables: [...refreshed, "v"] })).wait();
  const madeBefore = await snapshotSlotsMade();
  const open = await openTransaction();
  const peaks = await samplePeaks(pair.up);

  const verify = await verifySource(pair.store, pair.name, { tables: ["v"] });
  const [cancelled, ...jobs] = [await refresh(pair, "a")];
  await pair.tableBecomes("a", { warnings: [AWAITS_SESSION] });
  for (const table of refreshed.slice(1)) jobs.push(await refresh(pair, table));
  for (const table of added) {
    await addTables(pair.store, pair.name, { tables: [table] });
    await until("its copy has started", async () => (await pair.wait(["v"]), await pair.table(table)).phase);
  }
  for (const table of [...refreshed, ...added]) await pair.tableBecomes(table, { warnings: [AWAITS_SESSION] });
  await cancelJob(pair.store, cancelled.id);
  expect(await pair.jobEnd(cancelled.id)).toMatchObject({ error: { code: "cancelled" } });
  expect(await peaks()).toEqual({ slots: 1, senders: 1 });
  await pair.up.query("SELECT pg_create_physical_replication_slot('of_another_client', false, true)");

  await pair.up.run("INSERT INTO b VALUES (2); INSERT INTO z VALUES (2)");
  await open.end();
  for (const job of [...jobs, verify]) await succeeds(pair, job);
  await pair.expectEqual([...refreshed, ...added].map((name) => `public.${name}`));
  // The verification asks for its own afterwards.
  expect((await snapshotSlotsMade()) - madeBefore).toBeLessThanOrEqual(3);
});

test("the last free slot is taken only for a snapshot that need not wait", async () => {
  const pair = await (await rig.pair(tablesNamed(["a", "b"]))).create();
  await pair.wait();
  onTestFinished(() => leaveFree(rig.upstream, 10));
  await leaveFree(rig.upstream, 0);
  const first = await refresh(pair, "a");
  await pair.tableBecomes("a", { warnings: [{ code: "waiting_for_slot" }] });
  await leaveFree(rig.upstream, 1);
  await succeeds(pair, first);

  // A transaction that begins during the wait for another is one that the slot itself has to wait for.
  await leaveFree(rig.upstream, 2);
  const early = await openTransaction();
  const second = await refresh(pair, "a");
  await pair.tableBecomes("a", { warnings: [AWAITS_SESSION] });
  const late = await openTransaction();
  await early.end();
  await until("the slot is being made", () => pair.up.value(TEMPORARY_SLOTS));
  await pair.up.query("SELECT pg_create_physical_replication_slot('the_last')");
  await until("the snapshot gives its slot up", async () => (await pair.up.value(TEMPORARY_SLOTS)) === 0);

  const madeBefore = await snapshotSlotsMade();
  await pair.tableBecomes("a", { warnings: [{ ...AWAITS_SESSION, hint: expect.stringContaining("short of slots") }] });
  const later = await openTransaction();
  const { pid } = (await later.query("SELECT pg_backend_pid() AS pid")).rows[0];
  await late.end();
  await pair.tableBecomes("a", { warnings: [{ message: expect.stringContaining(`process ${pid} `) }] });
  expect(await snapshotSlotsMade()).toBe(madeBefore);
  await later.end();
  await succeeds(pair, second);
});

test("a slot that is being made goes with its last caller, and does not serve one who asked later", async () => {
  const pair = await (await rig.pair(tablesNamed(["a", "b"]))).create();
  await pair.wait();
  const early = await openTransaction();
  const cancelled = await refresh(pair, "a");
  await pair.tableBecomes("a", { warnings: [AWAITS_SESSION] });
  const late = await openTransaction();
  await early.end();
  await until("the slot is being made", () => pair.up.value(TEMPORARY_SLOTS));
  const job = await refresh(pair, "b");
  await pair.tableBecomes("b", { warnings: [AWAITS_SESSION] });
  expect(await pair.up.value(TEMPORARY_SLOTS)).toBe(1);

  await cancelJob(pair.store, cancelled.id);
  await until("the slot has gone", async () => (await pair.up.value(TEMPORARY_SLOTS)) === 0);
  expect(await getJob(pair.store, job.id)).toMatchObject({ status: "running" });
  await late.end();
  await succeeds(pair, job);
});

test("a standby copies with its last slot and sender where the primary can be woken, and otherwise says what it lacks", async () => {
  const primary = forThisTest(await startPrimary(18, { max_replication_slots: "2", max_wal_senders: "3" }));
  const standby = await startStandby(primary);
  const pair = await standbySource(rig, primary, standby, { script: ITEMS });

  const open = await openTransaction(primary);
  const job = await refresh(pair, "items");
  await pair.tableBecomes("items", { warnings: [AWAITS_SESSION] });
  expect(await standby.query("postgres", TEMPORARY_SLOTS)).toEqual([{ count: 0 }]);
  await pair.up.query(`REVOKE EXECUTE ON FUNCTION pg_log_standby_snapshot() FROM ${OWNER}`);
  await open.end();
  await pair.tableBecomes("items", {
    warnings: [{ code: "waiting_for_slot", hint: expect.stringContaining("pg_log_standby_snapshot") }],
  });
  await pair.up.query(`GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot() TO ${OWNER}`);
  await succeeds(pair, job);
});
