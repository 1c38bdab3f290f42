import { pino } from "pino";
import { afterAll, beforeAll, expect, test } from "vitest";
import { MIB } from "../../lib/domain/limits";
import { listAlerts } from "../../lib/operations/monitoring/alerts/alert-settings";
import { runAlerts } from "../../lib/operations/monitoring/alerts/run-alerts";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { useRig, type Pair } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();
const TABLE = "CREATE TABLE t (id int PRIMARY KEY)";

let stopAlerts: () => Promise<void>;
beforeAll(() => {
  stopAlerts = runAlerts(rig.engine.store, pino({ enabled: false }));
});
afterAll(() => stopAlerts());

const writeWal = (pair: Pair, mebibytes: number) =>
  pair.up.query(`SELECT pg_logical_emit_message(true, 'filler', repeat('x', ${mebibytes * MIB}))`);
const hasSlot = async (pair: Pair) =>
  pair.up.value("SELECT count(*) > 0 FROM pg_replication_slots WHERE database = current_database()");

test("a stopped source alerts at half its limit and gives up its slot past it; a running one and one with no limit never do", async () => {
  const limits = [8 * MIB, 8 * MIB, 8 * MIB, null];
  const [paused, stalled, running, unlimited] = (await Promise.all(
    limits.map(async (wal_bytes_max) => (await rig.pair(TABLE)).create({ wal_bytes_max, on_table_trouble: "halt" })),
  )) as [Pair, Pair, Pair, Pair];
  for (const pair of [paused, stalled, running, unlimited]) await pair.wait();
  for (const pair of [paused, unlimited]) await pauseSource(pair.store, pair.name);
  const lock = await stalled.down.session("BEGIN; LOCK TABLE t");
  await stalled.up.run("INSERT INTO t VALUES (1)");
  await stalled.becomes({ status: "stalled" });
  // The running source's slot cannot let go of what an open transaction has written.
  const open = await running.up.session("BEGIN; INSERT INTO t VALUES (1)");

  const retained = async () => (await paused.view()).upstream.retained_wal_bytes!;
  await writeWal(paused, 4);
  await until("it alerts", async () =>
    (await listAlerts(paused.store)).alerts.some(
      ({ kind, source }) => kind === "retained_wal" && source === paused.name,
    ),
  );
  expect(await retained()).toBeLessThan(8 * MIB);
  expect(await paused.view()).toMatchObject({ status: "paused", upstream: { wal_bytes_max: 8 * MIB } });

  await writeWal(paused, 8);
  await paused.up.run("INSERT INTO t VALUES (2)");
  for (const pair of [paused, stalled]) await pair.becomes({ status: "failed", error: { code: "wal_limit" } }, 120);
  expect(await Promise.all([paused, stalled, running, unlimited].map(hasSlot))).toEqual([false, false, true, true]);
  expect((await running.view()).upstream.retained_wal_bytes).toBeGreaterThan(8 * MIB);

  await Promise.all([lock, open].map((session) => session.query("COMMIT")));
  for (const pair of [paused, stalled]) {
    expect(await recoverSource(pair.store, pair.name)).toMatchObject({ method: "resnapshot" });
    await pair.expectEqual();
  }
  await running.expectEqual();
});
