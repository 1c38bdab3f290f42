import { readFile, writeFile } from "node:fs/promises";
import pg from "pg";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import type { CutoverRequest } from "../../lib/domain/jobs/cutover";
import type { JobView } from "../../lib/domain/views/view";
import { allowUpstreamWrites } from "../../lib/operations/jobs/allow-upstream-writes";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { getJob } from "../../lib/operations/jobs/get-job";
import { getMigration } from "../../lib/operations/jobs/get-migration";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { tableDifferences } from "../support/compare";
import { startPostgres } from "../support/postgres";
import { OWNER, startOwnedPostgres, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { LIBRARY, READER, schemaOf, startLending } from "./library-database";

const rig = useRig({ upstream: { major: 14 } });
/** What a copied table or function lacks until the cutover, and partitions that only the cutover creates. */
const ODDITIES = `
  CREATE TYPE shelf AS (id int, room text); CREATE TABLE shelves OF shelf (PRIMARY KEY (id));
  CREATE FUNCTION tidy(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT longer($1, $1)';
  ALTER TABLE shelves ADD CHECK (tidy(room) <> '');
  CREATE TABLE loans_abroad PARTITION OF loans FOR VALUES IN (7) PARTITION BY HASH (id);
  ALTER INDEX loans_abroad_pkey RENAME TO abroad_key; ALTER INDEX loans_abroad_member_idx RENAME TO abroad_members;`;

beforeAll(async () => {
  for (const server of [rig.upstream, rig.destination]) await server.query("postgres", `CREATE ROLE ${READER} LOGIN`);
});

const start = async (pair: Pair, request: Partial<CutoverRequest>) =>
  (await cutOverSource(pair.store, pair.name, request)).id;
const end = (pair: Pair, id: string) => pair.jobEnd(id) as Promise<JobView<"cutover">>;
const cutOver = async (pair: Pair, request: Partial<CutoverRequest> = {}) => end(pair, await start(pair, request));
const reaches = (pair: Pair, id: string, phase: string) =>
  until(`the job reaches ${phase}`, async () => (await getJob(pair.store, id)).phase === phase);
const codesOf = (job: JobView<"cutover">) => job.result!.not_carried.map(({ code }) => code).sort();
const differences = ({ up, down }: Pair) =>
  tableDifferences(up.server.url(up.database), down.server.url(down.database));

/** The upstream's table has it until the source is deleted. */
const withoutGivenIdentity = (dump: string) =>
  dump.replace("ALTER TABLE ONLY public.visits REPLICA IDENTITY FULL;\n", "");

function expectSuccess(job: JobView<"cutover">) {
  expect(job, JSON.stringify(job, null, 1)).toMatchObject({ status: "succeeded", result: { safe_to_switch: true } });
}

function lend(url: string) {
  const lending = startLending(url);
  onTestFinished(() => lending.stop());
  return lending;
}

/** The library's triggers, keys and sequences work in the destination, and have counted nothing twice. */
async function expectWorkingLibrary(pair: Pair, url = pair.down.url) {
  const lending = lend(url);
  await until("the destination takes the traffic", () => lending.loans > 20 || lending.errors.size > 0);
  await lending.stop();
  expect([...lending.errors]).toEqual([]);
  expect(
    await pair.down
      .query(`SELECT (SELECT sum(loans) FROM members) = count(*) AS counted, count(DISTINCT receipt) = count(*) AS receipts,
      (SELECT count(DISTINCT mark) = count(*) FROM books) AS marks,
      (SELECT bool_and(convalidated) FROM pg_constraint WHERE conparentid = 0) AS validated FROM loans`),
  ).toEqual([{ counted: true, receipts: true, marks: true, validated: true }]);
  await expect(pair.down.query("INSERT INTO loans (region, book) VALUES (0, -1)")).rejects.toThrow("foreign key");
}

test("a whole database moves from 14 to 18 under traffic, between plain owners of different names", async () => {
  const pair = await rig.pair(LIBRARY + ODDITIES);
  await rig.destination.query(
    "postgres",
    `CREATE ROLE heir LOGIN; ALTER DATABASE ${pair.down.database} OWNER TO heir; ALTER ROLE ${OWNER} RENAME TO away`,
  );
  onTestFinished(async () => {
    await rig.destination.query("postgres", `ALTER ROLE away RENAME TO ${OWNER}`);
  });
  const destinationUrl = rig.destination.url(pair.down.database, "heir");
  const lending = lend(pair.up.url);
  await (await pair.create({ destination_url: destinationUrl, sequences: "locked" })).wait();
  const schemaBefore = await schemaOf(rig.destination, pair.down.database, rig.destination);

  const refused = await cutOver(pair);
  expect(refused).toMatchObject({ status: "failed", error: { code: "writers_active" } });
  const rehearsal = await cutOver(pair, { rehearse: true, stop_writers: true });
  expect(rehearsal, JSON.stringify(rehearsal)).toMatchObject({
    status: "succeeded",
    result: { ready: true, safe_to_switch: false },
  });
  expect(rehearsal.result!.pause_estimate!.parts.map(({ cause }) => cause)).toEqual(
    expect.arrayContaining(["installing triggers, foreign keys and row security", "copying the unlogged tables"]),
  );
  expect(await schemaOf(rig.destination, pair.down.database, rig.destination)).toBe(schemaBefore);
  expect([...lending.errors]).toEqual([]);
  await pair.becomes({ status: "running" });

  const job = await cutOver(pair, { stop_writers: true });
  expectSuccess(job);
  expect(job.result!.pause_seconds).toBeGreaterThan(0);
  expect(codesOf(job), JSON.stringify(job.result!.not_carried)).toEqual([]);
  await until("the application finds the upstream read-only", () => lending.errors.has("25006"));
  expect(await differences(pair)).toEqual([]);
  expect(await pair.down.value("SELECT loans > 2000 FROM reports.totals")).toBe(true);
  await expectWorkingLibrary(pair, destinationUrl);

  // The same views print differently on 14, so the upstream's dump is restored on 18 and dumped again.
  await rig.destination.createDatabase("restored", "OWNER heir");
  const upstreamSchema = withoutGivenIdentity(await schemaOf(rig.upstream, pair.up.database, rig.destination));
  await rig.destination.psql("restored", upstreamSchema.replaceAll(new RegExp(`\\b${OWNER}\\b`, "g"), "heir"));
  const moved = await schemaOf(rig.destination, pair.down.database, rig.destination);
  expect(moved).toBe(await schemaOf(rig.destination, "restored", rig.destination));

  expect((await pair.view()).status).toBe("cut_over");
  await pair.becomes({ warnings: [] });
  for (const refusedNow of [
    () => pair.refresh(["members"]),
    () => addTables(pair.store, pair.name, { tables: ["members"] }),
    () => pair.wait(),
    () => cutOver(pair),
  ])
    await expect(refusedNow()).rejects.toThrow("has been cut over");
  await deleteSource(pair.store, pair.name);
  pair.isCreated = false;
  expect(await pair.up.value("SELECT count(*)::int FROM pg_replication_slots")).toBe(0);
});

test("it goes on after kills on both sides of the seal, follows late DDL, and then raises the alarm", async () => {
  const pair = await rig.pair(LIBRARY);
  const lending = lend(pair.up.url);
  await (await pair.create()).wait();
  // Each lock keeps one step from finishing until the worker has been killed there.
  const beforeVerify = await pair.up.session("BEGIN; SELECT txid_current()");
  const id = await start(pair, { stop_writers: true });
  await reaches(pair, id, "verify");
  let pid = await pair.killWorker();
  await pair.up.run("CREATE VIEW latecomer AS SELECT 1 AS one");
  const beforePause = await pair.down.session("BEGIN; LOCK tidemark.format IN SHARE MODE");
  await beforeVerify.query("COMMIT");
  await reaches(pair, id, "prepare_schema");
  await until("a view is there", () => pair.down.value("SELECT to_regclass('reports.totals') IS NOT NULL"));
  pid = await pair.killWorker(pid);
  await pair.up.run(
    "CREATE TABLE newcomer (id serial PRIMARY KEY, member int REFERENCES members); INSERT INTO newcomer VALUES (DEFAULT, 1)",
  );
  const beforeRelease = await pair.down.session("BEGIN; LOCK tidemark.released IN SHARE MODE");
  await beforePause.query("COMMIT");
  await until("the writers are stopped", () => lending.errors.has("25006"));
  pid = await pair.killWorker(pid);
  await until("replication has ended", () => pair.down.value("SELECT epoch::text ~ '^[0-]+$' FROM tidemark.sources"));
  await expect(cancelJob(pair.store, id)).rejects.toThrow("can only go on");
  expect((await pair.view()).status).not.toBe("cut_over");
  await pair.killWorker(pid);
  await beforeRelease.query("COMMIT");

  expectSuccess(await end(pair, id));
  expect(await differences(pair)).toEqual([]);
  expect(await pair.down.value("SELECT one FROM latecomer")).toBe(1);
  await expect(pair.down.run("INSERT INTO newcomer VALUES (DEFAULT, -1)")).rejects.toThrow("foreign key");
  await expectWorkingLibrary(pair);
  expect(await pair.eventCodes()).not.toContain("upstream_written");

  const loans = await pair.down.value("SELECT count(*) FROM loans");
  const lentBefore = lending.loans;
  expect(await allowUpstreamWrites(pair.store, pair.name)).toMatchObject({ writers_stopped: false });
  await until("the application writes upstream again", () => lending.loans > lentBefore);
  const alarmed = { status: "cut_over", warnings: [{ code: "upstream_written" }] };
  await pair.becomes(alarmed);
  await lending.stop();
  const { restarts } = (await pair.view()).worker;
  await pair.killWorker();
  await pair.becomes({ ...alarmed, worker: { status: "ready", restarts: restarts + 1 } });
  expect((await pair.eventCodes()).filter((code) => code === "upstream_written")).toHaveLength(1);
  expect(await pair.down.value("SELECT count(*) FROM loans")).toBe(loans);
});

test("it lists what is not carried, is stopped by what is in the way, and lets the writers back in", async () => {
  const pair = await rig.pair(`CREATE TABLE left_out (id int PRIMARY KEY); CREATE VIEW on_left_out AS TABLE left_out;
    CREATE TABLE a (id int PRIMARY KEY, other int REFERENCES left_out); INSERT INTO a VALUES (1);
    CREATE SEQUENCE free; SELECT setval('free', 41); SELECT lo_create(0);`);
  await pair.up
    .query(`CREATE ROLE stranger LOGIN; GRANT SELECT ON a TO stranger, ${READER}; ALTER DATABASE ${pair.name} SET work_mem = '5MB';
    CREATE FUNCTION native() RETURNS trigger LANGUAGE internal AS 'suppress_redundant_updates_trigger';
    CREATE TRIGGER quiet BEFORE UPDATE ON a FOR EACH ROW EXECUTE FUNCTION native()`);
  await (await pair.create({ tables: ["a"] })).wait();
  await pair.down.run("DELETE FROM a");

  const rehearsal = await cutOver(pair, { rehearse: true });
  const blocked = rehearsal.result!.steps.filter(({ status }) => status === "blocked");
  expect(blocked.map(({ step }) => step)).toEqual(["inspect", "verify"]);
  expect(rehearsal.result).toMatchObject({ ready: false });
  expect(await cutOver(pair)).toMatchObject({ error: { code: "schema_rejected" } });
  await pair.down.query(
    "CREATE FUNCTION native() RETURNS trigger LANGUAGE internal AS 'suppress_redundant_updates_trigger'",
  );
  const lacksRole = await cutOver(pair);
  expect(lacksRole).toMatchObject({ error: { code: "not_carried" } });
  await pair.down.query(lacksRole.result!.not_carried.find(({ code }) => code === "missing_role")!.sql!);
  expect(await cutOver(pair)).toMatchObject({ error: { code: "tables_differ" } });
  await pair.refresh(["a"]);

  const writer = await pair.up.session("BEGIN; DELETE FROM a");
  expect(await cutOver(pair)).toMatchObject({
    error: { code: "writers_active" },
    result: { writers: [{ role: OWNER, application: "test session" }] },
  });
  await writer.query("ROLLBACK");
  const stranger = new pg.Client(rig.upstream.url(pair.name, "stranger"));
  await stranger.connect();
  expect(await cutOver(pair, { stop_writers: true })).toMatchObject({ error: { code: "cannot_stop_writers" } });
  await stranger.end();

  const reader = await pair.down.session("BEGIN; LOCK tidemark.format IN SHARE MODE");
  const cancelled = await start(pair, { stop_writers: true });
  await reaches(pair, cancelled, "prepare_schema");
  await expect(deleteSource(pair.store, pair.name)).rejects.toThrow("is running a cutover");
  await cancelJob(pair.store, cancelled);
  expect(await end(pair, cancelled)).toMatchObject({ error: { code: "cancelled" } });

  // A prepared transaction outlives its session, so the pause cannot end it.
  const overridden = await start(pair, { stop_writers: true });
  await reaches(pair, overridden, "prepare_schema");
  await pair.up.run("BEGIN; INSERT INTO a VALUES (2); PREPARE TRANSACTION 'late'");
  await reader.query("COMMIT");
  expect(await end(pair, overridden)).toMatchObject({
    error: { code: "writers_active", message: expect.stringContaining("takes writes again") },
  });
  expect(await getMigration(pair.store, pair.name)).toMatchObject({ writers_stopped: false });
  await pair.up.run("COMMIT PREPARED 'late'; INSERT INTO a VALUES (3)");

  const job = await cutOver(pair);
  expectSuccess(job);
  expect(codesOf(job)).toEqual(["foreign_key", "needs_table", "tables_not_chosen"]);
  expect(
    await pair.down.query(
      `SELECT count(*)::int, to_regclass('left_out') AS left_out, has_table_privilege('${READER}', 'a', 'SELECT') AS granted FROM a`,
    ),
  ).toEqual([{ count: 3, left_out: null, granted: true }]);
  expect(await pair.down.value("SELECT nextval('free')::int")).toBe(42);
  expect(
    await pair.down.value(
      "SELECT has_table_privilege('stranger', 'a', 'SELECT') AND current_setting('work_mem') = '5MB'",
    ),
  ).toBe(true);
});

test("without its upstream a failed source cuts over from what the destination has, parked changes too", async () => {
  const upstream = await startOwnedPostgres({ major: 17 });
  onTestFinished(() => upstream.destroy());
  await upstream.query("postgres", `CREATE ROLE ${READER}`);
  const pair = await (await rig.pair(LIBRARY, { upstream })).create({ sequences: "off" });
  await pair.wait();
  await pair.up.run("CREATE VIEW latecomer AS SELECT 1 AS one");
  const saved = "SELECT FROM tidemark_store.cutovers WHERE upstream_schema::text ~ 'latecomer'";
  // After each look at the schema the worker rests fifty times as long as that took.
  await until(
    "the schema is saved unasked",
    async () => (await rig.engine.storeServer.query("postgres", saved)).length > 0,
    300,
  );
  const lock = await pair.down.session("BEGIN; LOCK notices");
  await pair.up.run("INSERT INTO notices VALUES (3, 'parked'); CALL lend(1, 1)");
  await pair.wait(["loans", "members"]);
  // Committed first, or the worker could connect again in between.
  await upstream.query("postgres", `ALTER ROLE ${OWNER} NOLOGIN`);
  await upstream.query("postgres", `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '${OWNER}'`);
  await pair.becomes({ status: "failed" });
  await upstream.stop("immediate");
  await lock.query("COMMIT");

  await expect(cutOver(pair)).rejects.toThrow("has failed");
  expect(await cutOver(pair, { upstream_lost: true })).toMatchObject({ error: { code: "not_carried" } });
  const lost = { upstream_lost: true, accept: ["unlogged_rows"] };
  expect(await cutOver(pair, { ...lost, rehearse: true })).toMatchObject({ result: { ready: true } });
  expect(await pair.down.value("SELECT count(*)::int FROM ONLY notices")).toBe(1);
  const job = await cutOver(pair, lost);
  expectSuccess(job);
  expect(codesOf(job)).toEqual(["unlogged_rows"]);
  expect(await pair.down.value("SELECT text FROM notices WHERE id = 3")).toBe("parked");
  // No column has this one as its default, so nothing tells where it stood.
  await pair.down.run("SELECT setval('receipts', max(receipt)) FROM loans");
  await expectWorkingLibrary(pair);
  await pair.becomes({ status: "cut_over", warnings: [{ code: "upstream_unwatched" }] });
}, 400_000);

test("from a standby into 16, with a password and forced row security, the writers are stopped on the primary", async () => {
  const [primary, destination] = await Promise.all([
    startOwnedPostgres({ major: 16 }),
    startOwnedPostgres({ major: 16 }),
  ]);
  onTestFinished(async () => {
    await Promise.all([primary.destroy(), destination.destroy()]);
  });
  await primary.query("postgres", `CREATE ROLE ${READER}; ALTER ROLE ${OWNER} BYPASSRLS; GRANT pg_monitor TO ${OWNER}`);
  const pair = await rig.pair(`${LIBRARY}; ALTER TABLE "Private; Notes" FORCE ROW LEVEL SECURITY`, {
    upstream: primary,
    destination,
  });
  await pair.up.query(`GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot TO ${OWNER}`);
  const standby = await startPostgres({ standbyOf: primary });
  onTestFinished(() => standby.destroy());

  const password = "it's #1 \\ secret";
  await destination.query("postgres", `CREATE ROLE ${READER}; ALTER ROLE ${OWNER} PASSWORD $$${password}$$`);
  const rules = await pair.down.value("SHOW hba_file");
  await writeFile(rules, `host all ${OWNER} all scram-sha-256\n${await readFile(rules, "utf8")}`);
  await destination.restart();
  const destinationUrl = pair.down.url.replace("@", `:${encodeURIComponent(password)}@`);

  const lending = lend(pair.up.url);
  await pair.create({
    upstream_url: standby.url(pair.name, OWNER),
    primary_url: pair.up.url,
    destination_url: destinationUrl,
  });
  const job = await cutOver(pair, { stop_writers: true });
  expectSuccess(job);
  expect(codesOf(job), JSON.stringify(job.result!.not_carried)).toEqual([]);
  await until("the application finds the primary read-only", () => lending.errors.has("25006"));
  expect(await differences(pair)).toEqual([]);
  await expectWorkingLibrary(pair, destinationUrl);
  const [moved, original] = await Promise.all(
    [pair.down, pair.up].map((side) => schemaOf(side.server, side.database, destination)),
  );
  expect(moved).toBe(withoutGivenIdentity(original!).replace(/^GRANT .*pg_log_standby_snapshot.*\n/m, ""));

  await allowUpstreamWrites(pair.store, pair.name);
  await pair.becomes({ warnings: [{ code: "upstream_written" }] });
  await lending.stop();
  await deleteSource(pair.store, pair.name);
  pair.isCreated = false;
});
