import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { evaluateAlerts } from "../../lib/operations/monitoring/alerts/evaluate";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { initializePgbench, startTraffic } from "../support/pgbench";
import { CONSOLE_PASSWORD, TestPgBouncer } from "../support/pgbouncer";
import { OWNER, useRig, type Pair, type Side } from "../support/rig";
import { runProgram } from "../support/run-program";
import { until } from "../support/until";
import { gateInStore } from "./job-gate";
import { reverseOf } from "./legs";
import { cutOver, expectSafe, type Job } from "./mending";

const rig = useRig({ upstream: { major: 14 } });

const targetOf = ({ server, database }: Side) => ({ port: server.port, database });
const isReadOnly = async (side: Side) => (await side.value("SHOW default_transaction_read_only")) === "on";
const through = (...poolers: TestPgBouncer[]) => ({
  pgbouncer: { urls: poolers.map(({ consoleUrl }) => consoleUrl), database: "shop" },
});

/** By then PgBouncer is paused, and the upstream read-only. */
const gateInPause = () => gateInStore(rig, "jobs", "phase = 'drain'");

async function poolerFor(side: Side) {
  const pooler = await TestPgBouncer.start(targetOf(side), OWNER);
  onTestFinished(() => pooler.destroy());
  return pooler;
}

