import { writeFile } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { ensureCondaPackage } from "../../lib/cluster/conda";
import { addTables } from "../../lib/operations/tables/add-tables";
import { readUpstreamIdentity } from "../../lib/upstream/identity";
import { initializePgbench, startTraffic } from "../support/pgbench";
import { OWNER, startOwnedPostgres, useRig } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();

test.each([
  [15, 16],
  [16, 15],
  [17, 14],
  [14, 18],
  [13, 12],
])("pgbench under traffic goes from PostgreSQL %i to %i, and is refreshed there", async (from, to) => {
  const [upstream, destination] = await Promise.all([
    startOwnedPostgres({ major: from }),
    startOwnedPostgres({ major: to }),
  ]);
  onTestFinished(async () => {
    await Promise.all([upstream.destroy(), destination.destroy()]);
  });
  const pair = await rig.pair("", { upstream, destination });
  await initializePgbench(upstream, pair.name, { user: OWNER, args: ["--partitions=2"] });
  const traffic = startTraffic(upstream, pair.name, { rate: 100, user: OWNER });
  await (await pair.create({ parallel_copy_bytes_min: 1 << 20 })).wait();
  await pair.down.run("DELETE FROM pgbench_accounts WHERE aid = 1");
  expect(await pair.refresh(["pgbench_accounts", "pgbench_history"])).toMatchObject({ status: "succeeded" });
  await traffic.stop();
  await pair.expectEqual();
});

async function start16Point8() {
  const directory = await ensureCondaPackage("postgresql", "16.8", console.error, "old-postgresql-16.8");
  return startOwnedPostgres({ binaries: { directory: directory!, major: 16 } });
}

test.each([
  ["16.8", start16Point8],
  ["12", () => startOwnedPostgres({ major: 12 })],
  ["13", () => startOwnedPostgres({ major: 13 })],
])("PostgreSQL %s loses no change of a table that is published while it is written", async (_, start) => {
  const upstream = await start();
  onTestFinished(() => upstream.destroy());
  const pair = await rig.pair("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)", { upstream });
  await (await pair.create({ tables: ["a"] })).wait();

  const writer = await pair.up.session("BEGIN; INSERT INTO b VALUES (1)");
  await addTables(pair.store, pair.name, { tables: ["b"] });
  await until("b is published", () => pair.up.value("SELECT true FROM pg_publication_tables WHERE tablename = 'b'"));
  await writer.query("COMMIT");
  await pair.tableBecomes("b", { status: "streaming" });
  await pair.up.run("INSERT INTO b VALUES (2)");
  await pair.expectEqual();
});

test("a promoted PostgreSQL 12 gives its timelines' history as text", async () => {
  const server = await startOwnedPostgres({ major: 12 });
  onTestFinished(() => server.destroy());
  await server.stop();
  await writeFile(`${server.directory}/standby.signal`, "");
  await server.start();
  await server.promote();
  expect(await readUpstreamIdentity(server.url("postgres", OWNER))).toMatchObject({
    timeline: 2,
    timelineHistory: expect.stringMatching(/^1\t0\//),
  });
});
