import { expect, test } from "vitest";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { StoppedSources } from "../../lib/operations/monitoring/stopped/stopped-sources";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { Connection } from "../../lib/postgres/connection";
import { readIdentityLimits, refusesWrites } from "../../lib/schema/read/identity-limits";
import { useRig, type Pair, type Side } from "../support/rig";
import { until } from "../support/until";

const rig = useRig();
const LOG = "CREATE TABLE log (id int NOT NULL, v int); INSERT INTO log VALUES (1, 1), (2, 2), (3, 3);";
const REWRITE = "UPDATE log SET v = v + 1; DELETE FROM log WHERE id = (SELECT min(id) FROM log)";

const identityOf = (side: Side, table = "log") =>
  side.value(`SELECT relreplident FROM pg_class WHERE oid = '${table}'::regclass`);
const identityBecomes = (side: Side, setting: string, table = "log") =>
  until(`${table} has the identity ${setting}`, async () => (await identityOf(side, table)) === setting);
const insertsOnly = async ({ store, name }: Pair, tables?: string[]) =>
  (await waitForSource(store, name, { timeout_seconds: 60, tables })).inserts_only;
const writesWork = (side: Side, table = "log") =>
  until("the upstream's updates work", () => side.run(`UPDATE ${table} SET v = 0 WHERE false`).then(() => true));
const cutOver = async (pair: Pair, request: object) =>
  pair.jobEnd((await cutOverSource(pair.store, pair.name, request)).id);

test("a table has FULL for as long as it lacks a key and is replicated, and its copy has the user's identity", async () => {
  const pair = await rig.pair(`${LOG}
    CREATE TABLE silent (id int PRIMARY KEY, v int); ALTER TABLE silent REPLICA IDENTITY NOTHING;
    CREATE TABLE whole (v int); ALTER TABLE whole REPLICA IDENTITY FULL;
    CREATE TABLE audit (v int); REVOKE UPDATE, DELETE, TRUNCATE, MAINTAIN ON audit FROM app;
    CREATE TABLE keyed (id int PRIMARY KEY, v int); INSERT INTO keyed VALUES (1, 1); INSERT INTO silent VALUES (1, 1)`);
  await pair.create();
  const identities = (side: Side) =>
    side.value(`SELECT string_agg(relname || ' ' || relreplident::text, ', ' ORDER BY relname) FROM pg_class
      WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace`);
  expect(await insertsOnly(pair)).toEqual([]);
  await pair.up.run(`${REWRITE}; UPDATE silent SET v = 2`);
  await pair.expectEqual();
  expect(await identities(pair.up)).toBe("audit f, keyed d, log f, silent f, whole f");
  expect(await identities(pair.down)).toBe("audit d, keyed d, log d, silent n, whole f");
  expect(await pair.eventCodes()).not.toContain("table_refreshed");

  await pair.up.run(`ALTER TABLE log ADD PRIMARY KEY (id); ALTER TABLE keyed DROP CONSTRAINT keyed_pkey;
    CREATE TABLE late (v int); INSERT INTO late VALUES (1); UPDATE late SET v = 2`);
  await writesWork(pair.up, "keyed");
  await pair.wait();
  await pair.up.run(`${REWRITE}; UPDATE keyed SET v = 2; UPDATE late SET v = 3`);
  await pair.expectEqual();
  expect(await identities(pair.up)).toBe("audit f, keyed f, late f, log d, silent f, whole f");

  await pair.up.run("ALTER TABLE late RENAME TO later");
  await pair.wait();
  await removeTables(pair.store, pair.name, { tables: ["later"] });
  expect(await identityOf(pair.up, "later")).toBe("d");
  pair.isCreated = false;
  expect(await deleteSource(pair.store, pair.name)).toEqual({ deleted: pair.name, left: [] });
  const own = "audit d, keyed d, later d, log d, silent n, whole f";
  expect([await identities(pair.up), await identities(pair.down)]).toEqual([own, own]);
});

test("a table that is in use waits for its FULL, and holds up neither its writers nor other tables", async () => {
  const pair = await rig.pair(`${LOG} CREATE TABLE well (id int PRIMARY KEY)`);
  const reader = await pair.up.session("BEGIN; SELECT FROM log");
  await pair.create();
  await pair.wait(["well"]);
  await pair.tableBecomes("log", { status: "pending", warnings: [{ code: "table_locked" }] });
  await pair.up.run(`SET lock_timeout = '20s'; ${REWRITE}`);
  await reader.query("COMMIT");
  await pair.expectEqual();

  await reader.query("BEGIN; SELECT FROM log");
  await expect(deleteSource(pair.store, pair.name)).rejects.toThrow("ALTER TABLE public.log REPLICA IDENTITY DEFAULT");
  await pair.up.run(REWRITE);
  await pair.expectEqual();
  expect(await pair.eventCodes()).not.toContain("table_refreshed");
});

