import { expect, onTestFinished, test } from "vitest";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { discardSavedRows } from "../../lib/operations/sources/recovery/discard-saved-rows";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { tableDifferences } from "../support/compare";
import { startPostgres } from "../support/postgres";
import { OWNER, Side, startOwnedPostgres, useRig } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();
const orders = (rows: number) =>
  `CREATE TABLE orders (id int PRIMARY KEY, v int); INSERT INTO orders SELECT g, ${rows} FROM generate_series(1, ${rows}) g;`;

test("another database of the cluster is refused unless it is asked for, and the copy's rows are then saved", async () => {
  const pair = await (await rig.pair(`${orders(1000)} CREATE TABLE log (v int)`)).create();
  const staging = (await rig.pair(orders(3))).up;
  await pair.wait();
  for (const dry_run of [true, false])
    await expect(recoverSource(pair.store, pair.name, { upstream_url: staging.url, dry_run })).rejects.toMatchObject({
      problem: { code: "other_database", message: expect.stringMatching(/have 3 rows .* 1000 in the destination/) },
    });
  await pair.expectEqual();

  const answer = await recoverSource(pair.store, pair.name, { upstream_url: staging.url, other_database: true });
  expect(answer).toMatchObject({ method: "resnapshot", saves_rows: true, left: [] });
  await pair.wait();
  expect(await pair.down.value("SELECT count(*)::int FROM orders")).toBe(3);
  expect((await pair.view()).saved_rows).toMatchObject([{ table: "public.orders", kind: "rows", rows: 1000 }]);
  const traces = `SELECT (SELECT count(*) FROM pg_publication), (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()),
    (SELECT relreplident FROM pg_class WHERE relname = 'log')`;
  expect(await pair.up.run(traces)).toBe("0|0|d\n");
});

test("a database that has taken the name is another, and one that was renamed is not", async () => {
  const pair = await (await rig.pair(orders(10))).create();
  const staging = (await rig.pair(orders(3))).up;
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  const rename = (from: string, to: string) =>
    until("it is renamed", () => rig.upstream.query("postgres", `ALTER DATABASE ${from} RENAME TO ${to}`));
  await rename(pair.up.database, "former");
  await rename(staging.database, pair.up.database);
  await expect(recoverSource(pair.store, pair.name)).rejects.toMatchObject({ problem: { code: "other_database" } });
  const upstream_url = rig.upstream.url("former", OWNER);
  expect(await recoverSource(pair.store, pair.name, { upstream_url })).toMatchObject({ method: "continue" });
});

test("a dry run names another cluster with each side's rows, and a removed table stays out there under its new name", async () => {
  const pair = await (
    await rig.pair(`${orders(1000)} CREATE TABLE secret (id int); CREATE TABLE gone (id int)`)
  ).create();
  await pair.wait();
  await removeTables(pair.store, pair.name, { tables: ["secret"] });
  await pair.up.run("ALTER TABLE secret RENAME TO hidden");
  await pair.wait();
  await rig.destination.createDatabase("elsewhere", `OWNER ${OWNER}`);
  const elsewhere = new Side(rig.destination, "elsewhere");
  await elsewhere.run(`${orders(3)} CREATE TABLE hidden (id int)`);

  const plan = await recoverSource(pair.store, pair.name, { upstream_url: elsewhere.url, dry_run: true });
  expect(plan.reason).toMatch(/another cluster.* 3 rows .* 1000 in the destination/);
  expect(plan.other_upstream).toMatchObject({
    kind: "cluster",
    is_estimate: false,
    tables: [
      { table: "public.orders", upstream_rows: 3, destination_rows: 1000 },
      { table: "public.gone", upstream_rows: null, destination_rows: 0 },
    ],
  });
  await recoverSource(pair.store, pair.name, { upstream_url: elsewhere.url });
  await pair.wait();
  expect((await pair.view()).exports.map(({ table }) => table)).toEqual(["public.gone", "public.orders"]);
});

