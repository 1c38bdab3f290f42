import { expect, onTestFinished, test } from "vitest";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { Proxy } from "../../soak/proxy";
import { useRig, type Pair } from "../support/rig";
import { SEED, seededRandom } from "../support/seeded";
import { until } from "../support/until";

const rig = useRig({ upstream: { settings: { logical_decoding_work_mem: "64kB" } } });
const TABLES = `CREATE TABLE big (id int PRIMARY KEY, v text); INSERT INTO big VALUES (0, 'first');
  CREATE TABLE small (id int PRIMARY KEY, v text);
  CREATE TABLE wide (v text);
  CREATE TABLE twins (v int); INSERT INTO twins VALUES (1), (1), (1)`;

/** More than the worker keeps in memory. */
const fill = (from = 1) =>
  `INSERT INTO big SELECT g, repeat('x', 1000) FROM generate_series(${from}, ${from + 19_999}) g`;

const earlyWrites = ({ down }: Pair) =>
  down.query(`SELECT pid, client_port FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE relation = 'big'::regclass AND datname = current_database() AND mode = 'RowExclusiveLock' AND state = 'idle in transaction'`);

async function streaming(definition = {}, proxy?: Proxy) {
  const pair = await rig.pair(TABLES);
  await pair.create({ ...definition, destination_url: proxy?.urlFor(pair.down.url) ?? pair.down.url });
  await pair.wait();
  const logStart = rig.engine.log().length;
  const causes = () =>
    [
      ...rig.engine
        .log()
        .slice(logStart)
        .matchAll(/once it has committed, because (.*)/g),
    ].map(([, cause]) => cause);
  const givenUp = async (cause: RegExp) => {
    await until(`it is given up for ${cause}`, () => causes().length > 0);
    expect(causes()).toEqual([expect.stringMatching(cause)]);
    await until("the early write is gone", async () => (await earlyWrites(pair)).length === 0);
  };
  /** Leaves a transaction open upstream whose first part is in the destination. */
  const writeEarly = async (before = "") => {
    const session = await pair.up.session(`BEGIN; ${before}; ${fill()}`);
    await until("a part is written", async () => (await earlyWrites(pair)).length === 1);
    return session;
  };
  const expectUntroubled = async () => {
    await pair.expectEqual();
    expect((await pair.eventCodes()).filter((code) => /held|drift|refresh|interrupted/.test(code))).toEqual([]);
  };
  return { pair, causes, givenUp, writeEarly, expectUntroubled };
}

test("a large transaction is written while it is open, shows only at its commit, and lets others pass", async () => {
  const { pair, causes, writeEarly, expectUntroubled } = await streaming();
  const session = await writeEarly("UPDATE big SET v = 'early' WHERE id = 0");
  await pair.up.run("INSERT INTO small VALUES (1, 'passed'); INSERT INTO big VALUES (-1, 'passed')");
  await pair.wait();
  expect(await pair.down.query("SELECT v FROM big ORDER BY id")).toEqual([{ v: "passed" }, { v: "first" }]);

  await session.query(`UPDATE small SET v = 'seen'; ${fill(20_001)}; DELETE FROM big WHERE id = 7; COMMIT`);
  await pair.up.run("UPDATE big SET v = 'after' WHERE id = 8");
  await expectUntroubled();
  expect([causes(), await earlyWrites(pair)]).toEqual([[], []]);
  await pair.tableBecomes("big", { updates_committed: 40_004 });
});

test("one that rolls back leaves nothing, and the next is written early too", async () => {
  const { pair, causes, writeEarly, expectUntroubled } = await streaming();
  await (await writeEarly()).query("ROLLBACK; INSERT INTO big VALUES (5, 'instead'); DELETE FROM big WHERE id = 5");
  await expectUntroubled();
  expect(await earlyWrites(pair)).toEqual([]);
  await (await writeEarly()).query("COMMIT");
  await expectUntroubled();
  expect(causes()).toEqual([]);
});

test.each([
  ["a savepoint", `SAVEPOINT s; ${fill(20_001)}; ROLLBACK TO s`, /savepoint/],
  ["a truncation", `TRUNCATE big; ${fill(5)}`, /truncates/],
  ["a row that the destination lacks", `UPDATE small SET v = 'b'; ${fill(20_001)}`, /does not find the rows/],
])("%s makes it wait for the commit", async (name, after, cause) => {
  const { pair, givenUp, writeEarly } = await streaming();
  await pair.up.run("INSERT INTO small VALUES (1, 'a')");
  await pair.wait();
  if (name.includes("lacks")) await pair.down.run("DELETE FROM small");
  const session = await writeEarly();
  await session.query(after);
  // The upstream decodes its log once that is flushed.
  await pair.up.run("INSERT INTO twins VALUES (2)");
  await givenUp(cause);
  expect(await pair.down.value("SELECT count(*)::int FROM big")).toBe(1);
  await session.query("COMMIT");
  await pair.expectEqual();
});