test("FULL is not given, or is taken back, where it could make a write fail", async () => {
  const pair = await rig.pair(`${LOG}
    CREATE TABLE listed (id int, v int); CREATE PUBLICATION some_columns FOR TABLE listed (id) WITH (publish = 'insert');
    CREATE TABLE stored (v int, w int GENERATED ALWAYS AS (v) STORED);
    CREATE TABLE published (LIKE stored INCLUDING ALL); CREATE PUBLICATION plain FOR TABLE published WITH (publish = 'insert');
    CREATE TABLE computed (v int, w int GENERATED ALWAYS AS (v) VIRTUAL)`);
  await pair.create();
  const without = ["public.computed", "public.listed", "public.published"];
  expect(await insertsOnly(pair)).toEqual(without);
  expect(await insertsOnly(pair, ["log", "listed"])).toEqual(["public.listed"]);
  expect((await pair.table("listed")).warnings[0]?.message).toContain('"some_columns" has a column list');
  for (const table of [...without, "stored"]) await pair.up.run(`UPDATE ${table} SET v = 1`);

  await pair.up.run("ALTER TABLE log ADD w int GENERATED ALWAYS AS (v) VIRTUAL");
  await identityBecomes(pair.up, "d");
  await pair.up.run(REWRITE);
  expect(await insertsOnly(pair)).toContain("public.log");
  await pair.up.run("ALTER TABLE log DROP w; DROP PUBLICATION some_columns");
  expect(await insertsOnly(pair)).toEqual(["public.computed", "public.published"]);
  await pair.expectEqual();
});

test("FULL stays while another publication needs it, and the last of two sources puts the identity back", async () => {
  const first = await (await rig.pair(`${LOG} CREATE TABLE shared (id int NOT NULL, v int)`)).create();
  await first.wait();
  const second = await (await rig.pair()).create({ upstream_url: first.up.url });
  await second.wait();
  expect(await identityOf(second.down)).toBe("d");
  await first.up.run(
    "CREATE PUBLICATION theirs FOR TABLE shared WHERE (v > 0); ALTER TABLE shared ADD PRIMARY KEY (id)",
  );
  await first.wait();

  for (const [pair, setting] of [
    [first, "f"],
    [second, "d"],
  ] as const) {
    pair.isCreated = false;
    await deleteSource(pair.store, pair.name);
    await first.up.run(`${REWRITE}; UPDATE shared SET v = 1`);
    expect([await identityOf(first.up), await identityOf(first.up, "shared")]).toEqual([setting, "f"]);
  }
});

test("the choice can be changed, needs no approval, and is remembered past a dropped publication", async () => {
  const pair = await (await rig.pair(LOG)).create({ keyless_tables: "append_only", schema_changes: "hold" });
  expect(await insertsOnly(pair)).toEqual(["public.log"]);
  expect(await identityOf(pair.up)).toBe("d");
  await pair.up.run(REWRITE);
  await updateSource(pair.store, pair.name, { keyless_tables: "full_identity" });
  await pair.expectEqual();

  await pair.up.run(`DROP PUBLICATION tidemark_${pair.name}_updates`);
  await pair.becomes({ status: "failed" });
  await recoverSource(pair.store, pair.name);
  await pair.expectEqual();
  await updateSource(pair.store, pair.name, { keyless_tables: "append_only" });
  expect(await insertsOnly(pair)).toEqual(["public.log"]);
  expect([await identityOf(pair.up), await identityOf(pair.down)]).toEqual(["d", "d"]);
});

test("a table that loses its key while the source is paused takes writes again", async () => {
  const pair = await (await rig.pair(`${LOG} ALTER TABLE log ADD PRIMARY KEY (id)`)).create();
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  await pair.up.run("ALTER TABLE log DROP CONSTRAINT log_pkey");
  const stopped = new StoppedSources(pair.store);
  await until("its updates work", async () => {
    await stopped.visitDue(new AbortController().signal);
    await pair.up.run(REWRITE);
    return true;
  });
  await resumeSource(pair.store, pair.name);
  await pair.expectEqual();
});

