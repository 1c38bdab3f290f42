import { expect, onTestFinished, test } from "vitest";
import { parseLsn } from "../../lib/domain/lsn";
import { addTables } from "../../lib/operations/tables/add-tables";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { initializePgbench, startTraffic } from "../support/pgbench";
import { OWNER, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();
const PGBENCH = ["accounts", "branches", "history", "tellers"].map((name) => `public.pgbench_${name}`);
const EXTRA = "CREATE TABLE extra (id int PRIMARY KEY); INSERT INTO extra SELECT generate_series(1, 100);";
/** Takes ACCESS EXCLUSIVE on the key's index, in a transaction that a new snapshot must wait for. */
const LOCK_INDEX = "BEGIN; ALTER INDEX extra_pkey SET TABLESPACE pg_default";

async function underTraffic(script: string) {
  const pair = await rig.pair(script);
  await initializePgbench(rig.upstream, pair.name, { user: OWNER });
  const traffic = startTraffic(rig.upstream, pair.name, { rate: 100, user: OWNER });
  onTestFinished(() => traffic.stop());
  return { pair, traffic };
}

/** Compares what the API shows from one reading to the next, independently of the store's own alarm. */
function watchOffsets(pair: Pair) {
  const newest = new Map<string, bigint>();
  const regressions: string[] = [];
  const stopping = new AbortController();
  const watching = until(
    "the test ends",
    async () => {
      const view = await pair.view();
      for (const { id, offset_committed } of [view, ...view.exports]) {
        if (parseLsn(offset_committed) < (newest.get(id) ?? 0n)) regressions.push(`${id} to ${offset_committed}`);
        newest.set(id, parseLsn(offset_committed));
      }
      return stopping.signal.aborted;
    },
    600,
    50,
  );
  return async () => {
    stopping.abort();
    await watching;
    return regressions;
  };
}

async function expectOthersToAdvance(pair: Pair) {
  const now = parseLsn(await pair.up.value("SELECT pg_current_wal_lsn()"));
  await until("the other tables advance", async () => {
    const view = await pair.view();
    const others = view.exports.filter(({ table }) => PGBENCH.includes(table));
    return others.length === 4 && [view, ...others].every(({ offset_committed }) => parseLsn(offset_committed) > now);
  });
}

test.each(["listed", "all"])("a pending snapshot moves no offset back across restarts (%s tables)", async (kind) => {
  const { pair, traffic } = await underTraffic(kind === "listed" ? EXTRA : "");
  await (await pair.create({ tables: kind === "listed" ? PGBENCH : "all" })).wait();
  const stopWatching = watchOffsets(pair);

  let locker;
  if (kind === "listed") {
    locker = await pair.up.session(LOCK_INDEX);
    await addTables(pair.store, pair.name, { tables: ["extra"] });
  } else {
    // A new table joins at once, so an open transaction keeps its snapshot waiting until the index is locked.
    const early = await pair.up.session("BEGIN; SELECT txid_current()");
    await pair.up.run(EXTRA);
    locker = await pair.up.session(LOCK_INDEX);
    await early.end();
  }
  const pending = await pair.tableBecomes("extra", { status: "pending", phase: "snapshot" });
  await expectOthersToAdvance(pair);
  await pair.killWorker();
  await pair.becomes({ worker: { restarts: 1, status: "ready" } });
  await expectOthersToAdvance(pair);
  await rig.engine.restart();
  await expectOthersToAdvance(pair);
  expect(await pair.table("extra")).toMatchObject({
    status: "pending",
    offset_committed: pending.offset_committed,
    snapshot_committed: false,
  });
  await expect(pair.wait(undefined, 0.5)).rejects.toThrow("Not caught up");

  await locker.end();
  await traffic.stop();
  await pair.expectEqual();
  expect(await stopWatching()).toEqual([]);
  expect(rig.engine.log()).not.toContain("erroneously regressed");
});

test("50 cycles of add, release and remove under traffic move no offset back", { timeout: 400_000 }, async () => {
  const { pair, traffic } = await underTraffic(EXTRA);
  await (await pair.create({ tables: PGBENCH })).wait();
  const stopWatching = watchOffsets(pair);
  const locker = await pair.up.session();
  const exportIds = new Set<string>();

  for (let cycle = 0; cycle < 50; cycle++) {
    await locker.query(LOCK_INDEX);
    await addTables(pair.store, pair.name, { tables: ["extra"] });
    // A wait brings a report at once, where the next regular one is a second away.
    await until("the snapshot waits for the lock", async () => {
      await pair.wait(PGBENCH);
      return (await pair.table("extra")).phase === "snapshot";
    });
    exportIds.add((await pair.tableBecomes("extra", { status: "pending", phase: "snapshot" })).id);
    await locker.query("ROLLBACK");
    await pair.tableBecomes("extra", { status: "streaming" });
    await removeTables(pair.store, pair.name, { tables: ["extra"] });
    expect(await pair.down.run("SELECT count(*) FROM extra; DROP TABLE extra")).toBe("100\n");
  }
  expect(exportIds.size).toBe(50);
  await traffic.stop();
  await pair.expectEqual(PGBENCH);
  expect(await stopWatching()).toEqual([]);
  expect(rig.engine.log()).not.toContain("erroneously regressed");
  await until("the removed table has left the publications", async () => {
    return (await pair.up.query("SELECT FROM pg_publication_tables WHERE tablename = 'extra'")).length === 0;
  });
});

test("a table that cannot be published for a lock stays pending, holds no other back and joins afterwards", async () => {
  const pair = await rig.pair(`${EXTRA} CREATE TABLE first (id serial PRIMARY KEY)`);
  await pair.down.run("CREATE TABLE extra (id int PRIMARY KEY)");
  await (await pair.create({ tables: ["first"] })).wait();
  const locker = await pair.up.session("BEGIN; REINDEX INDEX extra_pkey");
  await addTables(pair.store, pair.name, { tables: ["extra"] });
  await pair.tableBecomes("extra", { status: "pending", warnings: [{ code: "table_locked" }] });
  await pair.up.run("INSERT INTO first DEFAULT VALUES");
  await pair.expectEqual(["public.first"]);
  await locker.end();
  await pair.expectEqual();
});

test("the alarm fires when a table is seeded wrongly", async () => {
  const pair = await (await rig.pair(EXTRA)).create();
  await pair.wait();
  await pair.down.session("BEGIN; LOCK TABLE extra");
  await pair.up.run("INSERT INTO extra VALUES (0)");
  await pair.tableBecomes("extra", { status: "held" });
  // The known mistake: an old position in place of the export's own offset.
  await rig.engine.restart(() =>
    pair.down.query("UPDATE tidemark.exports SET state = state::jsonb || jsonb_build_object('offset', '0/1')"),
  );

  await pair.becomes({ offset_regressions: 1 });
  await until("it is logged", () => rig.engine.log().includes("offset_committed erroneously regressed"));
});
