import { readFile } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { pauseSource } from "../lib/operations/pause-source";
import { resumeSource } from "../lib/operations/resume-source";
import { Proxy } from "../soak/proxy";
import { startOwnedPostgres, useRig, type Pair } from "./support/rig";
import { until } from "./support/until";

const rig = useRig();
const TABLES =
  "CREATE TABLE log (n int, v text); CREATE TABLE counter (id int PRIMARY KEY, n int); INSERT INTO counter VALUES (1, 0);";
/** About 55 MB, which is more than the worker holds. A repeat would show in the table with no key. */
const BACKLOG = `DO $$ BEGIN FOR i IN 1..300 LOOP
  INSERT INTO log SELECT i, repeat(md5(g::text), 55) FROM generate_series(1, 100) g; UPDATE counter SET n = n + 1; COMMIT; END LOOP; END $$`;

async function fallBehind(pair: Pair, upstream_url = pair.up.url) {
  await (await pair.create({ upstream_url })).wait();
  await pair.up.run("UPDATE counter SET n = -1; UPDATE counter SET n = 0");
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  await pair.up.run(BACKLOG);
}

async function expectLiveAgain(pair: Pair) {
  await pair.expectEqual();
  await pair.up.run("UPDATE counter SET n = 0");
  await pair.expectEqual();
  await until(
    "only the source's slot is left",
    async () => (await pair.up.query("SELECT FROM pg_replication_slots")).length === 1,
  );
}

const COPIES = "SELECT count(*)::int FROM pg_replication_slots WHERE temporary";

test("a backlog is read in bulk from a copy of the slot, and a kill in the middle repeats nothing", async () => {
  const pair = await rig.pair(TABLES);
  await fallBehind(pair);
  // The first batch cannot commit, so the reader is still there to be seen.
  const blocker = await pair.down.session("BEGIN; SELECT FROM tidemark.exports FOR UPDATE; LOCK TABLE counter");
  await resumeSource(pair.store, pair.name);
  await until("the next read has a copy of its own", async () => (await pair.up.value(COPIES)) === 2);
  await blocker.end();
  await until("rows arrive", () => pair.down.value("SELECT count(*)::int FROM log"));
  await pair.killWorker();
  await expectLiveAgain(pair);
});

test("copies whose connections went silent are not left in the upstream", async () => {
  const proxy = await Proxy.before(rig.upstream.port);
  onTestFinished(() => proxy.close());
  const pair = await rig.pair(TABLES);
  await fallBehind(pair, `${pair.up.url.replace(`:${rig.upstream.port}/`, `:${proxy.port}/`)}?sslmode=disable`);
  const blocker = await pair.down.session("BEGIN; SELECT FROM tidemark.exports FOR UPDATE; LOCK TABLE counter");
  await resumeSource(pair.store, pair.name);
  const holders = await until("there are two copies", async () => {
    const found = await pair.up.query(
      "SELECT client_port FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid WHERE temporary",
    );
    return found.length === 2 && found;
  });
  for (const { client_port } of holders) proxy.silence(client_port);
  await blocker.end();
  await expectLiveAgain(pair);
});

test("with room for only one copy of the slot, the reads take turns on it", async () => {
  const upstream = await startOwnedPostgres({ settings: { max_replication_slots: "3", log_statement: "all" } });
  onTestFinished(() => upstream.destroy());
  const pair = await rig.pair(TABLES, { upstream });
  await fallBehind(pair);
  await resumeSource(pair.store, pair.name);
  await expectLiveAgain(pair);
  const log = await readFile(upstream.logFile, "utf8");
  const slots = [...log.matchAll(/statement: COPY .*get_binary_changes\('(\w+)'/g)].map(([, slot]) => slot);
  expect(slots.length).toBeGreaterThan(1);
  expect(new Set(slots).size).toBe(1);
  // The slot was advanced past the backlog, so the walsender did not start before it.
  expect(log).toMatch(/pg_replication_slot_advance\(slot_name, \$2\)/);
});

test("when the upstream refuses bulk reads, the protocol does the work", async () => {
  const pair = await rig.pair(TABLES);
  await fallBehind(pair);
  await pair.up.query("REVOKE EXECUTE ON FUNCTION pg_logical_slot_get_binary_changes FROM PUBLIC");
  await resumeSource(pair.store, pair.name);
  await expectLiveAgain(pair);
  expect(rig.engine.log()).toContain("in bulk failed: permission denied");
});

test("PostgreSQL 14's backlog is read the same way", async () => {
  const upstream = await startOwnedPostgres({ major: 14 });
  onTestFinished(() => upstream.destroy());
  const pair = await rig.pair(TABLES, { upstream });
  await fallBehind(pair);
  const logged = rig.engine.log().length;
  await resumeSource(pair.store, pair.name);
  await expectLiveAgain(pair);
  expect(rig.engine.log().slice(logged)).not.toContain("in bulk failed");
});