test("FULL is taken back from a paused source's table once it makes writes fail", async () => {
  const pair = await (await rig.pair(`${LOG} CREATE TABLE spared (v int)`)).create();
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  await pair.up.run("ALTER TABLE log ADD PRIMARY KEY (id); CREATE PUBLICATION narrow FOR TABLE log (id)");
  const stopped = new StoppedSources(pair.store);
  await until("its updates work", async () => {
    await stopped.visitDue(new AbortController().signal);
    await pair.up.run(REWRITE);
    return true;
  });
  expect([await identityOf(pair.up), await identityOf(pair.up, "spared")]).toEqual(["d", "f"]);
  await resumeSource(pair.store, pair.name);
  await pair.expectEqual();
});

test("a copy that the destination publishes is held with the remedy, and then goes on", async () => {
  const pair = await rig.pair(LOG);
  await pair.down.query("CREATE PUBLICATION everything FOR ALL TABLES");
  await (await pair.create()).wait();
  await pair.up.run(REWRITE);
  await pair.tableBecomes("log", { error: { hint: expect.stringContaining("REPLICA IDENTITY FULL") } });
  await pair.down.run("ALTER TABLE log REPLICA IDENTITY FULL");
  await pair.expectEqual();
});

test("an append-only table is refreshed when a unique value comes again, and read by a cutover once nobody writes", async () => {
  const pair = await rig.pair(`${LOG} CREATE UNIQUE INDEX ON log (id)`);
  await (await pair.create({ keyless_tables: "append_only" })).wait();
  await pair.up.run("DELETE FROM log WHERE id = 1; INSERT INTO log VALUES (1, 9)");
  await pair.expectEqual();

  const application = await pair.up.session();
  const writing = new AbortController();
  const written = (async () => {
    while (!writing.signal.aborted)
      await application.query("UPDATE log SET v = v + 1").then(() => application.query("SELECT pg_sleep(0.2)"));
  })();
  const refused = await cutOver(pair, {});
  writing.abort();
  await written;
  expect(refused).toMatchObject({ error: { code: "writers_active" }, result: { safe_to_switch: false } });

  expect(await cutOver(pair, {})).toMatchObject({ status: "succeeded", result: { safe_to_switch: true } });
  expect(await pair.down.run("TABLE log ORDER BY id")).toBe(await pair.up.run("TABLE log ORDER BY id"));
});

test("a cutover that cannot read an append-only table does not call itself safe", async () => {
  const pair = await (await rig.pair(LOG)).create({ keyless_tables: "append_only" });
  await pair.wait();
  await pauseSource(pair.store, pair.name);
  await rig.upstream.query("postgres", `ALTER DATABASE ${pair.up.database} ALLOW_CONNECTIONS false`);
  const job = await cutOver(pair, { upstream_lost: true, accept: ["append_only", "schema_unknown"] });
  await rig.upstream.query("postgres", `ALTER DATABASE ${pair.up.database} ALLOW_CONNECTIONS true`);
  expect(job).toMatchObject({ status: "succeeded", result: { safe_to_switch: false } });
  expect(job.result).toMatchObject({
    not_carried: expect.arrayContaining([expect.objectContaining({ code: "append_only" })]),
  });
});

test("refusesWrites agrees with the server", async () => {
  const { up } = await rig.pair();
  const identities = ["DEFAULT", "NOTHING", "FULL"];
  const extras = [
    "",
    ", PRIMARY KEY (id)",
    ", g int GENERATED ALWAYS AS (v) STORED",
    ", g int GENERATED ALWAYS AS (v) STORED PRIMARY KEY",
    ", g int GENERATED ALWAYS AS (v) VIRTUAL",
  ];
  const publications = [
    "",
    "(id)",
    "(v)",
    "(id, v)",
    "WHERE (id > 0)",
    "WHERE (v > 0)",
    "(id) WITH (publish = 'insert')",
    "WITH (publish_generated_columns = stored)",
  ];
  await Connection.using(up.url, { applicationName: "test" }, async (connection) => {
    for (const identity of identities)
      for (const extra of extras)
        for (const publication of publications) {
          const setUp = `CREATE TABLE public.t (id int, v int${extra}); ALTER TABLE public.t REPLICA IDENTITY ${identity};
            CREATE PUBLICATION p FOR TABLE public.t ${publication}`;
          await connection.execute(`BEGIN; ${setUp}`);
          const { oid } = await connection.row<{ oid: number }>("SELECT 'public.t'::regclass::oid");
          const [limits] = await readIdentityLimits(connection, [oid]);
          const isRefused = await connection.execute("DELETE FROM public.t").then(
            () => false,
            () => true,
          );
          await connection.rollback();
          expect(refusesWrites(limits!, connection.major), setUp).toBe(isRefused);
        }
  });
});
