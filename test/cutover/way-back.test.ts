import { beforeAll, expect, onTestFinished, test } from "vitest";
import type { JobView } from "../../lib/domain/views/view";
import { allowUpstreamWrites } from "../../lib/operations/jobs/allow-upstream-writes";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { checkWayBack } from "../../lib/operations/jobs/check-way-back";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { finishMove } from "../../lib/operations/jobs/finish-move";
import { getJob } from "../../lib/operations/jobs/get-job";
import { getMigration } from "../../lib/operations/jobs/get-migration";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { preflight } from "../../lib/operations/preflight/preflight";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { listSources } from "../../lib/operations/sources/list-sources";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { tableDifferences } from "../support/compare";
import { OWNER, useRig, type Pair, type Side } from "../support/rig";
import { until } from "../support/until";
import { reverseOf } from "./legs";
import { LIBRARY, READER, schemaOf, startLending } from "./library-database";
import { blockers, codesOf, cutOver, expectSafe, type Job } from "./mending";

const rig = useRig({ upstream: { major: 14 } });

beforeAll(async () => {
  for (const server of [rig.upstream, rig.destination]) await server.query("postgres", `CREATE ROLE ${READER} LOGIN`);
});

const dumpOf = ({ server, database }: Side) => schemaOf(server, database, rig.destination);
/** A source gives it to the tables with no key. */
const withoutIdentity = (dump: string) => dump.replace(/^ALTER TABLE ONLY \S+ REPLICA IDENTITY FULL;\n/m, "");
const isReadOnly = async (side: Side) => (await side.value("SHOW default_transaction_read_only")) === "on";
const differences = ({ up, down }: Pair) =>
  tableDifferences(up.server.url(up.database), down.server.url(down.database));
const moveOf = async (pair: Pair) => (await getMigration(pair.store, pair.name)).move;

const TRACES = `SELECT ARRAY(SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()
  UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT nspname FROM pg_namespace WHERE nspname = 'tidemark'
  UNION ALL SELECT relname FROM pg_class WHERE relreplident = 'f' AND relnamespace = 'public'::regnamespace)`;

/** The source has looked through all of its upstream's WAL. */
async function hasWatched(pair: Pair) {
  const position = await pair.up.value("SELECT pg_current_wal_flush_lsn()");
  const { slot } = (await pair.view()).upstream;
  const sql = "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn >= $2";
  await until("the watch passes the position", async () => (await pair.up.query(sql, [slot, position])).length > 0);
}

function lend(side: Side) {
  const lending = startLending(side.url);
  onTestFinished(() => lending.stop());
  return lending;
}

