import { expect, test } from "vitest";
import { parseLsn } from "../../lib/domain/lsn";
import { useRig } from "../support/rig";

const rig = useRig();
const TWO = `CREATE TABLE ill (id int PRIMARY KEY, v int); CREATE TABLE well (id serial PRIMARY KEY);
  INSERT INTO ill SELECT g, g FROM generate_series(1, 10) g;`;
const WRITE_BOTH = "BEGIN; UPDATE ill SET v = v - 100; INSERT INTO well DEFAULT VALUES; COMMIT;";

test.each([
  { code: "table_locked", cause: "BEGIN; LOCK TABLE ill", cure: "ROLLBACK" },
  { code: "table_locked", cause: "BEGIN; SELECT FROM ill WHERE id = 3 FOR UPDATE", cure: "ROLLBACK" },
  {
    code: "constraint_violated",
    cause: "ALTER TABLE ill ADD CONSTRAINT c CHECK (v > 0)",
    cure: "ALTER TABLE ill DROP CONSTRAINT c",
  },
  {
    code: "constraint_violated",
    cause: "INSERT INTO ill VALUES (0, -99); ALTER TABLE ill ADD CONSTRAINT c UNIQUE (v) DEFERRABLE",
    cure: "DELETE FROM ill WHERE id = 0; ALTER TABLE ill DROP CONSTRAINT c",
  },
  { code: "permission_denied", cause: "REVOKE UPDATE ON ill FROM app", cure: "GRANT UPDATE ON ill TO app" },
  { code: "destination_misfit", cause: "ALTER TABLE ill RENAME v TO w", cure: "ALTER TABLE ill RENAME w TO v" },
  {
    code: "destination_triggers",
    cause: "CREATE TRIGGER t BEFORE UPDATE ON ill FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    cure: "DROP TRIGGER t ON ill",
  },
])("$cause holds that table alone, and it drains by itself", async ({ code, cause, cure }) => {
  const pair = await (await rig.pair(TWO)).create();
  await pair.wait();
  const meddler = await pair.down.session(cause);
  await pair.up.run(WRITE_BOTH);
  const held = await pair.tableBecomes("ill", { status: "held", error: { code } });

  await pair.up.run("DELETE FROM ill WHERE id = 2; INSERT INTO ill VALUES (11, -11); INSERT INTO well DEFAULT VALUES");
  await pair.expectEqual(["public.well"]);
  const stillHeld = await pair.table("ill");
  expect(stillHeld).toMatchObject({ status: "held", offset_committed: held.offset_committed });
  expect(stillHeld.parked_bytes).toBeGreaterThan(0);
  expect(parseLsn((await pair.view()).offset_committed)).toBeGreaterThan(parseLsn(held.offset_committed));

  await meddler.query(cure);
  await pair.expectEqual();
  expect(await pair.table("ill")).toMatchObject({ error: null, parked_bytes: 0, drift: 0 });
  expect(await pair.eventCodes()).not.toContain("table_refreshed");
});

test("tables that are locked together are held together", async () => {
  const leaves = Array.from({ length: 12 }, (_, n) => `CREATE TABLE p${n} PARTITION OF p FOR VALUES IN (${n});`);
  const pair = await rig.pair(`${TWO} CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); ${leaves.join("")}`);
  await (await pair.create()).wait();
  const locker = await pair.down.session("BEGIN; LOCK TABLE p");
  await pair.up.run(`BEGIN; INSERT INTO p SELECT generate_series(0, 11); INSERT INTO well DEFAULT VALUES; COMMIT`);
  await pair.expectEqual(["public.well"]);
  const holds =
    "SELECT count(*)::int AS tables, count(DISTINCT xmin::text)::int AS commits FROM tidemark.exports WHERE state ->> 'status' = 'held'";
  expect(await pair.down.query(holds)).toEqual([{ tables: 12, commits: 1 }]);
  await locker.end();
  await pair.expectEqual();
});

test("a deferred constraint on a partition of the destination's own holds that table alone", async () => {
  const pair = await rig.pair(TWO);
  await pair.down.run(`CREATE TABLE ill (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE ill_rest PARTITION OF ill (UNIQUE (v) DEFERRABLE) DEFAULT`);
  await (await pair.create()).wait();
  await pair.up.run("BEGIN; UPDATE ill SET v = 0; INSERT INTO well DEFAULT VALUES; COMMIT");
  await pair.tableBecomes("ill", { status: "held", error: { code: "constraint_violated" } });
  await pair.expectEqual(["public.well"]);
});