async function clientOf(pooler: TestPgBouncer) {
  const client = new pg.Client(pooler.url());
  client.on("error", () => undefined);
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

async function small(definition = {}): Promise<Pair> {
  const pair = await (await rig.pair("CREATE TABLE t (id serial PRIMARY KEY)")).create(definition);
  await pair.wait();
  return pair;
}

test("pgbench runs through PgBouncer from 14 to 18 and back: no client fails, and both databases hold each commit once", async () => {
  const pair = await rig.pair();
  await initializePgbench(rig.upstream, pair.up.database, { user: OWNER, args: ["--foreign-keys"] });
  await pair.up.run(`CREATE TABLE audit (id bigserial PRIMARY KEY, delta int);
    CREATE FUNCTION audited() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit (delta) VALUES (NEW.delta); RETURN NULL; END';
    CREATE TRIGGER audited AFTER INSERT ON pgbench_history FOR EACH ROW EXECUTE FUNCTION audited()`);
  const pooler = await poolerFor(pair.up);
  await (await pair.create()).wait();
  const traffic = startTraffic(rig.upstream, pair.up.database, { url: pooler.url(), rate: 20 });
  const commits = (side: Side) => side.value("SELECT count(*)::int FROM pgbench_history");
  const grows = async (side: Side) => {
    const from = await commits(side);
    await until("the traffic goes on", async () => (await commits(side)) > from + 10);
  };
  await grows(pair.up);

  await pooler.edit(targetOf(pair.down));
  const there = await cutOver(pair, { reverse: true, ...through(pooler) });
  const back = reverseOf(rig, pair, there);
  expect(there.request).toMatchObject({ pause_seconds_max: 30, pgbouncer: { urls: [`127.0.0.1:${pooler.port}`] } });
  await grows(pair.down);
  await pooler.edit(targetOf(pair.up));
  const again = reverseOf(rig, back, await cutOver(back, { reverse: true, ...through(pooler) }));
  await grows(pair.up);
  await traffic.stop();

  await again.expectEqual();
  const sums = ["abalance) FROM pgbench_accounts", "bbalance) FROM pgbench_branches", "delta) FROM audit"];
  const { delta, ...others } = (
    await pair.down.query(`SELECT sum(delta) AS delta, count(*) = (SELECT count(*) FROM audit) AS audited,
      ARRAY[${sums.map((one) => `(SELECT sum(${one})`).join()}] AS sums FROM pgbench_history`)
  )[0];
  expect(others).toEqual({ audited: true, sums: [delta, delta, delta] });
  for (const leg of [pair, back]) expect(await leg.eventCodes()).not.toContain("upstream_written");
  const stored = await rig.engine.storeServer.query("postgres", "SELECT j::text FROM tidemark_store.jobs j");
  expect(JSON.stringify([stored, there, rig.engine.log()])).not.toContain(CONSOLE_PASSWORD);
});

test("a cutover that cannot switch is undone, and a client that waited goes on upstream", async () => {
  const pair = await small();
  const pooler = await poolerFor(pair.up);
  const blockedBy = async (urls: string[], database = "shop") =>
    (await cutOver(pair, { pgbouncer: { urls, database } })).error?.message;
  expect(await blockedBy([pooler.consoleUrl], "shops")).toContain("has no database shops");
  expect(await blockedBy([pooler.url("pgbouncer", "watcher")])).toContain("may not pause");
  expect(await blockedBy([pooler.consoleUrl.replace(CONSOLE_PASSWORD, "wrong")])).toContain("authentication failed");
  await expect(blockedBy([pooler.consoleUrl, pooler.consoleUrl])).rejects.toThrow("no two to the same");
  const expectUndone = async () => {
    expect(await pooler.state()).toEqual({ ...targetOf(pair.up), isPaused: false });
    expect([await isReadOnly(pair.up), await isReadOnly(pair.down)]).toEqual([false, false]);
  };

  expect(await cutOver(pair, through(pooler))).toMatchObject({ error: { code: "pgbouncer_not_moved" } });
  await expectUndone();

  // PAUSE waits for an open transaction. The worker dies meanwhile, and the next gives up in its place.
  await pooler.edit(targetOf(pair.down));
  const [slow, waiting] = [await clientOf(pooler), await clientOf(pooler)];
  await slow.query("BEGIN; SELECT");
  const { id } = await cutOverSource(pair.store, pair.name, { ...through(pooler), pause_seconds_max: 600 });
  await until("it is paused", async () => (await pooler.state()).isPaused);
  const inserted = waiting.query("INSERT INTO t DEFAULT VALUES");
  expect(await isReadOnly(pair.down)).toBe(true);
  // Only the next worker reads the pause's start from the store, and so has four seconds left.
  await rig.engine.storeServer.query(
    "postgres",
    "UPDATE tidemark_store.jobs SET result = jsonb_set(result::jsonb, '{pause_started_at}', to_jsonb($2::text)) WHERE id = $1",
    [id, new Date(Date.now() - 596_000).toISOString()],
  );
  await pair.killWorker();
  expect(await pair.jobEnd(id)).toMatchObject({ error: { code: "pause_too_long" } });
  await inserted;
  await expectUndone();
  await pair.expectEqual();

  await slow.query("ROLLBACK").catch(() => undefined);
  await pooler.command("RELOAD");
  const early = await cutOver(pair, { ...through(pooler), rehearse: true });
  expect(early.result).toMatchObject({ ready: false });
  expect(early.result!.steps[0]!.detail).toContain("reloaded too early");
});

test("a PgBouncer that has not moved stays paused with an alert, across a crash, until its file is edited", async () => {
  const pair = await small();
  const [moved, late] = [await poolerFor(pair.up), await poolerFor(pair.up)];
  await moved.edit(targetOf(pair.down));
  // It holds the job just after the RELOAD.
  const lock = await pair.down.session("SET application_name = tidemark; BEGIN; LOCK tidemark.switches IN SHARE MODE");
  const { id } = await cutOverSource(pair.store, pair.name, { ...through(moved, late), pause_seconds_max: null });

  await until("one has moved", async () => (await moved.state()).port === rig.destination.port);
  await pair.killWorker();
  await lock.query("ROLLBACK");
  const job = (await pair.jobEnd(id)) as Job;
  expectSafe(job);
  expect(job.result!.steps).toContainEqual(expect.objectContaining({ step: "resume", status: "blocked" }));

  await (await clientOf(moved)).query("INSERT INTO t DEFAULT VALUES");
  expect(await late.state()).toEqual({ ...targetOf(pair.up), isPaused: true });
  await pair.becomes({ warnings: [{ code: "pgbouncer_paused" }] });
  expect(await evaluateAlerts(pair.store)).toMatchObject([{ alert: { kind: "pgbouncer_paused", status: "firing" } }]);
  await expect(deleteSource(pair.store, pair.name)).rejects.toMatchObject({ problem: { code: "pgbouncer_paused" } });
  const inserted = clientOf(late).then((client) => client.query("INSERT INTO t DEFAULT VALUES"));
  await pair.killWorker();
  await late.edit(targetOf(pair.down));
  await inserted;
  expect([
    await pair.up.value("SELECT count(*)::int FROM t"),
    await pair.down.value("SELECT count(*)::int FROM t"),
  ]).toEqual([0, 2]);
  await until("the alert ends", async () => (await evaluateAlerts(pair.store))[0]?.alert.status === "resolved");
});

test("with no pooler, libpq finds the one database that takes writes", async () => {
  const pair = await rig.pair("CREATE TABLE t (id serial PRIMARY KEY)");
  // One connection string names one database.
  await rig.destination.query("postgres", `ALTER DATABASE ${pair.down.database} RENAME TO ${pair.up.database}`);
  const ports = [rig.destination.port, rig.upstream.port];
  const url = `postgres://${OWNER}@${ports.map((port) => `127.0.0.1:${port}`).join()}/${pair.up.database}?target_session_attrs=read-write`;
  const write = async () =>
    Number(
      await runProgram(rig.destination.binary("psql"), [
        "-XAtqc",
        "INSERT INTO t DEFAULT VALUES RETURNING inet_server_port()",
        url,
      ]),
    );
  const setting = async () =>
    (await rig.destination.query(pair.up.database, "SHOW default_transaction_read_only"))[0]
      .default_transaction_read_only;
  await pair.create({ destination_url: rig.destination.url(pair.up.database, OWNER), destination_writes: "refused" });
  await pair.wait();
  expect(await write()).toBe(rig.upstream.port);

  await updateSource(pair.store, pair.name, { destination_writes: "allowed" });
  await until("it is writable", async () => (await setting()) === "off");
  await updateSource(pair.store, pair.name, { destination_writes: "refused" });
  await until("it is read-only", async () => (await setting()) === "on");
  const job = await cutOver(pair);
  expectSafe(job);
  expect(job.result!.not_carried).toEqual([]);
  expect(await write()).toBe(rig.destination.port);
  expect(await rig.destination.query(pair.up.database, "SELECT id FROM t ORDER BY 1")).toEqual([{ id: 1 }, { id: 2 }]);
});

test("one that somebody reloads early keeps the destination read-only, paused or not, until it leads back", async () => {
  const pair = await small();
  const pooler = await poolerFor(pair.up);
  const client = await clientOf(pooler);
  const expectKept = async (id: string, isPaused: boolean) => {
    await pooler.edit(targetOf(pair.down));
    await pooler.command("RELOAD");
    await cancelJob(pair.store, id);
    await pair.jobEnd(id);
    await pair.becomes({ warnings: [{ code: "pgbouncer_paused" }] });
    expect(await pooler.state()).toEqual({ ...targetOf(pair.down), isPaused });
    expect([await isReadOnly(pair.up), await isReadOnly(pair.down)]).toEqual([false, true]);
    await expect(cutOverSource(pair.store, pair.name, through(pooler))).rejects.toMatchObject({
      problem: { code: "pgbouncer_paused" },
    });
    await pooler.edit(targetOf(pair.up));
    await pooler.command("RELOAD");
    await until("it is let go", async () => !(await isReadOnly(pair.down)) && !(await pooler.state()).isPaused);
    await pair.becomes({ warnings: [] });
  };
  // A verification waits for an open write, and PAUSE for any open transaction.
  const writer = await pair.up.session("BEGIN; INSERT INTO t DEFAULT VALUES");
  const first = await cutOverSource(pair.store, pair.name, through(pooler));
  await until("the destination is read-only", () => isReadOnly(pair.down));
  await expectKept(first.id, false);
  await writer.query("ROLLBACK");
  await client.query("BEGIN; SELECT");
  const second = await cutOverSource(pair.store, pair.name, through(pooler));
  await until("it is paused", async () => (await pooler.state()).isPaused);
  await expectKept(second.id, true);
});

test("an upstream that cannot be reached when the pause is undone gets its writes back later", async () => {
  const pair = await small();
  const pooler = await poolerFor(pair.up);
  const connections = (allowed: boolean) =>
    rig.upstream.query("postgres", `ALTER DATABASE ${pair.up.database} ALLOW_CONNECTIONS ${allowed}`);
  const gate = await gateInPause();
  const { id } = await cutOverSource(pair.store, pair.name, { ...through(pooler), pause_seconds_max: null });
  await gate.reached();
  expect([await isReadOnly(pair.up), (await pooler.state()).isPaused]).toEqual([true, true]);
  await connections(false);
  await cancelJob(pair.store, id);
  await gate.open();
  expect((await pair.jobEnd(id)).error!.message).toContain("still read-only");
  await connections(true);
  await until("it takes writes", async () => !(await isReadOnly(pair.up)));
  expect(await pooler.state()).toMatchObject({ isPaused: false });
});

test("a pause is given up on time while the store is down", async () => {
  const pair = await small();
  const pooler = await poolerFor(pair.up);
  await pooler.edit(targetOf(pair.down));
  const waiting = await clientOf(pooler);
  const gate = await gateInPause();
  // Nothing can hold the clock, so the limit leaves a slow machine the time to reach the gate.
  const { id } = await cutOverSource(pair.store, pair.name, { ...through(pooler), pause_seconds_max: 15 });
  await gate.reached();
  expect([await isReadOnly(pair.up), (await pooler.state()).isPaused]).toEqual([true, true]);
  await rig.engine.storeServer.stop();
  try {
    await waiting.query("INSERT INTO t DEFAULT VALUES");
    expect(await pooler.state()).toEqual({ ...targetOf(pair.up), isPaused: false });
  } finally {
    await rig.engine.storeServer.start();
  }
  await gate.open();
  expect(await pair.jobEnd(id)).toMatchObject({ error: { code: "pause_too_long" } });
  expect([await isReadOnly(pair.up), await isReadOnly(pair.down)]).toEqual([false, false]);
  await pair.expectEqual();
  expect(await pair.down.value("SELECT count(*)::int FROM t")).toBe(1);
});

test("the destination's sessions and roles that could go on writing stop a refusal", async () => {
  const pair = await small();
  const refuse = () => updateSource(pair.store, pair.name, { destination_writes: "refused" });
  await pair.down.query("CREATE ROLE web LOGIN");
  const web = new pg.Client(rig.destination.url(pair.down.database, "web"));
  await web.connect();
  await expect(refuse()).rejects.toThrow("may not end the destination's sessions of web");
  await web.end();
  await pair.down.query(`ALTER ROLE web IN DATABASE ${pair.down.database} SET default_transaction_read_only = off`);
  await until("the role is named", () =>
    expect(refuse())
      .rejects.toThrow("of their own")
      .then(() => true),
  );
});
