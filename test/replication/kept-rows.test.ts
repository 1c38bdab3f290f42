import { expect, test } from "vitest";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { useRig, type Pair } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();
const HUNDRED = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT g, g FROM generate_series(1, 100) g;";
const count = (pair: Pair, table = "t") => pair.down.value(`SELECT count(*)::int FROM ${table}`);
const cutOver = async (pair: Pair) =>
  pair.jobEnd((await cutOverSource(pair.store, pair.name, { stop_writers: true })).id);

/** The destination has 100 rows, and the upstream 10. */
async function archive(script = HUNDRED, publish = "insert, update"): Promise<Pair> {
  const pair = await rig.pair(`${script} CREATE PUBLICATION archive FOR TABLE t WITH (publish = '${publish}')`);
  await (await pair.create({ publication: "archive" })).wait();
  await pair.up.run("DELETE FROM t WHERE id > 10");
  return pair;
}

async function recoverWithoutSlot(pair: Pair, meanwhile: () => Promise<unknown>): Promise<void> {
  const { slot } = (await pauseSource(pair.store, pair.name)).upstream;
  await until("the slot is dropped", () => pair.up.query("SELECT pg_drop_replication_slot($1)", [slot]));
  await meanwhile();
  await recoverSource(pair.store, pair.name);
  await pair.wait();
}

test("an archive keeps its rows through every refresh but one that names it", async () => {
  const pair = await archive();
  await pair.up.run(`ALTER TABLE t ALTER v TYPE bigint, ALTER id TYPE bigint, ADD note text NOT NULL DEFAULT 'n';
    UPDATE t SET v = 0 WHERE id = 1`);
  await pair.wait();
  expect(await pair.down.run("SELECT count(*), sum(v), min(note), pg_typeof(min(v)) FROM t")).toBe(
    "100|5049|n|bigint\n",
  );
  expect(await pair.table("t")).toMatchObject({ keeps_rows: true });

  await recoverWithoutSlot(pair, () => pair.up.run("INSERT INTO t VALUES (101, 0)"));
  expect(await count(pair)).toBe(101);
  await pair.up.run("ALTER PUBLICATION archive SET (publish = 'insert, update, delete, truncate')");
  await pair.wait();
  await recoverWithoutSlot(pair, () => pair.down.run("DROP SCHEMA tidemark CASCADE"));
  const sparing = await refreshTables(pair.store, pair.name, { tables: ["t"], keep_rows: true });
  expect(await pair.jobEnd(sparing.id)).toMatchObject({ result: { deleted: 0 } });
  expect(await count(pair)).toBe(101);

  expect(await pair.refresh(["t"])).toMatchObject({ result: { deleted: 90 } });
  await pair.expectEqual();
  expect(await pair.table("t")).toMatchObject({ keeps_rows: false });
});

test("kept rows that do not fit a new type hold the table, and lose no value", async () => {
  const pair = await archive(`${HUNDRED} ALTER TABLE t ALTER v TYPE text; UPDATE t SET v = 'many' WHERE id = 99;`);
  await pair.up.run("ALTER TABLE t ALTER v TYPE int USING v::int");
  await pair.tableBecomes("t", { status: "held", error: { code: "cannot_reshape" } });
  expect(await pair.down.value("SELECT count(v)::int FROM t")).toBe(100);
  await pair.down.run("UPDATE t SET v = '99' WHERE id = 99");
  await pair.wait();
  expect(await pair.down.value("SELECT sum(v)::int FROM t")).toBe(5050);
});

test("rows that came and went while an archive awaited its refresh are saved, and no others", async () => {
  const pair = await rig.pair(`${HUNDRED} CREATE PUBLICATION archive FOR TABLE t WITH (publish = 'insert')`);
  await (await pair.create({ publication: "archive" })).wait();
  const delaysTheSnapshot = await pair.up.session("BEGIN; SELECT txid_current()");
  await pair.up.run(
    "ALTER TABLE t ALTER v TYPE bigint; INSERT INTO t VALUES (101, 1), (102, 2); DELETE FROM t WHERE id = 101",
  );
  await pair.tableBecomes("t", { status: "held", refreshing: true });
  await pair.up.run("INSERT INTO t VALUES (103, 3); DELETE FROM t WHERE id = 103");
  await delaysTheSnapshot.query("COMMIT");
  await pair.wait();
  expect(await count(pair)).toBe(101);
  const [saved] = (await pair.view()).saved_rows;
  expect((await pair.down.query(saved!.query)).map(({ new_row }) => new_row.id)).toEqual(["101", "103"]);
});

test("a large archive's refresh saves the last update of a row that then went, in a published destination too", async () => {
  const pair = await rig.pair(
    `${HUNDRED.replace("100", "600000")} CREATE PUBLICATION archive FOR TABLE t WITH (publish = 'insert, update')`,
  );
  // The rows do not fit in the memory for a hash.
  await pair.down.query(`ALTER DATABASE ${pair.down.database} SET hash_mem_multiplier = 1`);
  await pair.down.query("CREATE PUBLICATION everything FOR ALL TABLES");
  await (await pair.create({ publication: "archive" })).wait();
  await pair.up.run(`BEGIN; ALTER TABLE t ALTER v TYPE bigint; INSERT INTO t SELECT generate_series(600001, 602000);
    UPDATE t SET v = 0 WHERE id <= 2; DELETE FROM t WHERE id = 1; COMMIT`);
  await pair.wait();
  expect(await count(pair)).toBe(602_000);
  const [saved] = (await pair.view()).saved_rows;
  expect(await pair.down.query(saved!.query)).toMatchObject([{ operation: "update", new_row: { id: "1", v: "0" } }]);
});