test("a database goes from 14 to 18, back and there again under traffic, and finishing leaves no trace", async () => {
  const first = await rig.pair(`${LIBRARY};
    SELECT lo_from_bytea(70001, 'old'), lo_from_bytea(70002, 'goes')`);
  const before = await dumpOf(first.up);
  // Both try all the time, and only one of them gets through.
  const inOld = lend(first.up);
  await (await first.create({ destination_writes: "refused" })).wait();
  const inNew = lend(first.down);
  const lends = (lending: { loans: number }, from = lending.loans) => until("it lends", () => lending.loans > from + 5);
  await expect(finishMove(first.store, first.name, {})).rejects.toMatchObject({ problem: { code: "not_cut_over" } });
  expect(await moveOf(first)).toMatchObject({ takes_writes: "old", flow: { from: "old" }, next_step: "cut_over" });
  expect(inNew.loans).toBe(0);

  const back = reverseOf(rig, first, await cutOver(first, { reverse: true }));
  await first.down.run(`ALTER TABLE books ADD pages int DEFAULT 7; CREATE TABLE later (id serial PRIMARY KEY);
    INSERT INTO later DEFAULT VALUES; SELECT lo_put(70001, 0, 'new'), lo_unlink(70002)`);
  expect(back.name).toBe(`${first.name}_back`);
  await lends(inNew);
  await back.wait();
  const verified = (await back.jobEnd((await verifySource(back.store, back.name, {})).id)) as JobView<"verify">;
  expect(verified.result, JSON.stringify(verified)).toMatchObject({ equal: true, schema: { differences: [] } });
  const copied = (await back.view()).exports.filter(({ snapshot_records_staged }) => snapshot_records_staged > 0);
  expect(copied.map(({ table }) => table)).toEqual(["public.later"]);
  expect(await back.eventCodes()).not.toContain("table_refreshed");
  expect(await moveOf(first)).toMatchObject({ takes_writes: "new", next_step: "go_back", next_source: back.name });
  await expect(allowUpstreamWrites(first.store, first.name)).rejects.toMatchObject({
    problem: { code: "source_reversed" },
  });
  await first.down.run("ALTER TABLE books DROP pages; DROP TABLE later");

  const again = reverseOf(rig, back, await cutOver(back, { reverse: true }));
  await lends(inOld);
  expect(
    await first.up.value("SELECT string_agg(encode(lo_get(oid), 'escape'), ' ') FROM pg_largeobject_metadata"),
  ).toBe("new");
  expect(await moveOf(first)).toMatchObject({ takes_writes: "old", next_step: "cut_over", next_source: again.name });
  await until("the first leg lets go of its slot", async () => (await first.eventCodes()).includes("source_retired"));
  await first.up.query("DROP SCHEMA tidemark_saved CASCADE");
  expect(withoutIdentity(await dumpOf(first.up))).toBe(before);

  expectSafe(await cutOver(again));
  await Promise.all([inOld.stop(), lends(inNew).then(() => inNew.stop())]);
  // A session that is ended may have committed unheard, so the triggers and the sequences do the counting.
  const [{ loans, ...checks }] = await first.down.query(`SELECT count(*)::int - 2000 AS loans,
    (SELECT sum(loans) FROM members) = count(*) AS counted, count(DISTINCT receipt) = count(*) AS receipts,
    (SELECT sum(seen) FROM visits) = count(*) - 2000 AS visits, (SELECT count(*) FROM scratch) = count(*) - 2000 AS scratch FROM loans`);
  expect(checks).toEqual({ counted: true, receipts: true, visits: true, scratch: true });
  expect(loans).toBeGreaterThanOrEqual(inOld.loans + inNew.loans);
  for (const leg of [first, back, again]) expect(await leg.eventCodes()).not.toContain("upstream_written");

  expect(await finishMove(first.store, back.name, {})).toMatchObject({
    deleted: [first.name, back.name, again.name],
    left: [],
    read_only: { database: { database: first.up.database } },
  });
  expect(await listSources(first.store)).toEqual([]);
  expect([await first.up.value(TRACES), await first.down.value(TRACES)]).toEqual([[], []]);
  expect([await isReadOnly(first.up), await isReadOnly(first.down)]).toEqual([true, false]);
});

const SHOP = `
  CREATE TABLE country (code text PRIMARY KEY); INSERT INTO country VALUES ('nl');
  CREATE FUNCTION is_known(text) RETURNS boolean LANGUAGE sql STABLE AS 'SELECT EXISTS (SELECT FROM public.country WHERE code = $1)';
  CREATE TABLE customer (id int PRIMARY KEY, country text CHECK (is_known(country))); INSERT INTO customer VALUES (1, 'nl'), (2, 'nl');
  CREATE TABLE bill (id int PRIMARY KEY, customer int CONSTRAINT "its (buyer)" REFERENCES customer ON DELETE CASCADE DEFERRABLE) PARTITION BY RANGE (id);
  CREATE TABLE bill_0 PARTITION OF bill FOR VALUES FROM (0) TO (10); CREATE TABLE bill_1 PARTITION OF bill FOR VALUES FROM (10) TO (20);
  CREATE TABLE audit (what text); CREATE TABLE note (id int PRIMARY KEY, customer int REFERENCES customer);
  COMMENT ON CONSTRAINT note_customer_fkey ON note IS 'it''s kept';
  CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (tg_op); RETURN NULL; END';
  CREATE TRIGGER logged AFTER INSERT OR DELETE ON bill FOR EACH ROW EXECUTE FUNCTION log();
  ALTER TABLE bill_1 DISABLE TRIGGER logged;
  CREATE TRIGGER always AFTER DELETE ON customer FOR EACH ROW EXECUTE FUNCTION log(); ALTER TABLE customer ENABLE ALWAYS TRIGGER always;
  CREATE RULE kept AS ON UPDATE TO country DO INSTEAD NOTHING; INSERT INTO bill VALUES (1, 1), (11, 2);
  CREATE SCHEMA stays; CREATE TABLE stays.fan (customer int REFERENCES customer ON DELETE CASCADE); INSERT INTO stays.fan VALUES (1)`;

