import { expect, onTestFinished, test } from "vitest";
import { initializePgbench, startTraffic } from "./support/pgbench";
import { OWNER, startOwnedPostgres, useRig } from "./support/rig";

const rig = useRig();

test.each([
  [15, 16],
  [16, 15],
  [17, 14],
  [14, 18],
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