test("a held table keeps its parked changes, truncates and all, through a kill", async () => {
  const pair = await (await rig.pair(TWO)).create();
  await pair.wait();
  const locker = await pair.down.session("BEGIN; LOCK TABLE ill");
  await pair.up.run(
    `${WRITE_BOTH} TRUNCATE ill, well; INSERT INTO ill VALUES (1, 1), (2, 2); DELETE FROM ill WHERE id = 2; ${WRITE_BOTH}`,
  );
  await pair.expectEqual(["public.well"]);
  await pair.killWorker();
  await pair.up.run(WRITE_BOTH);
  await pair.expectEqual(["public.well"]);
  await locker.end();
  await pair.expectEqual();
  expect(await pair.eventCodes()).not.toContain("table_refreshed");
});

test("trouble late in a transaction that is larger than memory holds that table alone", async () => {
  const pair = await (await rig.pair(TWO)).create();
  await pair.wait();
  await pair.down.run("ALTER TABLE ill ADD CONSTRAINT c CHECK (v > 0)");
  await pair.up.run(`BEGIN; INSERT INTO ill SELECT g, 1 FROM generate_series(11, 120000) g;
    INSERT INTO well SELECT generate_series(1, 120000); INSERT INTO ill VALUES (0, -1); COMMIT`);
  await pair.expectEqual(["public.well"]);
  expect(await pair.down.value("SELECT count(*)::int FROM ill")).toBe(10);
  await pair.down.run("ALTER TABLE ill DROP CONSTRAINT c");
  await pair.expectEqual();
});

test("with on_table_trouble halt, every table waits, at one position", async () => {
  const pair = await (await rig.pair(TWO)).create({ on_table_trouble: "halt" });
  await pair.wait();
  const locker = await pair.down.session("BEGIN; LOCK TABLE ill IN EXCLUSIVE MODE");
  await pair.up.run(WRITE_BOTH + WRITE_BOTH);
  await pair.becomes({ status: "stalled", error: { code: "halted" } });
  await pair.tableBecomes("ill", { status: "held", error: { code: "table_locked" } });
  await expect(pair.wait(["well"], 1.5)).rejects.toThrow("Not caught up");
  expect(await pair.down.value("SELECT count(*)::int FROM well")).toBe(0);
  await locker.end();
  await pair.expectEqual();
  await pair.becomes({ status: "running", error: null });
});

test("a halted source is mended by refreshing the table in trouble", async () => {
  const pair = await (await rig.pair(TWO)).create({ on_table_trouble: "halt" });
  await pair.wait();
  await pair.down.run("INSERT INTO ill VALUES (0, -99); CREATE UNIQUE INDEX ON ill (v)");
  await pair.up.run(WRITE_BOTH);
  await pair.becomes({ status: "stalled" });
  expect(await pair.refresh(["ill"])).toMatchObject({ status: "succeeded", result: { deleted: 1, updated: 10 } });
  await pair.expectEqual();
});

test("past the bound a held table drops its parked changes, and is refreshed once it can be", async () => {
  const pair = await (await rig.pair(TWO)).create({ parked_bytes_max: 10_000 });
  await pair.wait();
  const locker = await pair.down.session("BEGIN; LOCK TABLE ill");
  await pair.up.run(`INSERT INTO ill SELECT g, g FROM generate_series(11, 5000) g; ${WRITE_BOTH}`);
  await pair.tableBecomes("ill", { status: "held", error: { code: "parked_limit" }, parked_bytes: 0 });
  await pair.expectEqual(["public.well"]);
  await locker.end();
  await pair.expectEqual();
  expect(await pair.eventCodes()).toContain("table_refreshed");
});