async function shop() {
  const pair = await rig.pair(SHOP);
  await (await pair.create({ tables: { schemas: ["public"] } })).wait();
  return pair;
}

test("nothing acts on the rows that come back, another's write raises the alarm, and deleting puts all back", async () => {
  const pair = await shop();
  await pair.up.query(
    `ALTER ROLE ${OWNER} BYPASSRLS; ALTER TABLE note ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`,
  );
  const before = withoutIdentity(await dumpOf(pair.up));
  await pair.down.run("CREATE TABLE private (id int PRIMARY KEY)");
  const back = reverseOf(rig, pair, await cutOver(pair, { reverse: true }));
  await rig.upstream.query("postgres", `ALTER ROLE ${OWNER} NOBYPASSRLS`);
  await pair.down
    .query(`BEGIN; DELETE FROM customer WHERE id = 2; INSERT INTO country VALUES ('be'); INSERT INTO customer VALUES (3, 'be');
    INSERT INTO bill VALUES (2, 3), (12, 3); INSERT INTO note VALUES (1, 3); COMMIT; ALTER TABLE note RENAME customer TO buyer`);
  await back.wait();
  expect(await differences(back)).toEqual(["public.private: not in the destination"]);
  await pair.down.run("ALTER TABLE note RENAME buyer TO customer");
  await back.wait();
  await expect(pair.up.run("INSERT INTO audit VALUES ('late')")).rejects.toThrow("read-only");
  await hasWatched(pair);
  expect((await pair.view()).warnings).toEqual([]);
  await pair.up.run("BEGIN READ WRITE; INSERT INTO audit VALUES ('late'); COMMIT");
  await pair.becomes({ warnings: [{ code: "upstream_written" }] });

  await deleteSource(pair.store, pair.name);
  await pair.down.run("INSERT INTO customer VALUES (4, 'nl')");
  await back.expectEqual(["public.customer"]);
  expect(await deleteSource(back.store, back.name)).toMatchObject({ left: [], destination_read_only: {} });
  expect(await dumpOf(pair.up)).toBe(before);
  expect(await isReadOnly(pair.up)).toBe(true);

  const byHand = { name: "by_hand", upstream_url: pair.down.url, destination_url: pair.up.url, existing_rows: "keep" };
  expect((await preflight(pair.store, byHand)).checks).toContainEqual(
    expect.objectContaining({ code: "cutover_gap", level: "warning" }),
  );
});

const LATER = "CREATE TABLE later (what text); INSERT INTO later VALUES ('new')";

test.each([
  { what: "an append-only table", definition: { keyless_tables: "append_only" }, table: "visit" },
  { what: "a later table", definition: {}, migration: LATER, table: "later" },
  {
    what: "a later table, beside the user's publication",
    definition: { publication: "mine" },
    migration: LATER,
    table: "later",
  },
  { what: "a publication of all tables", definition: { publication: "mine" }, table: "item" },
  {
    what: "a table that has lost its key",
    definition: {},
    migration: "ALTER TABLE item DROP id",
    table: "item",
  },
] as const)("another's delete in $what raises the alarm, and the reverse source's writes do not", async (one) => {
  const pair = await rig.pair(`CREATE TABLE item (id int PRIMARY KEY, what text); INSERT INTO item VALUES (1, 'old');
    CREATE TABLE visit (what text); INSERT INTO visit VALUES ('old')`);
  if ("publication" in one.definition)
    await (one.migration
      ? pair.up.run("CREATE PUBLICATION mine FOR TABLE item")
      : pair.up.query("ALTER TABLE visit REPLICA IDENTITY FULL; CREATE PUBLICATION mine FOR ALL TABLES"));
  await (await pair.create(one.definition)).wait();
  const back = reverseOf(rig, pair, await cutOver(pair, { reverse: true, accept: ["not_replicated"] }));
  await pair.down.run(one.migration ?? "UPDATE visit SET what = 'new'");
  await back.wait();
  await pair.down.run(`UPDATE ${one.table} SET what = 'newer'`);
  if (!one.migration) await back.refresh(["public.visit"]);
  await back.expectEqual([`public.${one.table}`]);
  await hasWatched(pair);
  expect((await pair.view()).warnings).toEqual([]);

  await pair.up.run(`BEGIN READ WRITE; DELETE FROM ${one.table}; COMMIT`);
  await pair.becomes({ warnings: [{ code: "upstream_written" }] });
  await finishMove(pair.store, back.name, {});
  if (one.table === "item") await pair.up.run("BEGIN READ WRITE; DROP TABLE visit; COMMIT");
  expect(await pair.up.value(TRACES)).toEqual("publication" in one.definition ? ["mine"] : []);
});

