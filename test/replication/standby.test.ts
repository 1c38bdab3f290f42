import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { getHistory, getHorizonHistory } from "../../lib/operations/monitoring/get-history";
import { getHorizons } from "../../lib/operations/monitoring/get-horizons";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { survivorsOf } from "../support/processes";
import { OWNER, Pair, Side, startOwnedPostgres, useRig } from "../support/rig";
import { until } from "../support/until";
import {
  configure,
  disconnect,
  expectEqualToPrimary,
  fails,
  follow,
  ITEMS,
  recover,
  replayed,
  standbySource,
  startPrimary,
  warningCodes,
  WRITE,
} from "./standby-servers";

const rig = useRig();
const SLOTS_MAX = 6;
/** Makes a refresh wait inside its snapshot for as long as somebody holds the advisory lock. */
const GATE_ON_STAGING = `
  CREATE FUNCTION gate() RETURNS event_trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); END';
  CREATE EVENT TRIGGER gate ON ddl_command_start WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION gate();
  ALTER EVENT TRIGGER gate ENABLE ALWAYS`;

/** It idles through the primary's own records of running transactions, 15 s apart, so it runs beside the other tests. */
let unwoken: Pair;
beforeAll(async () => {
  const name = "unwoken";
  const primary = await startOwnedPostgres();
  for (const server of [primary, rig.destination]) await server.createDatabase(name, `OWNER ${OWNER}`);
  unwoken = new Pair(rig.engine, name, new Side(primary, name), new Side(rig.destination, name));
  await unwoken.up.run(ITEMS);
  const standby = await startPostgres({ standbyOf: primary, settings: { hot_standby_feedback: "on" } });
  await unwoken.create({ upstream_url: standby.url(name, OWNER), primary_url: unwoken.up.url });
  return () => Promise.all([primary.destroy(), standby.destroy()]);
});

