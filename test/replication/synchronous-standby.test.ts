import { expect, onTestFinished, test } from "vitest";
import { parseLsn } from "../../lib/domain/lsn";
import { initializePgbench, startTraffic } from "../support/pgbench";
import { OWNER, useRig } from "../support/rig";
import { until } from "../support/until";
import { configure, ITEMS } from "./standby-servers";

const rig = useRig();
const WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND application_name = 'test session'";

test("a * that is set later never makes the source count as a standby, and its slot still follows", async () => {
  const pair = await rig.pair(ITEMS);
  await (await pair.create()).wait();
  await configure(rig.upstream, { synchronous_standby_names: "*" });
  await pair.becomes({ warnings: [{ code: "synchronous_standby" }] });
  await until("the source confirms nothing", () => pair.up.value("SELECT flush_lsn IS NULL FROM pg_stat_replication"));

  const commit = (await pair.up.session()).query("INSERT INTO items (v) VALUES ('new')");
  await until("the commit waits", () => pair.up.value(WAITING));
  const position = await pair.up.value("SELECT pg_current_wal_flush_lsn()");
  await until("the slot passes it", () =>
    pair.up.value(`SELECT confirmed_flush_lsn >= '${position}' FROM pg_replication_slots`),
  );
  expect(await pair.down.value("SELECT count(*)::int FROM items")).toBe(1001);
  expect(await pair.up.query(WAITING)).toHaveLength(1);

  await configure(rig.upstream, { synchronous_standby_names: null });
  await commit;
  await until("the source confirms again", () => pair.up.value("SELECT flush_lsn > '0/0' FROM pg_stat_replication"));
  await pair.expectEqual();
});

test("rows that the destination's standby lacks may show, but are not acknowledged, reported or waited for", async () => {
  const pair = await rig.pair("");
  await initializePgbench(rig.upstream, pair.name, { user: OWNER });
  await (await pair.create()).wait();
  // With no pause in the changes, every commit of the stream is one that does not wait.
  const traffic = startTraffic(rig.upstream, pair.name, { rate: 200, user: OWNER });
  onTestFinished(() => traffic.stop());
  const shown = async () => parseLsn(await pair.down.value("SELECT position FROM tidemark.sources"));
  await until("rows arrive", () => pair.down.value("SELECT count(*) > 0 FROM pgbench_history"));

  await configure(rig.destination, { synchronous_standby_names: "absent" });
  try {
    await until("a commit waits", () => pair.down.value("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"));
    const bound = await shown();
    await expect(pair.wait(undefined, 3)).rejects.toThrow("Not caught up");
    const view = await pair.view();
    const confirmed = await pair.up.value("SELECT confirmed_flush_lsn FROM pg_replication_slots");
    const promised = [confirmed, ...[view, ...view.exports].map(({ offset_committed }) => offset_committed)];
    expect(promised.filter((offset) => parseLsn(offset) > bound)).toEqual([]);
  } finally {
    await configure(rig.destination, { synchronous_standby_names: null });
  }
  await traffic.stop();
  await pair.expectEqual();
});