test.each([
  { write: "DELETE FROM visit", reverse: true },
  { write: "UPDATE visit SET what = 'late'", reverse: false },
  { write: "SELECT lo_put(7, 0, 'late')", reverse: true },
  { write: "SELECT lo_create(8)", reverse: false },
])("$write just after the seal raises the alarm (reverse: $reverse)", async ({ write, reverse }) => {
  const pair = await rig.pair("CREATE TABLE visit (what text); INSERT INTO visit VALUES ('old'); SELECT lo_create(7)");
  await (await pair.create({ keyless_tables: "append_only" })).wait();
  const afterSeal = await pair.down.session("BEGIN; LOCK tidemark.released IN SHARE MODE");
  const { id } = await cutOverSource(pair.store, pair.name, { stop_writers: true, reverse });
  await until("replication has ended", () => pair.down.value("SELECT epoch::text ~ '^[0-]+$' FROM tidemark.sources"));
  await pair.up.run(`BEGIN READ WRITE; ${write}; COMMIT`);
  await afterSeal.query("COMMIT");
  const job = (await pair.jobEnd(id)) as Job;
  await pair.becomes({ warnings: [{ code: "upstream_written" }] });
  if (reverse) await finishMove(pair.store, reverseOf(rig, pair, job).name, {});
});

test("an append-only table goes back and there again, and is left with its own replica identity", async () => {
  const first = await rig.pair("CREATE TABLE visit (what text); INSERT INTO visit VALUES ('old')");
  await (await first.create({ keyless_tables: "append_only" })).wait();
  const back = reverseOf(rig, first, await cutOver(first, { reverse: true }));
  const identity = () => first.up.value("SELECT relreplident FROM pg_class WHERE relname = 'visit'");
  expect(await identity()).toBe("f");
  await first.down.run("UPDATE visit SET what = 'new'");
  const again = reverseOf(rig, back, await cutOver(back, { reverse: true }));
  await until("the first leg retires", async () => (await first.eventCodes()).includes("source_retired"));
  expect(await identity()).toBe("d");
  await first.up.run("INSERT INTO visit VALUES ('again')");
  await again.expectEqual();
  expect(await first.up.value("SELECT string_agg(what, ' ' ORDER BY what) FROM visit")).toBe("again new");
  for (const leg of [first, back]) expect(await leg.eventCodes()).not.toContain("upstream_written");
});

