import { afterAll, beforeAll, expect, test } from "vitest";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { startEngine, type Engine } from "../support/engine";
import { Pair, useRig, type Side } from "../support/rig";

const rig = useRig();
const COUNTER = "CREATE TABLE counter (id int PRIMARY KEY, n int);";
const LOOP = { problem: { code: "replication_loop" } };
const KEEP = { existing_rows: "keep" } as const;

let other: Engine;
beforeAll(async () => {
  other = await startEngine();
});
afterAll(() => other.stop());

let count = 0;
/** The engines are stopped with their sources. */
const link = (engine: Engine, from: Side, to: Side) => new Pair(engine, `link_${++count}`, from, to);
const unlink = (...pairs: Pair[]) => Promise.all(pairs.map(({ store, name }) => deleteSource(store, name)));

test("the way back is refused at once, paused or not, by any Tidemark, until the source is cut over", async () => {
  const forth = await rig.pair(`${COUNTER} INSERT INTO counter VALUES (1, 0)`);
  const [a, b] = [forth.up, forth.down];
  await b.run(COUNTER);
  await forth.create();
  await expect(link(rig.engine, b, a).create(KEEP)).rejects.toMatchObject(LOOP);
  await forth.wait();
  await pauseSource(forth.store, forth.name);

  // Its role has no rights on the schema in which the first source keeps its progress.
  await b.query(
    "CREATE ROLE reader LOGIN REPLICATION; GRANT SELECT ON counter TO reader; CREATE PUBLICATION back FOR TABLE counter",
  );
  const asReader = { ...KEEP, upstream_url: b.server.url(b.database, "reader"), publication: "back" };
  await expect(link(other, b, a).create(asReader)).rejects.toThrow(`through the source ${forth.name}`);

  await resumeSource(forth.store, forth.name);
  await forth.wait();
  expect(await forth.jobEnd((await cutOverSource(forth.store, forth.name, {})).id)).toMatchObject({
    status: "succeeded",
  });
  // The cutover took back the grant that the upstream lacked.
  await b.run("GRANT SELECT ON counter TO reader");
  const back = await link(other, b, a).create(asReader);
  await b.run("UPDATE counter SET n = 1");
  await back.expectEqual();
  await unlink(back);
});

test("a new primary key passes along a chain", async () => {
  const first = await rig.pair(`CREATE TABLE t (a int PRIMARY KEY, b int); CREATE TABLE bag (a int);
    INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO bag VALUES (1), (1), (2)`);
  await (await first.create()).wait();
  const second = await link(other, first.down, (await rig.pair()).up).create();
  await second.wait();
  await first.up.run(`BEGIN; DELETE FROM t WHERE a = 1; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b);
    DELETE FROM bag WHERE a = 1; ALTER TABLE bag ADD PRIMARY KEY (a); COMMIT; UPDATE t SET a = 7`);
  await first.expectEqual();
  await second.expectEqual();
  await unlink(second);
});

test("a chain of two Tidemarks works, in whichever order it is made, and cannot be closed", async () => {
  const first = await rig.pair(`${COUNTER} CREATE TABLE log (v int); INSERT INTO counter VALUES (1, 0)`);
  const [a, b, c] = [first.up, first.down, (await rig.pair()).up];
  await b.run(COUNTER);
  const second = await link(other, b, c).create();
  await second.wait();
  await (await first.create()).wait();
  await a.run("UPDATE counter SET n = 5; INSERT INTO log VALUES (1), (1); UPDATE log SET v = 2");
  await first.expectEqual();
  await second.expectEqual();
  for (const engine of [rig.engine, other]) await expect(link(engine, c, a).create(KEEP)).rejects.toMatchObject(LOOP);

  await unlink(second);
  const closing = await link(other, c, a).create(KEEP);
  await closing.wait();
  await expect(link(rig.engine, b, c).create(KEEP)).rejects.toMatchObject(LOOP);
  await unlink(closing);
});

test("tables may go opposite ways, and one that joins both sources later goes only the first", async () => {
  const forth = await rig.pair(
    `CREATE SCHEMA shared; CREATE SCHEMA from_a; CREATE TABLE from_a.t (id int PRIMARY KEY)`,
  );
  const [a, b] = [forth.up, forth.down];
  await b.run("CREATE SCHEMA shared; CREATE SCHEMA from_b; CREATE TABLE from_b.t (id int PRIMARY KEY)");
  await (await forth.create({ tables: { schemas: ["shared", "from_a"] } })).wait();
  const back = await link(other, b, a).create({ ...KEEP, tables: { schemas: ["shared", "from_b"] } });
  await back.wait();
  await expect(addTables(back.store, back.name, { tables: ["from_a.t"] })).rejects.toMatchObject(LOOP);

  await a.run("CREATE TABLE shared.log (v int); INSERT INTO shared.log VALUES (1)");
  await back.tableBecomes("shared.log", { status: "failed", error: LOOP.problem });
  await a.run("INSERT INTO shared.log VALUES (2)");
  await b.run("INSERT INTO from_b.t VALUES (1)");
  await forth.expectEqual(["shared.log"]);
  await back.expectEqual(["from_b.t"]);
  expect(await back.refresh(["shared.log"])).toMatchObject({ status: "failed", error: LOOP.problem });
  expect(await a.run("TABLE shared.log")).toBe("1\n2\n");
  await unlink(back);
});

test("of two sources that two Tidemarks create at the same moment, at least one is stopped before it writes", async () => {
  const forth = await rig.pair("CREATE TABLE log (v int)");
  const [a, b] = [forth.up, forth.down];
  await b.run("CREATE TABLE log (v int)");
  // Neither can make its slot yet, so both pass their checks.
  const blockers = await Promise.all([a, b].map((side) => side.session("BEGIN; SELECT txid_current()")));
  const back = link(other, b, a);
  await Promise.all([forth.create(), back.create()]);
  await Promise.all(blockers.map((session) => session.query("COMMIT")));

  const outcomes = await Promise.allSettled([forth.wait(), back.wait()]);
  const refused = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? String(outcome.reason) : []));
  expect(refused.length).toBeGreaterThan(0);
  for (const reason of refused) expect(reason).toContain("replication_loop");
  await unlink(back);
});