test("an archive that reaches the bound on parked changes halts the source, and drops none", async () => {
  const pair = await rig.pair(`${HUNDRED} CREATE PUBLICATION archive FOR TABLE t WITH (publish = 'insert')`);
  await (await pair.create({ publication: "archive", parked_bytes_max: 4096 })).wait();
  await pair.down.run("ALTER TABLE t ADD CONSTRAINT in_the_way CHECK (v > 0)");
  await pair.up.run("INSERT INTO t VALUES (101, 0)");
  await pair.tableBecomes("t", { status: "held" });
  await pair.up.run("INSERT INTO t SELECT g, g FROM generate_series(102, 1000) g; DELETE FROM t");
  await pair.becomes({ status: "stalled", error: { code: "halted" } });
  await pair.down.run("ALTER TABLE t DROP CONSTRAINT in_the_way");
  await pair.wait();
  expect(await count(pair)).toBe(1000);
});

test("an archive with no key gets no row twice from a new column, and keeps its rows through a cutover", async () => {
  const pair = await archive(HUNDRED.replace(" PRIMARY KEY", ""), "insert");
  await pair.up.run("ALTER TABLE t ADD r float8 DEFAULT random()");
  await pair.wait();
  expect(await count(pair)).toBe(100);
  expect(await pair.down.run("SELECT r FROM t WHERE id = 1")).toBe(await pair.up.run("SELECT r FROM t WHERE id = 1"));

  await pair.up.run("UPDATE t SET v = -1 WHERE id = 1");
  expect(await cutOver(pair)).toMatchObject({ error: { code: "tables_differ" }, result: { safe_to_switch: false } });
  await pair.up.run("UPDATE t SET v = 1 WHERE id = 1");
  expect((await cutOver(pair)).result).toMatchObject({
    safe_to_switch: true,
    not_carried: expect.arrayContaining([expect.objectContaining({ code: "kept_rows" })]),
  });
  expect(await count(pair)).toBe(100);
});

test("a cutover brings the updates that a publication of inserts left out", async () => {
  const pair = await rig.pair(
    `${HUNDRED} CREATE TABLE log AS TABLE t; CREATE PUBLICATION p FOR TABLE t, log WITH (publish = 'insert')`,
  );
  await (await pair.create({ publication: "p" })).wait();
  await pair.up.run("UPDATE t SET v = 0; UPDATE log SET v = 0; DELETE FROM t WHERE id = 100");
  expect((await cutOver(pair)).result).toMatchObject({ safe_to_switch: true });
  expect(await pair.down.run("SELECT count(*), sum(v) FROM t UNION ALL SELECT count(*), sum(v) FROM log")).toBe(
    "100|100\n100|0\n",
  );
});

test("a recovery brings a kept table the changes that it missed, and deletes none of its own rows", async () => {
  const pair = await rig.pair(HUNDRED);
  await pair.down.run("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (500, 500)");
  await (await pair.create({ existing_rows: "keep" })).wait();
  await recoverWithoutSlot(pair, () => pair.up.run("UPDATE t SET v = 0"));
  expect(await pair.down.run("SELECT count(*), sum(v) FROM t")).toBe("101|500\n");
  expect(await pair.table("t")).toMatchObject({ status: "streaming", keeps_rows: true });
});

test("advice to refresh a kept table says how to spare its rows", async () => {
  const pair = await rig.pair(HUNDRED);
  await pair.down.run("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (500, 500)");
  await (await pair.create({ existing_rows: "keep" })).wait();
  await pair.up.run("ALTER TABLE t ALTER v TYPE bigint");
  await pair.tableBecomes("t", { status: "held", error: { hint: expect.stringContaining("keep_rows") } });
  await pair.jobEnd((await refreshTables(pair.store, pair.name, { tables: ["t"], keep_rows: true })).id);
  expect(await count(pair)).toBe(101);
});

test("rows written while a table was unlogged arrive, and VACUUM FULL is told from that where it can be", async () => {
  const pair = await rig.pair(
    `${HUNDRED} CREATE TABLE wide (id int PRIMARY KEY, v text); CREATE TABLE renamed (LIKE t INCLUDING ALL)`,
  );
  await pair.up.query("CREATE PUBLICATION everything FOR ALL TABLES");
  await (await pair.create({ publication: "everything" })).wait();
  await pair.up.run("VACUUM FULL wide");
  await pair.up.run("TRUNCATE wide");
  await pair.wait();
  expect(await pair.eventCodes()).not.toContain("table_refreshed");

  await pauseSource(pair.store, pair.name);
  for (const table of ["t", "wide", "renamed"])
    await pair.up.run(
      `ALTER TABLE ${table} SET UNLOGGED; INSERT INTO ${table} VALUES (0); ALTER TABLE ${table} SET LOGGED`,
    );
  await pair.up.run("ALTER TABLE renamed RENAME v TO w");
  await resumeSource(pair.store, pair.name);
  await pair.expectEqual();
});