test("a rollback to a savepoint counts where the upstream had spilled its changes", async () => {
  const { pair } = await streaming();
  const session = await pair.up.session(
    "BEGIN; INSERT INTO twins VALUES (2); SAVEPOINT s; INSERT INTO small SELECT generate_series(1, 10000)",
  );
  await pair.up.run("INSERT INTO twins VALUES (3)");
  await pair.wait();
  await until(
    "the slot has passed them",
    async () =>
      await pair.up.value(
        "SELECT confirmed_flush_lsn >= pg_current_wal_flush_lsn() - 1000 FROM pg_replication_slots WHERE database = current_database()",
      ),
  );
  await pair.killWorker();
  await pair.up.run("INSERT INTO twins VALUES (4)");
  await pair.wait();
  await session.query("SAVEPOINT t; INSERT INTO small SELECT generate_series(10001, 12000)");
  await pair.up.run("INSERT INTO twins VALUES (5)");
  await pair.wait();
  await session.query("ROLLBACK TO s; COMMIT");
  await pair.expectEqual();
});

test("one whose connection is lost without the server's knowing leaves no locks", async () => {
  const proxy = await Proxy.before(rig.destination.port);
  onTestFinished(() => proxy.close());
  const { pair, writeEarly } = await streaming({}, proxy);
  const session = await writeEarly();
  const { client_port } = await until("it is between statements", async () => (await earlyWrites(pair))[0]);
  proxy.silence(client_port);
  // It gives way to a waiter by closing its connection, which the server now does not hear.
  await pair.down.run("BEGIN; SET LOCAL lock_timeout = '50s'; LOCK TABLE big IN SHARE MODE; COMMIT");
  expect(await earlyWrites(pair)).toEqual([]);
  await session.query("COMMIT");
  await pair.expectEqual();
});

test("a column that it adds is followed", async () => {
  const { pair, givenUp, writeEarly } = await streaming();
  await (await writeEarly()).query(`ALTER TABLE big ADD w int DEFAULT 3; ${fill(20_001)}; COMMIT`);
  await givenUp(/altered/);
  await pair.expectEqual();
});

test("a rewrite at its end, which no change shows, is found", async () => {
  const { pair, writeEarly } = await streaming();
  await (await writeEarly()).query("ALTER TABLE big ALTER v TYPE text USING left(v, 3); COMMIT");
  await pair.expectEqual();
});

test("another that takes one of the same equal rows goes first, and no table is held", async () => {
  const { pair, givenUp, writeEarly, expectUntroubled } = await streaming();
  const session = await writeEarly("DELETE FROM twins WHERE ctid = '(0,1)'");
  await pair.up.run("DELETE FROM twins WHERE ctid = '(0,2)'");
  await givenUp(/lock/);
  await pair.wait();
  expect(await pair.down.value("SELECT count(*)::int FROM twins")).toBe(2);
  await session.query("COMMIT");
  await expectUntroubled();
});

test("it gives way to a rehearsal, which locks its table while the stream stands still", async () => {
  const { pair, givenUp, writeEarly, expectUntroubled } = await streaming();
  await pair.up.run(
    "CREATE TRIGGER same BEFORE UPDATE ON big FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
  );
  await pair.wait();
  const session = await writeEarly();
  const rehearsal = await pair.jobEnd((await cutOverSource(pair.store, pair.name, { rehearse: true })).id);
  expect(rehearsal).toMatchObject({ status: "succeeded", error: null });
  await givenUp(/waits for one of its locks/);
  await session.query("COMMIT");
  await expectUntroubled();
});

test("one that was stored but not acknowledged is passed over when it is streamed again", async () => {
  const { pair, givenUp, expectUntroubled } = await streaming();
  await pair.up.query(
    "SELECT pg_copy_logical_replication_slot(slot_name, 'earlier') FROM pg_replication_slots WHERE database = current_database()",
  );
  // A change to the catalog makes the upstream stream it at its commit.
  await pair.up.run(
    "BEGIN; CREATE TEMP TABLE scratch (); INSERT INTO wide SELECT repeat('x', 1000) FROM generate_series(1, 40000); COMMIT",
  );
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  const { slot } = (await pair.view()).upstream;
  await until("the slot is free", () => pair.up.query("SELECT pg_drop_replication_slot($1)", [slot]));
  await pair.up.query("SELECT pg_copy_logical_replication_slot('earlier', $1), pg_drop_replication_slot('earlier')", [
    slot,
  ]);
  await resumeSource(pair.store, pair.name);
  await givenUp(/applied before/);
  await expectUntroubled();
});

test("two at once arrive whole", async () => {
  const { pair, givenUp, writeEarly, expectUntroubled } = await streaming();
  const first = await writeEarly();
  await pair.up.run(`BEGIN; ${fill(100_000)}; COMMIT`);
  await givenUp(/another large one/);
  await first.query("COMMIT");
  await expectUntroubled();
});

