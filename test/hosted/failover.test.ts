import { expect, onTestFinished, test } from "vitest";
import {
  configure,
  disconnect,
  fails,
  follow,
  forThisTest,
  ITEMS,
  on,
  recover,
  replayed,
  startPrimary,
  startStandby,
  WRITE,
} from "../replication/standby-servers";
import type { TestPostgres } from "../support/postgres";
import { useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { AZURE, ServiceAddress, type Quirks } from "./stand-ins";

const rig = useRig();

async function sourceBehindAddress(primary: TestPostgres, quirks?: Quirks) {
  const pair = await rig.pair(ITEMS, { upstream: primary });
  const address = await ServiceAddress.before(primary.port, quirks);
  onTestFinished(() => {
    address.close();
  });
  await pair.create({ upstream_url: address.urlOf(pair.up) });
  await pair.wait();
  return { pair, address };
}

async function failsFor(pair: Pair, reason: string) {
  expect((await fails(pair, "timeline_changed")).error!.message).toContain(reason);
  expect(await pair.eventCodes()).not.toContain("failover_followed");
}

test("behind one address a source follows a failover unasked, but only where nothing can be lost", async () => {
  const primary = forThisTest(await startPrimary(18));
  await primary.query("postgres", "SELECT pg_create_physical_replication_slot('heir', true)");
  const heir = await startStandby(primary, { settings: { primary_slot_name: "heir", hot_standby_feedback: "on" } });
  await follow(heir, primary);
  const [level, ahead, slotless, azure] = await Promise.all([
    sourceBehindAddress(primary),
    sourceBehindAddress(primary),
    sourceBehindAddress(primary),
    sourceBehindAddress(primary, AZURE),
  ]);
  await configure(heir, { sync_replication_slots: "on" });
  await until("the slots are synchronized", async () => {
    await replayed(heir, primary);
    const synced = await heir.query("postgres", "SELECT FROM pg_replication_slots WHERE synced AND NOT temporary");
    return synced.length === 4;
  });

  // These three lose the primary while the heir still has all that they were sent.
  for (const { pair, address } of [level, slotless, azure]) {
    await pair.up.run(WRITE);
    await pair.wait();
    address.leadTo(null);
    await pair.becomes({ status: "stalled" });
    await pair.up.run(WRITE);
  }
  await replayed(heir, primary);
  await disconnect(heir);
  await ahead.pair.up.run("INSERT INTO items VALUES (0, 'never reached the heir')");
  await ahead.pair.wait();
  await primary.stop("immediate");

  level.address.leadTo(heir.port);
  await level.pair.becomes({ status: "stalled", error: { code: "standby_not_promoted" } });
  await heir.promote();
  const moved = on(rig, level.pair, heir);
  await moved.up.run(WRITE);
  await moved.becomes({ status: "running", generation: 1, upstream: { timeline: 2 } });
  await moved.expectEqual();
  // Its next worker starts from the timeline that this one stored.
  await moved.killWorker();
  await moved.up.run(WRITE);
  await moved.expectEqual();
  const codes = await moved.eventCodes();
  expect(codes.filter((code) => /failover|timeline|refreshed|recovered/.test(code))).toEqual(["failover_followed"]);

  // The heir is past the destination's position by now, with other commits.
  await heir.query("postgres", "SELECT pg_logical_emit_message(true, 'test', repeat('x', 2000000))");
  await heir.query(slotless.pair.name, "SELECT pg_drop_replication_slot($1)", [`tidemark_${slotless.pair.name}`]);
  for (const { address } of [ahead, slotless, azure]) address.leadTo(heir.port);
  await failsFor(ahead.pair, "past the fork");
  expect(await ahead.pair.down.value("SELECT v FROM items WHERE id = 0")).toBe("never reached the heir");
  await failsFor(slotless.pair, "no slot");
  await failsFor(azure.pair, "does not give its timelines' history");

  // Without the history a recovery copies, and a source can be made, restarted and recovered on the later timeline.
  expect(await recover(azure.pair, "resnapshot")).toMatchObject({
    saves_rows: true,
    reason: expect.stringContaining("does not give"),
  });
  await on(rig, azure.pair, heir).expectEqual();
  const later = await sourceBehindAddress(heir, AZURE);
  expect(later.address.refusals).toBeGreaterThan(0);
  await later.pair.killWorker();
  await later.pair.up.run(WRITE);
  await later.pair.expectEqual();
  await recover(later.pair, "continue");
});
