import { expect, onTestFinished, test } from "vitest";
import { getHorizons } from "../../lib/operations/monitoring/get-horizons";
import { updateSource } from "../../lib/operations/sources/update-source";
import { verified } from "../reporting/wire";
import { startPostgres } from "../support/postgres";
import { OWNER, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { ROWS, SLOWLY, isExpiry, letGo, restartsOf, stagedPast, wide } from "./slow-copies";
import { expectEqualToPrimary, replayed, startPrimary } from "./standby-servers";

const rig = useRig();

const CHURN = "CREATE TABLE churn (id int PRIMARY KEY); INSERT INTO churn VALUES (1);";

/** Waits until `big` has stored rows. Gives the check that it has not started again since, nor any table for another cause. */
async function watchRestarts(pair: Pair) {
  const counted = async () =>
    (await restartsOf(pair)).filter((line) => line.startsWith("public.big:") || !isExpiry(line));
  await stagedPast(pair, "big", 0);
  const early = (await counted()).filter(isExpiry);
  return async () => {
    expect(await counted()).toEqual(early);
  };
}

/** Three times over, Horizons shows a holder, and rows that died under it are vacuumed while the copy goes on. */
async function expectHorizonToMove(pair: Pair, purpose: "copy" | "guard") {
  const horizon = async () =>
    (await getHorizons(pair.store, pair.name)).holders.find(
      ({ tidemark, xmin }) => tidemark?.purpose === purpose && xmin,
    )?.xmin;
  for (let round = 0; round < 3; round++) {
    await until("it holds a horizon", horizon);
    const xid = Number(await pair.up.value("UPDATE churn SET id = id + 1 RETURNING xmin::text"));
    await until("its horizon passes the write", async () => ((await horizon()) ?? 0) > xid, 15);
    await until(
      "the dead row goes",
      async () => {
        await pair.up.query("VACUUM churn");
        return (await pair.up.value("SELECT pg_stat_get_dead_tuples('churn'::regclass)::int")) === 0;
      },
      15,
    );
  }
  await stagedPast(pair, "big", 0);
  await letGo(pair);
}

test("a primary's vacuum moves on during a copy, and a table that queues holds nothing back", async () => {
  const pair = await rig.pair(wide("big") + wide("queued") + CHURN);
  await pair.create({ ...SLOWLY, snapshot_seconds_max: 2, copy_connections: 2, tables: ["big", "queued", "churn"] });
  const expectNoRestart = await watchRestarts(pair);
  await expectHorizonToMove(pair, "copy");
  await pair.expectEqual();
  await expectNoRestart();
});

test("so it does through the guard, during a copy from a standby", async () => {
  const primary = await startPrimary(18);
  const standby = await startPostgres({ standbyOf: primary });
  onTestFinished(() => Promise.all([primary.destroy(), standby.destroy()]).then(() => undefined));
  const pair = await rig.pair(wide("big") + CHURN, { upstream: primary });
  await replayed(standby, primary);
  const urls = { upstream_url: standby.url(pair.name, OWNER), primary_url: pair.up.url };
  await pair.create({ ...urls, copy_bytes_per_second_max: 80_000, snapshot_seconds_max: 2 });
  const expectNoRestart = await watchRestarts(pair);
  await pair.up.run("UPDATE big SET n = 0 WHERE id % 50 = 0");
  await expectHorizonToMove(pair, "guard");
  await expectEqualToPrimary(pair);
  await expectNoRestart();
});

test("a copy that has left its first snapshot waits for no open transaction until its last step", async () => {
  const pair = await (await rig.pair(wide("big") + CHURN)).create({ ...SLOWLY, snapshot_seconds_max: 1 });
  const staged = await stagedPast(pair, "big", 0);
  const writer = await pair.up.session("BEGIN; UPDATE big SET n = 0 WHERE id IN (1, 19999)");
  await stagedPast(pair, "big", staged + 2000);
  await letGo(pair);
  await pair.tableBecomes("big", { snapshot_records_staged: ROWS, warnings: [{ code: "waiting_for_transactions" }] });
  await writer.query("COMMIT");
  await pair.expectEqual();
});

test("a table with no key keeps its snapshot, and so comes to an end", async () => {
  const pair = await rig.pair(wide("keyless", ""));
  await pair.create({ copy_bytes_per_second_max: 1_500_000, snapshot_seconds_max: 1 });
  await pair.expectEqual();
  expect(await restartsOf(pair)).toEqual([]);
});

const SLOW_ROWS = 6000;
const VAST = "1e10000";
/** Enough for several snapshots of a second. */
const COMPARING_MS = 2000;

/** Its rows are slow to print, and are sized by this machine's speed. The best of many short tries leaves its load out. */
async function slowToCompare(key: string, of: string) {
  const values = 50;
  const hash = `EXPLAIN (ANALYZE, FORMAT JSON) SELECT sha256(convert_to(format('%L', array_fill(${VAST}, ARRAY[${values}])), 'UTF8'))`;
  let valueMs = Infinity;
  for (let tries = 0; tries < 20; tries++) {
    const [row] = await rig.upstream.query("postgres", hash);
    valueMs = Math.min(valueMs, row["QUERY PLAN"][0]["Execution Time"] / values);
  }
  const vast = `array_fill(${VAST}, ARRAY[${Math.ceil(COMPARING_MS / SLOW_ROWS / valueMs)}])`;
  return `CREATE TABLE slow (id ${key} PRIMARY KEY, n int, vast numeric[]);
    INSERT INTO slow SELECT ${of}, g, ${vast} FROM generate_series(1, ${SLOW_ROWS}) g; ${CHURN}`;
}

test("a verification goes on in ranges of the key, each under a snapshot of its own time", async () => {
  const pair = await (await rig.pair(await slowToCompare("int", "g"))).create();
  await pair.wait();
  await pair.down.run(
    "DELETE FROM slow WHERE id = 1; UPDATE slow SET n = 0 WHERE id = 3000; INSERT INTO slow VALUES (99999)",
  );
  await updateSource(pair.store, pair.name, { snapshot_seconds_max: 1 });
  const [verifying, snapshots] = [{ result: null as any }, new Set<string>()];
  void verified(pair).then((result) => (verifying.result = result));
  for (let id = 2; !verifying.result; id += 7) {
    await pair.up.query("UPDATE slow SET n = -n WHERE id = $1 AND id <> 3000", [2 + (id % (SLOW_ROWS - 1))]);
    const held = await pair.up.query(
      "SELECT backend_xmin::text AS xmin FROM pg_stat_activity WHERE query ~ ' compared WHERE' AND pid <> pg_backend_pid() AND backend_xmin IS NOT NULL",
    );
    for (const { xmin } of held) snapshots.add(xmin);
  }
  expect(snapshots.size).toBeGreaterThan(2);
  expect(verifying.result.tables.at(-1)).toMatchObject({
    equal: false,
    upstream_rows: SLOW_ROWS,
    destination_rows: SLOW_ROWS,
    differing_keys: [
      { key: { id: "1" }, difference: "missing" },
      { key: { id: "3000" }, difference: "changed" },
      { key: { id: "99999" }, difference: "extra" },
    ],
  });
});

test("a key that the destination sorts in another way makes no difference", async () => {
  const pair = await rig.pair(await slowToCompare('text COLLATE "C"', "chr(65 + 32 * (g % 2) + g % 26) || g"));
  await pair.down.run('CREATE TABLE slow (id text COLLATE "en-x-icu" PRIMARY KEY, n int, vast numeric[])');
  await (await pair.create({ snapshot_seconds_max: 1 })).wait();
  expect((await verified(pair)).tables.at(-1)).toMatchObject({ equal: true, destination_rows: SLOW_ROWS });
});

test("a stray row with no key is found, though it lies in no range", async () => {
  const pair = await rig.pair(await slowToCompare("int", "g"));
  await pair.down.run("CREATE TABLE slow (id int UNIQUE, n int, vast numeric[])");
  await (await pair.create({ snapshot_seconds_max: 1 })).wait();
  await pair.down.run("INSERT INTO slow VALUES (NULL)");
  expect((await verified(pair)).tables.at(-1)).toMatchObject({ equal: false, destination_rows: SLOW_ROWS + 1 });
});