test("a refresh that is asked for meanwhile gets the table", async () => {
  const { pair, givenUp, writeEarly } = await streaming();
  const session = await writeEarly();
  const refreshed = pair.refresh(["big"]);
  await givenUp(/not simply streaming/);
  await session.query("COMMIT");
  expect(await refreshed).toMatchObject({ status: "succeeded" });
  await pair.expectEqual();
});

test.each(["the worker", "its connection"])(
  "the end of %s before the commit loses and repeats nothing",
  async (what) => {
    const { pair, writeEarly } = await streaming();
    const session = await writeEarly("INSERT INTO twins VALUES (9)");
    await pair.up.run("INSERT INTO twins VALUES (8)");
    await pair.wait();
    if (what === "the worker") await pair.killWorker();
    else await pair.down.query("SELECT pg_terminate_backend($1, 10000)", [(await earlyWrites(pair))[0].pid]);
    await session.query("INSERT INTO twins VALUES (10); COMMIT");
    await pair.expectEqual();
    expect((await pair.table("big")).drift).toBeFalsy();
  },
);

test("what the upstream refuses to send of it does not count once it has rolled back", async () => {
  const { pair, givenUp, expectUntroubled } = await streaming();
  const names = await pair.up.value("SELECT string_agg(quote_ident(pubname), ', ') FROM pg_publication");
  const session = await pair.up.session(`BEGIN; DROP PUBLICATION ${names}; ${fill()}`);
  await givenUp(/publication/);
  await session.query("ROLLBACK; INSERT INTO small VALUES (1, 'later')");
  await expectUntroubled();
});

test("a source with rules sends the destination nothing that has not committed", async () => {
  const { pair, causes } = await streaming({ table_rules: [{ table: "big", columns: { v: "null" } }] });
  const session = await pair.up.session(`BEGIN; ${fill()}`);
  await pair.up.run("INSERT INTO small VALUES (1, 'later')");
  await pair.wait();
  expect([causes(), await earlyWrites(pair)]).toEqual([[], []]);
  await session.query("COMMIT");
  await pair.wait();
  expect(await pair.down.query("SELECT count(*)::int AS rows, count(v)::int AS shown FROM big")).toEqual([
    { rows: 20_001, shown: 0 },
  ]);
});

test("an insert that waits for another's delete of its key comes after it", async () => {
  const { pair, givenUp, writeEarly, expectUntroubled } = await streaming();
  const deleter = await pair.up.session("BEGIN; DELETE FROM big WHERE id = 0");
  const session = await writeEarly();
  // It is in the log before it waits, and fills a part.
  const inserted = session.query("INSERT INTO big VALUES (0, repeat('y', 17000000))");
  await until("it waits", () => pair.up.value("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted"));
  await pair.up.run("INSERT INTO small SELECT generate_series(1, 100)");
  await givenUp(/does not find the rows/);
  await deleter.query("COMMIT");
  await inserted;
  await session.query("COMMIT");
  await expectUntroubled();
});

test.each([SEED, SEED + 1])("interleaved transactions arrive as they ended, across restarts, seed %i", async (seed) => {
  const { pair, causes } = await streaming();
  await pair.up.run("ALTER TABLE big ALTER v SET STORAGE EXTERNAL");
  await pair.wait();
  const random = seededRandom(seed);
  const below = (bound: number) => Math.floor(random() * bound);
  const sessions = await Promise.all([0, 1, 2].map(() => pair.up.session("BEGIN")));
  let killed: number | undefined;
  for (let step = 1; step <= 300; step++) {
    const lane = below(sessions.length);
    const from = 1 + lane * 10_000 + below(1500);
    const to = from + below(600);
    const insert = `INSERT INTO big SELECT g, repeat('${step}', 1 + (g % 50 = 0)::int * 3000) FROM generate_series(${from}, ${to}) g`;
    const steps = [
      `${insert} ON CONFLICT DO NOTHING`,
      `${insert} ON CONFLICT (id) DO UPDATE SET v = excluded.v`,
      `UPDATE big SET v = v || '+' WHERE id BETWEEN ${from} AND ${to}`,
      `UPDATE big SET id = id WHERE id BETWEEN ${from} AND ${to}`,
      `DELETE FROM big WHERE id BETWEEN ${from} AND ${to}`,
      `INSERT INTO twins SELECT ${step} FROM generate_series(${from}, ${to})`,
      below(3) > 0 ? "COMMIT; BEGIN" : "ROLLBACK; BEGIN",
    ];
    await sessions[lane]!.query(steps[below(steps.length)]!);
    if (step % 100 > 0) continue;
    await pair.wait();
    killed = await pair.killWorker(killed);
  }
  for (const session of sessions) await session.query("COMMIT");
  await pair.expectEqual();
  expect([causes(), (await pair.table("big")).drift]).toEqual([[], 0]);
  const streamed = `SELECT stream_txns FROM pg_stat_replication_slots JOIN pg_replication_slots USING (slot_name)
    WHERE database = current_database()`;
  await until("the upstream has counted streamed transactions", async () => (await pair.up.value(streamed)) > 10);
});