describe.each([16, 18])("a standby on PostgreSQL %i", (major) => {
  let primary: TestPostgres;
  let standby: TestPostgres;
  beforeAll(async () => {
    primary = await startPrimary(major, { max_replication_slots: String(SLOTS_MAX) });
    standby = await startPostgres({ standbyOf: primary, settings: { max_standby_streaming_delay: "200ms" } });
  });
  afterAll(() => Promise.all([primary.destroy(), standby.destroy()]));

  const source = (options?: Parameters<typeof standbySource>[3]) => standbySource(rig, primary, standby, options);
  /** A server that is slow to answer is left out, and would seem to hold nothing. */
  const horizons = (pair: Pair) =>
    until("the servers answer", async () => {
      const found = await getHorizons(pair.store, pair.name);
      return found.warnings.every(({ code }) => !code.endsWith("_unreachable")) && found;
    });
  const holders = async (pair: Pair) => (await horizons(pair)).holders;
  const guardOf = async (pair: Pair) => (await holders(pair)).find(({ tidemark }) => tidemark?.purpose === "guard");
  const slotOf = async (pair: Pair) => (await holders(pair)).find(({ tidemark }) => tidemark?.purpose === "stream");
  const warns = (pair: Pair, code: string) => until(code, async () => (await warningCodes(pair)).includes(code));

  /** Updates every row and vacuums. Gives how many of the old versions had to stay. */
  async function deadRowsKept(pair: Pair) {
    await pair.up.run("UPDATE items SET v = v || '.'");
    await pair.up.query("VACUUM items");
    return Number(await pair.up.value("SELECT pg_stat_get_dead_tuples('items'::regclass)"));
  }

  /** Any statement on the primary, such as a worker's poll, can keep one vacuum from removing them. */
  const deadRowsGo = (pair: Pair) => until("dead rows are removed", async () => (await deadRowsKept(pair)) === 0);

  async function vacuumCatalogs(pair: Pair) {
    await pair.up.run("CREATE TYPE passing AS (a int); DROP TYPE passing;");
    await pair.up.query("VACUUM pg_class, pg_attribute, pg_type");
    await replayed(standby, primary);
  }

  /** Keeps the worker from reaching the destination until the result is called. */
  async function stall(pair: Pair) {
    const allow = (allowed: boolean) =>
      rig.destination.query("postgres", `ALTER DATABASE ${pair.down.database} CONNECTION LIMIT ${allowed ? -1 : 0}`);
    await allow(false);
    await pair.down.query(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1 AND datname = current_database()",
      [OWNER],
    );
    await pair.becomes({ status: "stalled" });
    return () => allow(true);
  }

  test("shows both legs, warns when nothing arrives, and outlasts restarts and crashes", async () => {
    const pair = await source();
    await pair.up.run(WRITE);
    await expectEqualToPrimary(pair);
    const replica = { receiver_status: "connected", replay_paused: false, replay_lag_bytes: 0 };
    await pair.becomes({ warnings: [], upstream: { is_physical_replica: true, timeline: 1, replica } });

    await standby.query("postgres", "SELECT pg_wal_replay_pause()");
    await warns(pair, "replay_paused");
    await pair.up.run(WRITE);
    expect(await waitForSource(pair.store, pair.name, { timeout_seconds: 60 })).toMatchObject({
      relative_to: "standby",
    });
    await expect(
      waitForSource(pair.store, pair.name, { relative_to: "primary", timeout_seconds: 0.5 }),
    ).rejects.toMatchObject({ status: 408 });
    await until("the history has the first leg", async () => {
      const last = (await getHistory(pair.store, pair.name)).points.at(-1)?.source;
      return last?.replay_lag_bytes && last.replay_lag_seconds && last.lag_bytes === 0;
    });
    await standby.query("postgres", "SELECT pg_wal_replay_resume()");

    await primary.stop();
    await pair.becomes({
      status: "running",
      upstream: { replica: { receiver_status: "stopped", replay_lag_bytes: null } },
    });
    await warns(pair, "standby_cut_off");
    await primary.start();
    for (const [server, mode] of [
      [standby, "fast"],
      [primary, "immediate"],
      [standby, "immediate"],
    ] as const) {
      await pair.up.run(WRITE);
      await server.stop(mode);
      await server.start();
      await pair.up.run(WRITE);
      await expectEqualToPrimary(pair);
    }
    await pair.becomes({ status: "running", generation: 1, warnings: [], worker: { restarts: 0 } });
    await until("the guard is back", async () => (await guardOf(pair))?.catalog_xmin);
    expect(await recoverSource(pair.store, pair.name)).toMatchObject({ method: "continue" });
  });

  test("with the guard, a stalled source keeps catalog rows alone; with none, it loses its slot", async () => {
    const pair = await source();
    await until("the copy's horizon is released", async () => (await guardOf(pair))?.xmin === null);
    const release = await stall(pair);
    await deadRowsGo(pair);
    await vacuumCatalogs(pair);
    expect(await slotOf(pair)).toMatchObject({ server: "standby", invalidated: false });
    const guard = await until("the guard has followed the slot", async () => {
      const found = await guardOf(pair);
      return found?.catalog_xmin === (await slotOf(pair))!.catalog_xmin && found;
    });
    expect(guard).toMatchObject({
      server: "primary",
      xmin: null,
      catalog_xmin: expect.any(Number),
      retained_wal_bytes: null,
      temporary: true,
      merged: false,
    });
    await release();
    await expectEqualToPrimary(pair);
    await until("the history has the standby's slot", async () => {
      const { points } = await getHorizonHistory(pair.store, pair.name);
      return points
        .flatMap((point) => point.holders ?? [])
        .some(
          (holder) =>
            holder.server === "standby" && holder.kind === "slot" && typeof holder.catalog_xmin_age === "number",
        );
    });

    await updateSource(pair.store, pair.name, { horizon_guard: "off" });
    await until("the guard has gone with its worker", async () => !(await guardOf(pair)));
    // The slot of a running source may have passed the rows that one vacuum removes.
    await until("a vacuum removes what the slot needs", async () => {
      await vacuumCatalogs(pair);
      return (await slotOf(pair))!.invalidated;
    });
    await fails(pair, "slot_invalidated");
    expect(await slotOf(pair)).toMatchObject({ invalidated: true, catalog_xmin: null });
    await pair.up.run(WRITE);
    await recover(pair, "resnapshot");
    await expectEqualToPrimary(pair);
  });

  test("slotless feedback keeps every dead row and is flagged, with or without the primary's address", async () => {
    await configure(standby, { hot_standby_feedback: "on", wal_receiver_status_interval: "1s" });
    onTestFinished(() => configure(standby, { hot_standby_feedback: null }));
    const pair = await source();
    expect((await pair.view()).definition.horizon_guard).toBe("off");
    await pauseSource(pair.store, pair.name);
    const merged = await until("feedback", async () => (await holders(pair)).find((holder) => holder.merged));
    expect(merged).toMatchObject({
      server: "primary",
      kind: "standby",
      fix: expect.stringContaining("primary_slot_name"),
    });
    expect(await deadRowsKept(pair)).toBeGreaterThanOrEqual(1000);

    await pair.up.session("BEGIN; SELECT pg_current_xact_id()");
    await pair.up.run("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'forgotten'");
    const found = await holders(pair);
    await pair.up.run("ROLLBACK PREPARED 'forgotten'");
    await pair.up.endSessions();
    const held = {
      server: "primary",
      xmin: expect.any(Number),
      xmin_age: expect.any(Number),
      since: expect.any(String),
    };
    for (const holder of [
      { kind: "transaction", application: "test session" },
      { kind: "prepared_transaction", name: "forgotten" },
    ])
      expect(found).toContainEqual(expect.objectContaining({ ...held, ...holder }));

    const own = await rig.pair(`${ITEMS} CREATE PUBLICATION own FOR TABLE items`, { upstream: primary });
    // Or a record of running transactions, which the primary writes now and then unasked, could end the wait unseen.
    await own.up.session("BEGIN; SELECT pg_current_xact_id()");
    await replayed(standby, primary);
    await own.create({ upstream_url: standby.url(own.name, OWNER), publication: "own" });
    await until("it says what it waits for", async () => {
      return (await own.view()).warnings.some(({ message }) => message.includes("no primary_url"));
    });
    await own.up.endSessions();
    await until("it streams once the primary is woken", async () => {
      await replayed(standby, primary);
      return (await own.table("items")).status === "streaming";
    });
    await own.expectEqual();
    expect(await horizons(own)).toMatchObject({
      holders: expect.arrayContaining([expect.objectContaining({ merged: true, xmin: expect.any(Number) })]),
      warnings: [{ code: "no_primary_url" }],
    });
  });

  test("a full slot pool breaks nothing, and a persistent guard stays until it is turned off", async () => {
    await primary.query(
      "postgres",
      `SELECT pg_create_physical_replication_slot('filler_' || g) FROM generate_series(1, ${SLOTS_MAX}) g`,
    );
    const pair = await source({ horizon_guard: "persistent" });
    await warns(pair, "horizon_guard_slotless");
    const release = await stall(pair);
    await vacuumCatalogs(pair);
    expect(await deadRowsKept(pair)).toBeGreaterThanOrEqual(1000);
    expect(await guardOf(pair)).toMatchObject({ kind: "standby", merged: true });
    await primary.restart();
    await until("the guard is back", async () => (await guardOf(pair))?.merged);
    await release();
    await expectEqualToPrimary(pair);

    await primary.query("postgres", "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    await until("the guard has a slot", async () => (await guardOf(pair))?.catalog_xmin);
    await pauseSource(pair.store, pair.name);
    await until(
      "the slotless guard has gone",
      async () => !(await holders(pair)).some((each) => each.tidemark && each.merged),
    );
    await vacuumCatalogs(pair);
    expect(await guardOf(pair)).toMatchObject({ kind: "slot", temporary: false, retained_wal_bytes: null });
    await resumeSource(pair.store, pair.name);
    await expectEqualToPrimary(pair);
    const worker = { pid: (await pair.view()).worker.pid!, parent: process.pid, command: "" };
    if (major === 16) await updateSource(pair.store, pair.name, { horizon_guard: "off" });
    else pair.isCreated = !(await deleteSource(pair.store, pair.name));
    expect(await survivorsOf([worker]), "it would make the slot again").toEqual([]);
    expect(await primary.query("postgres", "SELECT FROM pg_replication_slots")).toEqual([]);
  });

  test("the guard protects a copy from vacuum, and a copy that a conflict ends starts again", async () => {
    const pair = await rig.pair(`${ITEMS} CREATE TABLE notes AS SELECT 1 AS id`, { upstream: primary });
    await pair.down.run("CREATE TABLE items (id int PRIMARY KEY, v text); CREATE TABLE notes (id int)");
    await replayed(standby, primary);
    // One COPY pipe, held by the larger table's wait for this insert, so that the other table enters the snapshot late.
    const blocker = await pair.down.session("BEGIN; INSERT INTO items VALUES (1, 'in the way')");
    await pair.create({ upstream_url: standby.url(pair.name, OWNER), primary_url: pair.up.url, copy_connections: 1 });
    await pair.tableBecomes("items", { status: "snapshotting" });
    await until("dead rows are kept", async () => (await guardOf(pair))?.xmin && (await deadRowsKept(pair)) >= 1000);

    await standby.query(
      "postgres",
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE starts_with(query, 'SELECT pg_export_snapshot')",
    );
    await blocker.query("ROLLBACK");
    await expectEqualToPrimary(pair);

    await updateSource(pair.store, pair.name, { horizon_guard: "off" });
    await until("the guard has gone", async () => !(await guardOf(pair)));
    await pair.wait();
    const onStandby = new Side(standby, pair.name);
    const conflicts = `SELECT confl_snapshot::int FROM pg_stat_database_conflicts WHERE datname = current_database()`;
    await pair.down.query(GATE_ON_STAGING);
    await blocker.query("SELECT pg_advisory_lock(7)");
    const job = await refreshTables(pair.store, pair.name, { tables: ["items"] });
    await pair.tableBecomes("items", { phase: "copy" });
    await deadRowsGo(pair);
    await until("a recovery conflict", () => onStandby.value(conflicts));
    await blocker.query("SELECT pg_advisory_unlock(7)");
    expect(await pair.jobEnd(job.id)).toMatchObject({ status: "succeeded" });
    await expectEqualToPrimary(pair);
    expect(await pair.eventCodes()).not.toContain("table_error");
  });

  test("a slot or a publication that is lost fails an idle source, and a recovery makes them again", async () => {
    const pair = await source();
    const { slot } = (await pair.view()).upstream;
    const onStandby = new Side(standby, pair.name);
    const dropSlot = `SELECT pg_terminate_backend(active_pid, 5000), pg_drop_replication_slot(slot_name)
      FROM pg_replication_slots WHERE slot_name = '${slot}'`;

    await pair.up.run(`DROP PUBLICATION ${slot}_updates`);
    await fails(pair, "publication_dropped");
    await pair.up.run(WRITE);
    expect((await recover(pair, "resnapshot")).reason).toContain("publication");
    await expectEqualToPrimary(pair);

    await until("the slot is dropped", () => onStandby.query(dropSlot));
    await fails(pair, "slot_missing");
    await pair.up.run(WRITE);
    await replayed(standby, primary);
    let isMade = false;
    const making = onStandby.query(`SELECT pg_create_logical_replication_slot('${slot}', 'pgoutput')`);
    await Promise.all([
      making.finally(() => (isMade = true)),
      until("it is made again", async () => (await replayed(standby, primary), isMade)),
    ]);
    await resumeSource(pair.store, pair.name);
    await fails(pair, "slot_ahead");

    await disconnect(standby);
    await recoverSource(pair.store, pair.name, { expected_method: "resnapshot" });
    await pair.up.run(WRITE);
    await pair.killWorker();
    await follow(standby, primary);
    await pair.becomes({ status: "running", generation: 3 });
    await expectEqualToPrimary(pair);
  });
});

test("a role that may not wake an idle primary still gets its snapshot", async () => {
  await unwoken.wait(undefined, 120);
  await unwoken.expectEqual();
});
