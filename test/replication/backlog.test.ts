import { readFile } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { MIB } from "../../lib/domain/limits";
import { getJob } from "../../lib/operations/jobs/get-job";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { Proxy } from "../../soak/proxy";
import { OWNER, startOwnedPostgres, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { samplePeaks } from "./slot-peaks";

const rig = useRig({ upstream: { settings: { log_temp_files: "0" } } });
const TABLES =
  "CREATE TABLE log (n int, v text); CREATE TABLE counter (id int PRIMARY KEY, n int); INSERT INTO counter VALUES (1, 0);";
/** Of 180 kB each. A stalled worker takes in up to three batches, so two reads stay only if there is a read's worth more. */
const TRANSACTIONS = { severalReads: 300, twoReadsLeft: 650 };
/** A repeat would show in the table with no key. */
const backlogOf = (transactions: number) => `DO $$ BEGIN FOR i IN 1..${transactions} LOOP
  INSERT INTO log SELECT i, repeat(md5(g::text), 55) FROM generate_series(1, 100) g; UPDATE counter SET n = n + 1; COMMIT; END LOOP; END $$`;

async function fallBehind(pair: Pair, transactions = TRANSACTIONS.severalReads, upstream_url = pair.up.url) {
  await (await pair.create({ upstream_url })).wait();
  await pair.up.run("UPDATE counter SET n = -1; UPDATE counter SET n = 0");
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  await pair.up.run(backlogOf(transactions));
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

/** No batch can commit while the returned session lives, so the reader is still there to be seen. */
async function gateCounter(pair: Pair) {
  await pair.down.run(`CREATE FUNCTION public.gate() RETURNS boolean LANGUAGE plpgsql SET lock_timeout = 0
      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN true; END';
    ALTER TABLE counter ADD CHECK (public.gate())`);
  return pair.down.session("SELECT pg_advisory_lock(7)");
}

const COPIES = "SELECT count(*)::int FROM pg_replication_slots WHERE temporary";

test("a backlog is read in bulk from a copy of the slot, and a kill in the middle repeats nothing", async () => {
  const pair = await rig.pair(TABLES);
  await fallBehind(pair, TRANSACTIONS.twoReadsLeft);
  const blocker = await gateCounter(pair);
  await resumeSource(pair.store, pair.name);
  await until("the next read has a copy of its own", async () => (await pair.up.value(COPIES)) === 2);
  await blocker.end();
  await until("rows arrive", () => pair.down.value("SELECT count(*)::int FROM log"));
  await pair.killWorker();
  await expectLiveAgain(pair);
});

test("a snapshot displaces the read that is decoded ahead, so a source never has more than three slots", async () => {
  const pair = await rig.pair(`${TABLES} CREATE TABLE other (id int PRIMARY KEY)`);
  await fallBehind(pair, TRANSACTIONS.twoReadsLeft);
  const blocker = await gateCounter(pair);
  const peaks = await samplePeaks(pair.up);
  const logged = rig.engine.log().length;
  await resumeSource(pair.store, pair.name);
  await until("there are two copies", async () => (await pair.up.value(COPIES)) === 2);
  const { id } = await refreshTables(pair.store, pair.name, { tables: ["other"] });
  await until("it has its snapshot", async () => /copy|catch_up/.test(String((await getJob(pair.store, id)).phase)));
  await blocker.end();
  expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded" });
  await expectLiveAgain(pair);
  expect(await peaks()).toMatchObject({ slots: 3 });
  expect(rig.engine.log().slice(logged)).not.toContain("in bulk failed");
});

test("copies whose connections went silent are not left in the upstream", async () => {
  const proxy = await Proxy.before(rig.upstream.port);
  onTestFinished(() => proxy.close());
  const pair = await rig.pair(TABLES);
  await fallBehind(pair, TRANSACTIONS.twoReadsLeft, proxy.urlFor(pair.up.url));
  const blocker = await gateCounter(pair);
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

/** Each row is 1 MiB of output from 12 kB of WAL, and follows `before`. */
const inflating = (rows: number, before = "") => `DO $$ BEGIN FOR i IN 1..${rows} LOOP
  ${before} INSERT INTO docs VALUES (i, repeat('x', ${MIB})); COMMIT; END LOOP; END $$;`;
const filler = (kib: number) => `pg_logical_emit_message(false, 'filler', repeat('f', ${kib} * 1024))`;
const FAR_BEHIND = `SELECT ${filler(20_000)};`;
const ORDINARY = "DO $$ BEGIN FOR i IN 1..1000 LOOP UPDATE counter SET n = n + 1; COMMIT; END LOOP; END $$;";

test("values that compress well take little or none of the upstream's temporary files, wherever they lie", async () => {
  const pair = await rig.pair(`${TABLES} CREATE TABLE docs (id int PRIMARY KEY, body text)`);
  await (await pair.create()).wait();

  /** Gives the size of the temporary files that reading the backlog took, and why bulk reads ended early. */
  async function catchUp(backlog: string, rows: number) {
    const position = await pair.up.value("SELECT pg_current_wal_flush_lsn()");
    await until("the slot has passed the last backlog", () =>
      pair.up.value(`SELECT bool_and(confirmed_flush_lsn >= '${position}') FROM pg_replication_slots`),
    );
    await pauseSource(pair.store, pair.name);
    await pair.up.run(`TRUNCATE docs; ${backlog}`);
    const [logged, upstreamLogged] = [rig.engine.log().length, (await readFile(rig.upstream.logFile, "utf8")).length];
    await resumeSource(pair.store, pair.name);
    await pair.wait();
    expect(await pair.down.value("SELECT sum(octet_length(body))::int FROM docs")).toBe(rows * MIB);
    const log = (await readFile(rig.upstream.logFile, "utf8")).slice(upstreamLogged);
    const sizes = [...log.matchAll(/temporary file: .* size (\d+)/g)].map(([, bytes]) => Number(bytes));
    const cause = /in bulk failed: (.*)/.exec(rig.engine.log().slice(logged))?.[1];
    return { spilledMib: sizes.reduce((sum, bytes) => sum + bytes, 0) / MIB, cause };
  }

  const leftToProtocol = { spilledMib: 0, cause: expect.stringContaining("bytes of WAL gave") };
  expect(await catchUp(inflating(80) + FAR_BEHIND, 80)).toEqual(leftToProtocol);
  expect(await catchUp(FAR_BEHIND + inflating(80), 80)).toEqual(leftToProtocol);
  expect(await catchUp(inflating(80, `PERFORM ${filler(300)};`), 80)).toEqual({ spilledMib: 0, cause: undefined });

  // Nothing foretells these, so the read is cancelled once it is seen to spill.
  const unforeseen = await catchUp(ORDINARY + inflating(300) + FAR_BEHIND, 300);
  expect(unforeseen.cause).toContain("outgrew");
  expect(unforeseen.spilledMib).toBeLessThan(300);

  await pair.up.query(`GRANT SET ON PARAMETER temp_file_limit TO ${OWNER}`);
  expect(await catchUp(ORDINARY + inflating(80) + FAR_BEHIND, 80)).toMatchObject({ spilledMib: 0 });
});