test("a rehearsal names what the way back lacks, one that is given up leaves nothing, and a return restores what stayed", async () => {
  const pair = await shop();
  const before = await dumpOf(pair.up);
  await pair.down.query(`ALTER ROLE ${OWNER} NOREPLICATION`);
  onTestFinished(() => rig.destination.query("postgres", `ALTER ROLE ${OWNER} REPLICATION`).then(() => undefined));
  await pair.up.query(`ALTER TABLE stays.fan OWNER TO ${READER};
    CREATE FUNCTION stays.seen() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
    CREATE EVENT TRIGGER seen ON ddl_command_end EXECUTE FUNCTION stays.seen()`);
  expect(await checkWayBack(pair.store, pair.name)).toMatchObject({ available: false, obstacles: [{}, {}] });
  const rehearsal = await cutOver(pair, { reverse: true, rehearse: true, accept: ["no_way_back"] });
  expect(rehearsal.result!.steps).toContainEqual(expect.objectContaining({ step: "way_back", status: "blocked" }));
  expect(codesOf(rehearsal.result!.not_carried)).toContain("way_back_event_triggers");
  const lacking = blockers(rehearsal).filter(({ code }) => code === "no_way_back");
  for (const { sql } of lacking) await (sql!.startsWith("--") ? pair.up : pair.down).query(sql!);
  expect(await checkWayBack(pair.store, pair.name)).toEqual({ available: true, obstacles: [] });
  await pair.up.query(
    `DROP FUNCTION stays.seen CASCADE; ALTER TABLE stays.fan OWNER TO ${OWNER}; REVOKE ${READER} FROM ${OWNER}`,
  );

  // A slot waits for every open transaction.
  const blocker = await pair.down.session("BEGIN; CREATE TEMP TABLE open ()");
  const { id } = await cutOverSource(pair.store, pair.name, { reverse: true });
  await until("it waits for its slot", async () => (await getJob(pair.store, id)).phase === "prepare_way_back");
  await until("its publications exist", async () => (await pair.down.query("TABLE pg_publication")).length === 2);
  await cancelJob(pair.store, id);
  expect(await pair.jobEnd(id)).toMatchObject({ error: { code: "cancelled" } });
  await blocker.query("ROLLBACK");
  expect(await cutOver(pair, { reverse: true, pause_seconds_max: 0.001 })).toMatchObject({
    error: { code: "pause_too_long" },
  });
  expect(await pair.down.value(TRACES)).toEqual(["tidemark"]);
  expect(await pair.up.value(TRACES)).not.toContain("tidemark");
  expect(await isReadOnly(pair.up)).toBe(false);

  const back = reverseOf(rig, pair, await cutOver(pair, { reverse: true }));
  await pair.down.run("INSERT INTO bill VALUES (3, 1)");
  expectSafe(await cutOver(back));
  expect(await isReadOnly(pair.up)).toBe(false);
  expect(withoutIdentity(await dumpOf(pair.up))).toBe(withoutIdentity(before));
  expect(await differences(back)).toEqual([]);
});

test.each(["before its schema was read", "before the way back began"])(
  "with the new server lost %s, going back gives the old database its writes, keys and triggers",
  async (when) => {
    const pair = await shop();
    const before = await dumpOf(pair.up);
    // Its lock keeps the reverse source from starting.
    const lock = await pair.up.session("SET application_name = tidemark");
    const { id } = await cutOverSource(pair.store, pair.name, { reverse: true });
    if (when.includes("began")) {
      await until(
        "its progress is written",
        async () => (await pair.up.query("TABLE tidemark.exports")).length > 0,
        60,
        20,
      );
      await lock.query("BEGIN; LOCK tidemark.write_refusals");
    }
    const back = reverseOf(rig, pair, (await pair.jobEnd(id)) as Job);
    if (when.includes("read")) await back.wait();
    await pauseSource(back.store, back.name);
    await rig.destination.query("postgres", `ALTER DATABASE ${pair.down.database} ALLOW_CONNECTIONS false`);
    onTestFinished(async () => {
      await rig.destination.query("postgres", `ALTER DATABASE ${pair.down.database} ALLOW_CONNECTIONS true`);
    });
    await rig.engine.storeServer.query("postgres", "UPDATE tidemark_store.cutovers SET upstream_schema = NULL");
    await lock.query("ROLLBACK");
    const job = await cutOver(back, { upstream_lost: true, accept: ["schema_unknown", "upstream_answers"] });
    expect(job.result, JSON.stringify(job)).toMatchObject({ safe_to_switch: true });
    expect(await isReadOnly(pair.up)).toBe(false);
    expect(withoutIdentity(await dumpOf(pair.up))).toBe(withoutIdentity(before));
  },
);

test("deleting a reverse source names a key that the rows no longer fit, and puts it back NOT VALID", async () => {
  const pair = await shop();
  const back = reverseOf(rig, pair, await cutOver(pair, { reverse: true }));
  await pair.down.run("ALTER TABLE note DROP CONSTRAINT note_customer_fkey; INSERT INTO note VALUES (1, 99)");
  await back.wait();
  expect((await deleteSource(back.store, back.name)).left).toEqual([expect.stringContaining("note_customer_fkey")]);
  expect(await pair.up.value("SELECT convalidated FROM pg_constraint WHERE conname = 'note_customer_fkey'")).toBe(
    false,
  );
});