test("a few changes are written once, by statements that check themselves", async () => {
  const pair = await (await rig.pair(`${TWO} CREATE TABLE bag AS SELECT generate_series(1, 3) AS n`)).create();
  await pair.wait();
  await pair.down.run(`CREATE SEQUENCE tries; CREATE TABLE seen (try int, is_checked bool);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO public.seen VALUES (nextval('public.tries'), current_query() ^@ 'WITH found'); RETURN NULL; END $$;
    CREATE TRIGGER note AFTER UPDATE OR DELETE ON ill EXECUTE FUNCTION note(); ALTER TABLE ill ENABLE ALWAYS TRIGGER note;
    CREATE TRIGGER note AFTER DELETE ON bag EXECUTE FUNCTION note(); ALTER TABLE bag ENABLE ALWAYS TRIGGER note`);
  await pair.up.run(
    "BEGIN; UPDATE ill SET v = 0 WHERE id < 3; DELETE FROM ill WHERE id = 5; DELETE FROM bag WHERE n = 2; COMMIT",
  );
  await pair.expectEqual(["public.ill", "public.bag"]);
  expect(await pair.down.query("TABLE seen")).toEqual([1, 2, 3].map((one) => ({ try: one, is_checked: true })));
});

test("drift is counted on its table and mended where the change holds the row", async () => {
  const pair = await rig.pair(
    `${TWO} CREATE TABLE bag (v int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1), (2)`,
  );
  await (await pair.create()).wait();
  await pair.down.run(
    "DELETE FROM ill WHERE id IN (1, 2); INSERT INTO ill VALUES (11, 0), (20, 0); DELETE FROM bag WHERE v = 1",
  );
  await pair.up
    .run(`BEGIN; UPDATE ill SET v = 0 WHERE id IN (1, 3); DELETE FROM ill WHERE id = 2; INSERT INTO ill VALUES (11, 11), (12, 12);
    UPDATE ill SET id = 20 WHERE id = 4; DELETE FROM bag; INSERT INTO well DEFAULT VALUES; COMMIT`);
  await pair.expectEqual();
  expect((await pair.view()).exports.map(({ table, drift }) => [table, drift])).toEqual([
    ["public.bag", 1],
    ["public.ill", 4],
    ["public.well", 0],
  ]);
  expect((await pair.table("ill")).warnings).toMatchObject([{ code: "drift" }]);
  await pair.refresh(["ill"]);
  await pair.tableBecomes("ill", { drift: 0, warnings: [] });
});

test("with schema_changes hold, a changed table is held with its rows untouched until it is refreshed", async () => {
  const pair = await (await rig.pair(TWO)).create({ schema_changes: "hold" });
  await pair.wait();
  await pair.up.run(`ALTER TABLE ill ADD w int DEFAULT 1; ${WRITE_BOTH}`);
  await pair.tableBecomes("ill", {
    status: "held",
    refreshing: false,
    error: { code: "schema_changed", message: 'Column "w" was added.' },
  });
  await pair.expectEqual(["public.well"]);
  expect(await pair.down.value("SELECT min(v) FROM ill")).toBe(1);
  expect(await pair.refresh(["ill"])).toMatchObject({ status: "succeeded" });
  await pair.expectEqual();
});

test("a table that was taken out of the publication and put back is refreshed", async () => {
  const pair = await (await rig.pair(TWO)).create();
  await pair.wait();
  const updates = `tidemark_${pair.name}_updates`;
  await pair.up.run(
    `BEGIN; ALTER PUBLICATION ${updates} DROP TABLE ill; UPDATE ill SET v = 0; ALTER PUBLICATION ${updates} ADD TABLE ill; COMMIT`,
  );
  await pair.expectEqual();
});

test("a table that is dropped upstream keeps its rows, the last ones too", async () => {
  const pair = await (await rig.pair(TWO)).create();
  await pair.wait();
  await pair.up.run("BEGIN; INSERT INTO ill VALUES (11, 11); DROP TABLE ill; COMMIT");
  await pair.tableBecomes("ill", { status: "dropped" });
  expect(await pair.down.value("SELECT count(*)::int FROM ill")).toBe(11);
  await pair.up.run("CREATE TABLE ill (id int PRIMARY KEY)");
  await pair.expectEqual();
  const aside = await pair.down.value(
    "SELECT relname FROM pg_class WHERE relname LIKE 'ill\\_dropped\\_%' AND relkind = 'r'",
  );
  expect(await pair.down.value(`SELECT count(*)::int FROM ${aside}`)).toBe(11);
});
