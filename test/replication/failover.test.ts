import { rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { giveToServerUser, runAsServerUser } from "../../lib/cluster/programs";
import { parseLsn } from "../../lib/domain/lsn";
import { getHorizons } from "../../lib/operations/monitoring/get-horizons";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import type { TestPostgres } from "../support/postgres";
import { OWNER, useRig, type Pair } from "../support/rig";
import { expectSameDatabase } from "../support/schema-comparison";
import { until } from "../support/until";
import {
  configure,
  disconnect,
  expectEqualToPrimary,
  fails,
  follow,
  forThisTest,
  ITEMS,
  on,
  recover,
  replayed,
  standbySource,
  startPrimary,
  startStandby,
  warningCodes,
  WRITE,
} from "./standby-servers";

const rig = useRig();

async function primarySource(primary: TestPostgres, script = ITEMS) {
  const pair = await (await rig.pair(script, { upstream: primary })).create();
  await pair.wait();
  return pair;
}

async function expectNoCopy(pair: Pair) {
  expect(await pair.eventCodes()).not.toContain("table_refreshed");
}

/** Copies a stopped server's files, slots included. Gives the function that puts them back. */
async function backUp(server: TestPostgres) {
  const backup = `${server.directory}.backup`;
  await server.stop();
  await runAsServerUser("cp", ["-a", server.directory, backup]);
  await server.start();
  return async () => {
    await server.stop("immediate");
    await rm(server.directory, { recursive: true });
    await runAsServerUser("cp", ["-a", backup, server.directory]);
  };
}

describe.each([16, 18])("on PostgreSQL %i", (major) => {
  test("a switchover fails each source with its own code, and each continues with no copy", async () => {
    const primary = forThisTest(await startPrimary(major));
    const [heir, sibling] = [await startStandby(primary), await startStandby(primary)];
    const [onHeir, onSibling, onPrimary] = await Promise.all([
      standbySource(rig, primary, heir),
      standbySource(rig, primary, sibling),
      primarySource(primary),
    ]);
    const pairs = [onHeir, onSibling, onPrimary];
    for (const pair of pairs) await pair.up.run(WRITE);
    // Keeps the slots' start before the fork. A stream outlives a promotion for a moment and could move it past, and
    // after a restart nothing would then prove that the slot is the same.
    await onHeir.up.run("BEGIN; SELECT pg_logical_emit_message(true, 'test', ''); PREPARE TRANSACTION 'across'");
    await primary.stop();

    const moved = on(rig, onHeir, heir);
    await heir.promote();
    await moved.up.run(WRITE);
    await fails(onHeir, "replica_promoted");
    if (major === 18) await heir.restart();
    await moved.up.run("ROLLBACK PREPARED 'across'");
    await follow(sibling, heir);
    await fails(onSibling, "timeline_changed");
    const signal = path.join(primary.directory, "standby.signal");
    await writeFile(signal, "");
    await giveToServerUser(signal);
    await primary.start();
    await follow(primary, heir);
    await fails(onPrimary, "primary_demoted");
    for (const pair of pairs) await on(rig, pair, heir).up.run(WRITE);
    await replayed(primary, heir);

    await expect(recoverSource(onPrimary.store, onPrimary.name)).rejects.toMatchObject({
      problem: { code: "standby_publication" },
    });
    await Promise.all(
      pairs.map(async (pair) => {
        const after = on(rig, pair, heir);
        await recover(pair, "continue", pair === onHeir ? {} : { primary_url: after.up.url });
        await after.up.run(`${WRITE} CREATE TABLE later AS SELECT 1 AS id`);
        await expectEqualToPrimary(after);
        await expectNoCopy(pair);
      }),
    );
    expect(await onHeir.view()).toMatchObject({
      definition: { primary: null, horizon_guard: "off" },
      upstream: { is_physical_replica: false, timeline: 2, replica: null },
    });
    if (major >= 17)
      expect(
        await moved.up.value("SELECT bool_and(failover) FROM pg_replication_slots WHERE database IS NOT NULL"),
      ).toBe(true);

    // It replays again from before the switch, on the old timeline.
    await sibling.stop("immediate");
    await sibling.start();
    await on(rig, onSibling, heir).up.run(WRITE);
    await expectEqualToPrimary(on(rig, onSibling, heir));
  });

  test("a rebuilt standby and a restored upstream fail an idle source, and are copied again", async () => {
    const primary = forThisTest(await startPrimary(major));
    const standby = await startStandby(primary);
    const [onStandby, idle, busy] = await Promise.all([
      standbySource(rig, primary, standby),
      primarySource(primary),
      primarySource(primary),
    ]);

    await standby.stop();
    await onStandby.up.run(WRITE);
    await rm(standby.directory, { recursive: true });
    await standby.initializeAsStandby({ port: primary.port, user: "postgres" });
    await standby.start();
    await fails(onStandby, "slot_missing");
    await recover(onStandby, "resnapshot");
    await expectEqualToPrimary(onStandby);

    const restores = [await backUp(standby), await backUp(primary)];
    for (const pair of [onStandby, idle, busy]) {
      await pair.up.run("UPDATE items SET v = 'lost by the restore'");
      await expectEqualToPrimary(pair);
    }
    await pauseSource(busy.store, busy.name);
    for (const restore of restores) await restore();
    await primary.start();
    await standby.start();
    await Promise.all([fails(idle, "upstream_replaced"), fails(onStandby, "upstream_replaced")]);

    // Once it has written past the old position, only its commits can tell.
    await busy.up.run(
      "UPDATE items SET v = 'after the restore'; SELECT pg_logical_emit_message(true, 'test', repeat('x', 4000000))",
    );
    await resumeSource(busy.store, busy.name);
    await fails(busy, "upstream_replaced");
    await replayed(standby, primary);
    await Promise.all(
      [onStandby, idle, busy].map(async (pair) => {
        await recover(pair, "resnapshot");
        await expectEqualToPrimary(pair);
      }),
    );
  });
});

test("a failover slot continues only where the new primary has just the destination's commits", async () => {
  const primary = forThisTest(await startPrimary(18));
  await primary.query("postgres", "SELECT pg_create_physical_replication_slot('heir', true)");
  const heir = await startStandby(primary, { settings: { primary_slot_name: "heir", hot_standby_feedback: "on" } });
  await follow(heir, primary);
  const pairs = await Promise.all([1, 2, 3, 4].map(() => primarySource(primary)));
  const [behind, idle, overtaken, ahead] = pairs as [Pair, Pair, Pair, Pair];
  await configure(heir, { sync_replication_slots: "on" });
  await until("the slots are synchronized", async () => {
    await replayed(heir, primary);
    return (
      (await heir.query("postgres", "SELECT FROM pg_replication_slots WHERE synced AND NOT temporary")).length === 4
    );
  });
  const address = (pair: Pair) => ({ upstream_url: heir.url(pair.name, OWNER) });
  await expect(recoverSource(behind.store, behind.name, address(behind))).rejects.toMatchObject({
    problem: { code: "standby_not_promoted" },
  });
  for (const pair of pairs) await pair.up.run(WRITE);
  await behind.wait();
  await pauseSource(behind.store, behind.name);
  await behind.up.run(WRITE);
  await replayed(heir, primary);

  await disconnect(heir);
  await configure(primary, { synchronized_standby_slots: "heir" });
  await until("a warning", async () => (await warningCodes(idle)).includes("waiting_for_standby"));
  await configure(primary, { synchronized_standby_slots: null });
  await ahead.up.run("INSERT INTO items VALUES (0, 'never reached the heir')");
  const filler = "SELECT pg_logical_emit_message(true, 'test', repeat('x', $1))";
  await primary.query("postgres", filler, [1_000_000]);
  for (const pair of [idle, overtaken, ahead]) await pair.wait();
  await primary.stop("immediate");
  await heir.promote();
  await on(rig, overtaken, heir).up.run(WRITE);
  expect(await recoverSource(idle.store, idle.name, { ...address(idle), dry_run: true })).toMatchObject({
    method: "resnapshot",
    reason: expect.stringContaining("before the destination's"),
  });
  await heir.query("postgres", filler, [2_000_000]);

  await expect(
    recoverSource(ahead.store, ahead.name, { ...address(ahead), expected_method: "continue" }),
  ).rejects.toMatchObject({ problem: { code: "method_changed" } });
  for (const [pair, method, reason] of [
    [behind, "continue", "failover slot"],
    [idle, "continue", "failover slot"],
    [overtaken, "resnapshot", "passed without seeing"],
    [ahead, "resnapshot", "never had"],
  ] as const) {
    expect(await recover(pair, method, address(pair))).toMatchObject({
      reason: expect.stringContaining(reason),
      left: [expect.stringContaining("cannot be reached")],
    });
    await on(rig, pair, heir).up.run(WRITE);
    await on(rig, pair, heir).expectEqual();
  }
  await expectNoCopy(behind);
});

test("a stream that lived through a promotion continues from its position on the new timeline", async () => {
  const primary = forThisTest(await startPrimary(18));
  const standby = await startStandby(primary);
  const pair = await standbySource(rig, primary, standby);
  const moved = on(rig, pair, standby);
  // With that sender stopped the worker cannot see the promotion, while its stream goes on.
  await primary.stop();
  const watcher = await until("the sender that watches the timeline", async () => {
    // The copy's sender looks the same until it has ended.
    const senders = await standby.query("postgres", "SELECT pid, state FROM pg_stat_replication ORDER BY state");
    return senders.map(({ state }) => state).join() === "startup,streaming" && senders[0].pid;
  });
  process.kill(watcher, "SIGSTOP");
  try {
    await standby.promote();
    await moved.up.run("INSERT INTO items VALUES (0, 'on the new timeline')");
    await until("it is applied", () => pair.down.value("SELECT count(*)::int FROM items WHERE id = 0"));
  } finally {
    process.kill(watcher, "SIGCONT");
  }
  await fails(pair, "replica_promoted");
  const { reason } = await recover(pair, "continue");
  const [fork, position] = reason.match(/[0-9A-F]+\/[0-9A-F]+/g)!.map(parseLsn);
  expect(position).toBeGreaterThan(fork!);
  await moved.up.run(WRITE);
  await moved.expectEqual();
  await expectNoCopy(pair);
});

test("a move to another cluster finds tables by name, and readers keep their rows throughout a kill", async () => {
  const other = forThisTest(await startPrimary(14));
  const tables = ["a", "b", "gone"].map(
    (name) => `CREATE TABLE ${name} (id int PRIMARY KEY, v text DEFAULT '${name}');`,
  );
  const fill = "INSERT INTO a SELECT generate_series(1, 50); INSERT INTO b SELECT generate_series(1, 60);";
  const pair = await rig.pair(`${tables.join("")} ${fill} INSERT INTO gone VALUES (1)`, { upstream: other });
  await pair.down.run("CREATE TABLE b (id int PRIMARY KEY, v text); INSERT INTO b VALUES (0, 'kept')");
  await pair.create({ existing_rows: "keep" });
  await pair.wait();
  // A held table, whose parked change belongs to the old cluster.
  await pair.down.run("ALTER TABLE a ADD CONSTRAINT small CHECK (id < 100)");
  await pair.up.run("INSERT INTO a VALUES (100)");
  await pair.tableBecomes("a", { status: "held" });
  await pauseSource(pair.store, pair.name);
  await pair.down.run("ALTER TABLE a DROP CONSTRAINT small");
  expect(await recoverSource(pair.store, pair.name, { dry_run: true })).toMatchObject({ method: "continue" });
  expect(await getHorizons(pair.store, pair.name)).toMatchObject({
    holders: expect.arrayContaining([expect.objectContaining({ server: "primary", name: `tidemark_${pair.name}` })]),
    warnings: [],
  });

  const moved = on(rig, pair, rig.upstream);
  await rig.upstream.createDatabase(pair.name, `OWNER ${OWNER}`);
  await moved.up.run(
    `${tables[1]} ${tables[0]} CREATE TABLE fresh (n int PRIMARY KEY); ${fill} DELETE FROM a WHERE id > 40`,
  );
  const lock = await pair.down.session("BEGIN; LOCK a IN SHARE MODE");
  expect(await recover(pair, "resnapshot", { upstream_url: moved.up.url })).toMatchObject({ left: [] });
  await pair.tableBecomes("a", { phase: "merge", error: { code: "recovering" } });
  await pair.killWorker();
  expect(await pair.down.value("SELECT count(*)::int FROM a")).toBe(50);
  await lock.query("ROLLBACK");
  await moved.wait();
  expect(await pair.down.run("DELETE FROM b WHERE id = 0 RETURNING v")).toBe("kept\n");
  await moved.expectEqual();
  expect(await pair.table("gone")).toMatchObject({ status: "dropped" });
  expect(await pair.down.value("SELECT count(*)::int FROM gone")).toBe(1);
  expect(await pair.up.query("SELECT FROM pg_replication_slots UNION ALL SELECT FROM pg_publication")).toEqual([]);
});

test.each([
  ["is gone", "DROP TABLE t_old"],
  ["lives on", "INSERT INTO t_old VALUES (9)"],
  ["is its partition", "ALTER TABLE t ATTACH PARTITION t_old FOR VALUES FROM (0) TO (10)"],
])("a recovery does not take a partitioned table for the plain one that had its name, which %s", async (_, fate) => {
  const pair = await primarySource(rig.upstream, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
  await pauseSource(pair.store, pair.name);
  await pair.up.run(`ALTER TABLE t RENAME TO t_old; ALTER INDEX t_pkey RENAME TO t_old_pkey;
    CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE t_rest PARTITION OF t DEFAULT;
    INSERT INTO t VALUES (20), (21), (22); ${fate}`);
  await until("the slot is dropped", async () => {
    const dropped = await pair.up.query(
      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database() AND NOT active",
    );
    return dropped.length > 0;
  });
  await recover(pair, "resnapshot");
  await pair.wait();
  await pair.up.run("INSERT INTO t VALUES (23)");
  await expectSameDatabase(pair);
  expect(
    (await pair.view()).exports.filter(({ status }) => status !== "dropped").map(({ table }) => table),
  ).not.toContain("public.t");
});

test("a destination that has lost its records is merged into, and not refused", async () => {
  const pair = await primarySource(rig.upstream);
  await pauseSource(pair.store, pair.name);
  await pair.down.run("DROP SCHEMA tidemark CASCADE; DELETE FROM items WHERE id < 10");
  await resumeSource(pair.store, pair.name);
  await fails(pair, "destination_rewound");
  await recover(pair, "resnapshot");
  await pair.expectEqual();
});