test("a slot that is lost on a server that never stopped saves nothing", async () => {
  const pair = await (await rig.pair(orders(10))).create();
  await pair.wait();
  const { slot } = (await pauseSource(pair.store, pair.name)).upstream;
  await until("the slot is dropped", () => pair.up.query("SELECT pg_drop_replication_slot($1)", [slot]));
  await pair.up.run("DELETE FROM orders WHERE id > 5");
  expect(await recoverSource(pair.store, pair.name)).not.toHaveProperty("saves_rows");
  await pair.expectEqual();
  expect((await pair.view()).saved_rows).toEqual([]);
});

test("what a failover lost is saved, shown and outlasts all but a discard: rows, columns and parked changes", async () => {
  const primary = await startOwnedPostgres();
  const pair = await rig.pair(
    `${orders(3)} CREATE TYPE mood AS ENUM ('größer'); ALTER TABLE orders ADD m mood DEFAULT 'größer';
     CREATE TABLE wider (id int PRIMARY KEY); CREATE TABLE held (id int PRIMARY KEY, v text); CREATE TABLE same (id int)`,
    { upstream: primary },
  );
  await (await pair.create()).wait();
  const standby = await startPostgres({ standbyOf: primary });
  onTestFinished(() => Promise.all([primary.destroy(), standby.destroy()]).then(() => undefined));
  await standby.query("postgres", "SELECT pg_promote()");
  const promoted = new Side(standby, pair.up.database);

  await pair.down.run("ALTER TABLE held ADD CONSTRAINT in_the_way CHECK (id < 0)");
  await pair.up
    .run(`INSERT INTO orders VALUES (4, 4); UPDATE orders SET v = 0 WHERE id = 1; INSERT INTO held VALUES (1, 'é');
    ALTER TABLE wider ADD note text; INSERT INTO wider VALUES (1, 'lost')`);
  await pair.wait(["orders", "wider"]);
  await pair.tableBecomes("held", { status: "held" });
  await primary.stop("immediate");
  await promoted.run("INSERT INTO orders VALUES (5, 5)");

  expect(await recoverSource(pair.store, pair.name, { upstream_url: promoted.url })).toMatchObject({
    saves_rows: true,
  });
  await pair.wait();
  expect(await tableDifferences(standby.url(promoted.database), rig.destination.url(pair.down.database))).toEqual([]);
  await pauseSource(pair.store, pair.name);
  const { saved_rows, warnings } = await pair.view();
  const read = async (table: string) =>
    pair.down.query(saved_rows.find((one) => one.table === `public.${table}`)!.query);
  expect(saved_rows).toHaveLength(3);
  expect((await read("orders")).sort((a, b) => a.id - b.id)).toEqual([
    { id: 1, v: 0, m: "größer" },
    { id: 4, v: 4, m: "größer" },
  ]);
  expect(await read("wider")).toEqual([{ id: 1, note: "lost" }]);
  expect(await read("held")).toMatchObject([{ operation: "insert", old_row: null, new_row: { id: "1", v: "é" } }]);
  expect(warnings).toMatchObject([{ code: "rows_saved", hint: expect.stringContaining(saved_rows[0]!.query) }]);

  await expect(discardSavedRows(pair.store, pair.name, { names: ["public.orders"] })).rejects.toMatchObject({
    status: 404,
    problem: { hint: expect.stringContaining(saved_rows[0]!.name) },
  });
  const names = saved_rows.slice(1).map(({ name }) => name);
  await pair.down.run(`CREATE VIEW reader AS TABLE ${names.at(-1)}`);
  await expect(discardSavedRows(pair.store, pair.name, { names })).rejects.toMatchObject({
    problem: { code: "saved_rows_in_use", message: expect.stringContaining("reader") },
  });
  await pair.down.run(`DROP VIEW reader; TABLE ${names[0]}`);
  expect((await discardSavedRows(pair.store, pair.name, { names })).saved_rows).toEqual([saved_rows[0]]);
  pair.isCreated = false;
  expect(await deleteSource(pair.store, pair.name)).toMatchObject({ saved_rows: [saved_rows[0]] });
  expect(await pair.down.value("SELECT count(*)::int FROM pg_tables WHERE schemaname = 'tidemark_saved'")).toBe(1);
});
