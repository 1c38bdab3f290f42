import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { migrateProgressSchema } from "../../lib/destination/progress/schema";
import type { JobView } from "../../lib/domain/views/view";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { Connection } from "../../lib/postgres/connection";
import { sqlStateOf } from "../../lib/postgres/sqlstate";
import { underGrantPolicy, withoutDefaultGrants } from "../../lib/schema/ddl/default-grants";
import { OWNER, Side, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";

const rig = useRig({ upstream: { major: 14 } });

beforeAll(async () => {
  for (const server of [rig.upstream, rig.destination])
    await server.query(
      "postgres",
      `CREATE ROLE web; CREATE ROLE "Other; Web"; CREATE ROLE keeper; CREATE ROLE clerk; GRANT keeper, clerk TO ${OWNER}`,
    );
});

const HOSTED = `
  ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web WITH GRANT OPTION;
  ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO web;
  ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO web;
  ALTER DEFAULT PRIVILEGES GRANT ALL ON TYPES TO web;
  ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO web, PUBLIC;
  ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC, "Other; Web";`;

/** Every grant to a role other than the owner. What PostgreSQL gives PUBLIC by itself is listed only if `builtIn`. */
async function grants(side: Side, builtIn = false): Promise<string[]> {
  const rows = await side.query(
    `SELECT concat_ws(' ', identity, privilege_type, grantee::regrole, nullif(is_grantable, false)) AS line FROM (
       SELECT tableoid, oid, relowner, relacl, 'r' FROM pg_class UNION ALL SELECT tableoid, oid, proowner, proacl, 'f' FROM pg_proc
       UNION ALL SELECT tableoid, oid, typowner, typacl, 'T' FROM pg_type UNION ALL SELECT tableoid, oid, nspowner, nspacl, 'n' FROM pg_namespace
     ) o (catalog, oid, owner, acl, kind), pg_identify_object(catalog, oid, 0), aclexplode(coalesce(acl, acldefault(kind::"char", owner)))
     WHERE oid >= 16384 AND grantee <> owner AND (grantee <> 0 OR kind IN ('r', 'n') OR $1 AND schema <> 'tidemark')`,
    [builtIn],
  );
  return rows.map(({ line }) => line).sort();
}

const start = async (pair: Pair, accept: string[]) => (await cutOverSource(pair.store, pair.name, { accept })).id;

async function cutOver(pair: Pair, accept: string[] = []) {
  const job = (await pair.jobEnd(await start(pair, accept))) as JobView<"cutover">;
  expect(job, JSON.stringify(job, null, 1)).toMatchObject({ status: "succeeded", result: { safe_to_switch: true } });
  return job.result!.not_carried;
}

test("nothing that is copied, changed, refreshed or cut over grants what the upstream does not", async () => {
  const pair = await rig.pair(`
    CREATE SCHEMA hr; CREATE TYPE hr.grade AS ENUM ('a'); CREATE DOMAIN hr.pay AS int; CREATE TYPE hr.pair AS (a int);
    CREATE SCHEMA counters; CREATE SEQUENCE counters.free;
    CREATE FUNCTION secret() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1';
    CREATE FUNCTION harmless() RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE TABLE hr.staff (id serial PRIMARY KEY, g hr.grade, p hr.pay DEFAULT secret(), q hr.pair, n int DEFAULT harmless());
    CREATE TABLE big (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text);
    INSERT INTO big (v) SELECT md5(g::text) FROM generate_series(1, 5000) g; ANALYZE big;
    CREATE TABLE log (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE log_0 PARTITION OF log DEFAULT;
    CREATE TABLE base (id int PRIMARY KEY); CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (base);
    CREATE UNLOGGED TABLE scratch (id serial);
    CREATE VIEW names AS TABLE hr.staff; CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM big;
    CREATE PROCEDURE wipe() LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM public.big';
    CREATE AGGREGATE tally(*) (SFUNC = int8inc, STYPE = int8, INITCOND = 0); CREATE TYPE mood AS ENUM ();
    REVOKE ALL ON ROUTINE secret, wipe FROM PUBLIC;
    GRANT SELECT ON names, log TO web; GRANT UPDATE ON base TO "Other; Web" WITH GRANT OPTION;
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO clerk`);
  await pair.down.run(`${HOSTED} ALTER DEFAULT PRIVILEGES REVOKE ALL ON TYPES FROM PUBLIC`);
  const reader = await pair.down.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
  await pair.create({ parallel_copy_bytes_min: 1 << 16 });
  await pair.tableBecomes("big", { warnings: [{ code: "waiting_for_readers" }] });
  expect(await grants(pair.down)).toEqual([]);
  await reader.query("COMMIT");
  await pair.wait();
  const mayExecute = (name: string) => pair.down.value(`SELECT has_function_privilege('web', '${name}()', 'EXECUTE')`);
  expect([await mayExecute("secret"), await mayExecute("harmless")]).toEqual([false, true]);

  await pair.down.run("GRANT SELECT ON base TO web; GRANT ALL ON FUNCTION secret TO web, PUBLIC; DROP TABLE log_0");
  const usersOwn = await grants(pair.down);
  await pair.refresh(["log_0"]);
  await reader.query("BEGIN; LOCK big IN SHARE MODE");
  const refresh = pair.refresh(["big"]);
  await until("it is staged", () => pair.down.value("SELECT count(*) > 0 FROM pg_class WHERE relname ~ '^staging_'"));
  expect(await grants(pair.down)).toEqual(usersOwn);
  await reader.query("COMMIT");
  await refresh;
  await pair.up.run(`ALTER TABLE base ADD n serial; ALTER TABLE hr.staff ADD m int GENERATED ALWAYS AS IDENTITY;
    CREATE SCHEMA attic; ALTER TABLE log SET SCHEMA attic;
    CREATE OR REPLACE FUNCTION secret() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 2'`);
  await pair.wait();
  expect(await pair.down.value("SELECT secret()")).toBe(2);
  expect(await grants(pair.down)).toEqual(usersOwn);
  await pair.down.run("REVOKE ALL ON base FROM web; REVOKE ALL ON FUNCTION secret FROM web");
  expect(await mayExecute("secret")).toBe(true);

  await cutOver(pair);
  expect(await grants(pair.down, true)).toEqual(await grants(pair.up, true));
});

test('"keep" leaves the grants on the user\'s objects alone, until it is changed', async () => {
  const pair = await rig.pair("CREATE TABLE early (id serial PRIMARY KEY)");
  await pair.down.run(HOSTED);
  await (await pair.create({ default_privileges: "keep" })).wait();
  const kept = await grants(pair.down);
  expect(new Set(kept.map((line) => line.split(" ")[0]))).toEqual(new Set(["public.early", "public.early_id_seq"]));

  await updateSource(pair.store, pair.name, { default_privileges: "revoke" });
  await pair.up.run("CREATE TABLE late (id serial PRIMARY KEY)");
  await pair.expectEqual();
  expect(await grants(pair.down)).toEqual(kept);
});

test("a cutover opens no row that row security hides, when it is cancelled or cannot carry an owner", async () => {
  const pair = await rig.pair(`
    CREATE TABLE doc (id serial PRIMARY KEY, open boolean); INSERT INTO doc (open) VALUES (true), (false);
    CREATE TABLE forced AS TABLE doc; ALTER TABLE forced ADD PRIMARY KEY (id), ADD n serial;
    CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1);
    CREATE POLICY open ON doc USING (open); CREATE POLICY open ON forced USING (open);
    CREATE POLICY wide ON doc USING (true);
    CREATE VIEW by_clerk AS TABLE doc; CREATE MATERIALIZED VIEW stored AS TABLE doc;
    CREATE VIEW by_keeper AS TABLE forced; CREATE VIEW by_owner AS TABLE doc; CREATE VIEW by_stranger AS TABLE doc;
    CREATE FUNCTION counted() RETURNS SETOF int LANGUAGE sql SECURITY DEFINER AS 'SELECT id FROM public.forced';
    ALTER TABLE doc ENABLE ROW LEVEL SECURITY; ALTER TABLE forced ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO web; GRANT SELECT ON doc TO clerk;
    ALTER VIEW by_clerk OWNER TO clerk; ALTER MATERIALIZED VIEW stored OWNER TO clerk;
    ALTER TABLE forced OWNER TO keeper; ALTER VIEW by_keeper OWNER TO keeper; ALTER FUNCTION counted OWNER TO keeper`);
  await pair.up.query(`CREATE ROLE stranger; GRANT SELECT ON doc TO stranger; ALTER VIEW by_stranger OWNER TO stranger;
    ALTER ROLE ${OWNER} BYPASSRLS`);
  await pair.down.run("GRANT CREATE ON SCHEMA public TO keeper, clerk");
  await (await pair.create()).wait();
  const count = (from: string, role = "web") =>
    pair.down.value(`SET ROLE ${role}; SELECT count(*)::int FROM ${from}`).catch(sqlStateOf);
  const names = ["doc", "forced", "by_clerk", "by_keeper", "stored", "counted()", "by_stranger"];
  const counts = () => Promise.all(names.map((name) => count(name)));

  const obstacle = await pair.down.session("BEGIN; LOCK tidemark.format IN SHARE MODE");
  const accept = ["missing_role", "access_withheld"];
  const cancelled = await start(pair, accept);
  await until("all that comes before the pause is installed", () =>
    pair.down.value("SELECT count(*) > 0 FROM pg_locks WHERE relation = 'tidemark.format'::regclass AND NOT granted"),
  );
  await cancelJob(pair.store, cancelled);
  await pair.jobEnd(cancelled);
  await obstacle.query("COMMIT");
  expect(await counts()).toEqual(names.map(() => "42501"));
  expect(await count("forced", "keeper")).toBe("42501");
  expect([await count("later"), await count("by_owner")]).toEqual([1, 2]);

  await pair.up.run(`DROP POLICY wide ON doc; REVOKE ALL ON later FROM web; INSERT INTO forced VALUES (3, false)`);
  await pair.expectEqual(["public.doc", "public.forced"]);
  const notCarried = await cutOver(pair, accept);
  expect(await counts()).toEqual([1, 1, 1, 1, 1, 1, "42501"]);
  expect([await count("forced", "keeper"), await count("later"), await count("by_owner")]).toEqual([1, "42501", 2]);
  expect(notCarried.filter(({ code }) => ["access_withheld", "rejected"].includes(code))).toMatchObject([
    { sql: "-- Only once that policy or owner is in place:\nGRANT SELECT ON TABLE public.by_stranger TO web;" },
  ]);
});

test("a table whose restrictive policy cannot be carried gets no grants", async () => {
  const pair = await rig.pair(`CREATE TABLE left_out (id int); CREATE TABLE t (id int PRIMARY KEY);
    ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY anyone ON t USING (true); GRANT SELECT ON t TO web;
    CREATE POLICY listed ON t AS RESTRICTIVE USING (id IN (TABLE left_out))`);
  await (await pair.create({ tables: ["t"] })).wait();
  expect(await cutOver(pair, ["access_withheld"])).toContainEqual(expect.objectContaining({ code: "access_withheld" }));
  expect(await grants(pair.down)).toEqual([]);
});

describe.each([
  ["upstream", OWNER],
  ["upstream", "postgres"],
  ["destination", OWNER],
  ["destination", "postgres"],
] as const)("on the %s's version, as %s", (which, role) => {
  let count = 0;
  async function hosted() {
    const side = new Side(rig[which], `hosted_${role}_${++count}`);
    await side.server.createDatabase(side.database, `OWNER ${role}`);
    const connect = async () => {
      const connection = await Connection.open(side.server.url(side.database, role), { applicationName: "test" });
      onTestFinished(() => connection.close());
      return connection;
    };
    const connection = await connect();
    await connection.execute(HOSTED);
    return { side, connection, connect };
  }

  test("only new objects lose grants, in a subtransaction too, and whatever is granted meanwhile", async () => {
    const { side, connection, connect } = await hosted();
    const user = await connect();
    await user.execute("CREATE TABLE public.old (id int NOT NULL); REVOKE ALL ON public.old FROM web, PUBLIC");
    await user.execute("BEGIN; LOCK public.old");
    const ddl = `ALTER TABLE public.old ADD n int GENERATED ALWAYS AS IDENTITY; ALTER TABLE public.old RENAME TO "it's \\ $$";
      CREATE EXTENSION citext SCHEMA public; CREATE TYPE public.span AS RANGE (subtype = text)`;
    const running = connection.execute(
      `BEGIN; SET LOCAL lock_timeout = 0; SAVEPOINT s; ${underGrantPolicy(connection, ddl)}; RELEASE s; COMMIT`,
    );
    await until("it waits", () => side.value("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted"));
    await user.execute("GRANT SELECT ON public.old TO web; CREATE SEQUENCE public.users_own; COMMIT");
    await running;
    expect(await grants(side)).toEqual([
      `public."it's \\ $$" SELECT "Other; Web"`,
      `public."it's \\ $$" SELECT web`,
      ...["SELECT", "UPDATE", "USAGE"].map((privilege) => `public.users_own ${privilege} web`),
    ]);
  });

  test("an upgrade takes the default grants off Tidemark's schema, and leaves others", async () => {
    const { side, connection } = await hosted();
    await migrateProgressSchema(connection, 4);
    await connection.execute(withoutDefaultGrants(connection, "CREATE VIEW tidemark.more AS SELECT"));
    expect(await grants(side)).toEqual([]);
    await connection.execute(`GRANT ALL ON SCHEMA tidemark TO web, PUBLIC; GRANT SELECT ON tidemark.sources TO clerk;
      GRANT ALL ON ALL TABLES IN SCHEMA tidemark TO web WITH GRANT OPTION; GRANT ALL ON ALL SEQUENCES IN SCHEMA tidemark TO web;
      GRANT ALL ON ALL FUNCTIONS IN SCHEMA tidemark TO web`);
    await side.query("SET ROLE web; GRANT SELECT ON tidemark.parked TO keeper");
    await migrateProgressSchema(connection);
    expect(await grants(side)).toEqual(["tidemark.sources SELECT clerk"]);
  });
});
