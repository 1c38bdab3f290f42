import { chmod, mkdir, writeFile } from "node:fs/promises";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { OWNER, useRig, type Pair, type Side } from "../support/rig";
import { runProgram } from "../support/run-program";
import { until } from "../support/until";
import { gateInStore } from "./job-gate";
import { blockers, codesOf, cutOver, expectSafe, mend } from "./mending";

const rig = useRig({ upstream: { major: 14 } });

beforeAll(async () => {
  for (const server of [rig.upstream, rig.destination])
    await server.query("postgres", "CREATE ROLE clerk; CREATE ROLE guest; CREATE ROLE archivist");
});

async function expectSame({ up, down }: Pair, sql: string) {
  const rows = await up.query(sql);
  expect(rows).not.toEqual([]);
  expect(await down.query(sql)).toEqual(rows);
}

/** The rows that an item's SQL has taken out of the way. */
async function savedRows({ down }: Pair, stem: string, columns: string) {
  const saved = `SELECT oid::regclass FROM pg_class WHERE relnamespace = 'tidemark_saved'::regnamespace AND relname ^@ '${stem}'`;
  return down.query(`SELECT ${columns} FROM ${await down.value(saved)}`);
}

/** Writes past the pause, once a cutover has copied all but the unlogged tables. */
async function writeInPause(pair: Pair, write: string): Promise<void> {
  const gate = await gateInStore(rig, "cutovers", `state::text ~ '"unstreamedVersions":[{]'`);
  const { id } = await cutOverSource(pair.store, pair.name, { stop_writers: true });
  await gate.reached();
  await pair.up.query(`BEGIN READ WRITE; ${write}; COMMIT`);
  await gate.open();
  expect(await pair.jobEnd(id)).toMatchObject({ status: "failed", error: { code: "writers_active" } });
}

const SETTINGS = `SELECT setrole::regrole::text AS role, setting FROM pg_db_role_setting, unnest(setconfig) setting
  WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND (setrole, setting) <> (0, 'default_transaction_read_only=on') ORDER BY 1, setting COLLATE "C"`;
const GRANTS = `SELECT grantee::regrole::text, privilege_type, is_grantable FROM pg_database, aclexplode(datacl)
  WHERE datname = current_database() ORDER BY 1, 2`;

test("the database's settings and grants become the upstream's, and those that the role may not set block", async () => {
  const pair = await rig.pair("CREATE TABLE notes (id int PRIMARY KEY)");
  const [up, down] = [pair.up.database, pair.down.database];
  await pair.up.query(`ALTER DATABASE ${up} SET search_path = "$user", "It's, odd", public;
    ALTER DATABASE ${up} SET DateStyle = 'SQL, DMY'; ALTER DATABASE ${up} SET log_min_duration_statement = 900;
    ALTER ROLE ${OWNER} IN DATABASE ${up} SET search_path = ''; ALTER ROLE clerk IN DATABASE ${up} SET work_mem = '7MB';
    CREATE ROLE newcomer; REVOKE ALL ON DATABASE ${up} FROM PUBLIC;
    GRANT CONNECT ON DATABASE ${up} TO clerk, newcomer; GRANT TEMP ON DATABASE ${up} TO archivist WITH GRANT OPTION`);
  await pair.down.query(`ALTER DATABASE ${down} SET array_nulls = off; GRANT CREATE ON DATABASE ${down} TO guest;
    GRANT CONNECT ON DATABASE ${down} TO clerk WITH GRANT OPTION`);
  await (await pair.create()).wait();

  const before = [await pair.down.query(SETTINGS), await pair.down.query(GRANTS)];
  expect(await cutOver(pair)).toMatchObject({ error: { code: "not_carried" }, result: { pause_started_at: null } });
  expect([await pair.down.query(SETTINGS), await pair.down.query(GRANTS)]).toEqual(before);
  await mend(pair, ["database_settings", "missing_role"]);

  const job = await cutOver(pair);
  expectSafe(job);
  await expectSame(pair, SETTINGS);
  await expectSame(pair, GRANTS);
  expect(job.result!.not_carried).toMatchObject([
    { code: "database_overruled", sql: expect.stringContaining("array_nulls") },
  ]);
  await pair.down.run("INSERT INTO public.notes VALUES (1)");
});

test("a role that does not own the destination is not locked out, and gets its server-wide settings", async () => {
  const pair = await rig.pair("CREATE TABLE notes (id int PRIMARY KEY)");
  const down = pair.down.database;
  await pair.up.run(`REVOKE CONNECT ON DATABASE ${pair.up.database} FROM PUBLIC`);
  await pair.down.query(`ALTER DATABASE ${down} OWNER TO postgres; GRANT CREATE ON DATABASE ${down} TO ${OWNER};
    ALTER SCHEMA public OWNER TO ${OWNER}`);
  await (await pair.create()).wait();
  await pair.up.run("ALTER ROLE CURRENT_USER SET work_mem = '6MB'");
  onTestFinished(async () => {
    await rig.upstream.query("postgres", `ALTER ROLE ${OWNER} RESET ALL`);
  });
  await mend(pair, ["database_grants"]);
  await pair.down.run("SELECT");
  expectSafe(await cutOver(pair));
  expect(await pair.down.value(`SELECT has_database_privilege('guest', '${down}', 'CONNECT')`)).toBe(false);
  expect(await pair.down.run("SHOW work_mem")).toContain("6MB");
});

test("unlogged rows arrive once, past triggers and keys, and a late write to them is seen", async () => {
  const schema = `CREATE TABLE users (id int PRIMARY KEY);
    CREATE UNLOGGED TABLE visits (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, page text, size int GENERATED ALWAYS AS (length(page)) STORED);
    CREATE UNLOGGED TABLE "Clicks" (visit int REFERENCES visits, count int);
    CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.count := NEW.count + 1; RETURN NEW; END';
    CREATE TRIGGER bump BEFORE INSERT ON "Clicks" FOR EACH ROW EXECUTE FUNCTION bump();`;
  const pair = await rig.pair(`${schema}
    CREATE FUNCTION inner_fold(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT lower($1)';
    CREATE FUNCTION fold(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT inner_fold($1)';
    CREATE UNLOGGED TABLE cache (id serial, body text CHECK (fold(body) <> '')); CREATE UNLOGGED TABLE secrets (body text);
    INSERT INTO visits (page) VALUES (E'a\\tb'), (NULL); INSERT INTO "Clicks" VALUES (1, 1); INSERT INTO cache (body) VALUES ('x'), ('x');
    INSERT INTO secrets VALUES ('s')`);
  await pair.up.query("ALTER TABLE secrets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
  await pair.down.run(`${schema} INSERT INTO visits (page) VALUES ('of its own')`);
  await (await pair.create()).wait();
  const rehearsal = await cutOver(pair, { rehearse: true });
  expect(blockers(rehearsal)).toMatchObject([
    { code: "unlogged_rows", message: expect.stringContaining("secrets"), sql: expect.stringContaining("BYPASSRLS") },
    { code: "unlogged_rows", message: expect.stringContaining("rows of its own") },
  ]);
  await pair.up.query(blockers(rehearsal)[0]!.sql!);
  onTestFinished(async () => {
    await rig.upstream.query("postgres", `ALTER ROLE ${OWNER} NOBYPASSRLS`);
  });
  await pair.down.query(blockers(rehearsal)[1]!.sql!);
  expect(await savedRows(pair, "public_visits", "page")).toEqual([{ page: "of its own" }]);

  await writeInPause(pair, "UPDATE cache SET body = 'late' WHERE id = 1");
  expect(await pair.down.value("SELECT count(*)::int FROM cache")).toBe(2);
  expectSafe(await cutOver(pair));
  for (const table of ["visits", '"Clicks"', "cache", "secrets"])
    await expectSame(pair, `SELECT * FROM ${table} ORDER BY 1`);
  await expectSame(pair, "SELECT conname, condeferrable FROM pg_constraint WHERE conname ~ 'visit_fkey'");
  expect(
    await pair.down.run(`INSERT INTO visits DEFAULT VALUES RETURNING id; INSERT INTO cache DEFAULT VALUES RETURNING id;
      INSERT INTO "Clicks" VALUES (3, 1) RETURNING count`),
  ).toMatch(/^3\s+3\s+2\s*$/);

  expect(await pair.eventCodes()).not.toContain("upstream_written");
  await pair.up.query("BEGIN READ WRITE; INSERT INTO secrets VALUES ('after'); COMMIT");
  await until("the alarm", async () => (await pair.eventCodes()).includes("upstream_written"));
});

const OBJECTS = `SELECT oid, md5(lo_get(oid)), lomowner::regrole::text, obj_description(oid, 'pg_largeobject'),
  ARRAY(SELECT (grantee::regrole, privilege_type, is_grantable)::text FROM aclexplode(lomacl) WHERE grantee <> lomowner ORDER BY 1)
  FROM pg_largeobject_metadata WHERE oid <> 77 ORDER BY 1`;

test("large objects arrive with owners and grants, and a second try follows what has changed", async () => {
  const schema = "CREATE TABLE files (id int PRIMARY KEY);";
  const pair = await rig.pair(`${schema}
    SELECT count(lo_from_bytea(n, int4send(n))) FROM generate_series(100001, 100600) n;
    SELECT lo_create(1), lo_from_bytea(2, convert_to(repeat('0123456789', 900000), 'UTF8')), lo_from_bytea(3, 'theirs');
    GRANT SELECT ON LARGE OBJECT 1, 2 TO clerk, PUBLIC; GRANT UPDATE ON LARGE OBJECT 2 TO guest WITH GRANT OPTION;
    COMMENT ON LARGE OBJECT 2 IS 'it''s large'`);
  await pair.up.query("SELECT lo_from_bytea(4, 'hidden'); ALTER LARGE OBJECT 4 OWNER TO archivist");
  await pair.down.run(`${schema} SELECT lo_from_bytea(3, 'ours'), lo_from_bytea(77, 'only here')`);
  await (await pair.create()).wait();
  await pair.down.query("REVOKE ALL ON FUNCTION lo_put, lo_open FROM PUBLIC");
  await mend(pair, ["large_objects", "large_objects", "owners"]);
  await mend(pair, ["large_objects"]);
  expect(await savedRows(pair, "large_objects", "oid, encode(bytes, 'escape')")).toEqual([{ oid: 3, encode: "ours" }]);
  const ready = await cutOver(pair, { rehearse: true });
  expect(ready.result!.steps[0]!.detail).toMatch(/hashes 604 large objects \(8\.\d+ MiB\), which takes about \d/);
  expect(await pair.down.value("SELECT count(*)::int FROM pg_largeobject_metadata")).toBe(1);

  await writeInPause(pair, "SELECT lo_put(2, 8999990, 'late')");
  await pair.up.run(`SELECT lo_unlink(100550), lo_from_bytea(5, 'new'), lo_truncate(lo_open(3, 131072), 2);
    REVOKE SELECT ON LARGE OBJECT 1 FROM PUBLIC`);
  expectSafe(await cutOver(pair));
  await expectSame(pair, OBJECTS);
  expect(await pair.down.value("SELECT encode(lo_get(77), 'escape')")).toBe("only here");
});

/** Tables like PostGIS's and pg_cron's, which a contrib extension adopts. */
function addExtension(side: Side): Promise<unknown> {
  return side.query(`CREATE EXTENSION tcn; CREATE SCHEMA cron; GRANT USAGE ON SCHEMA cron TO PUBLIC;
    CREATE TABLE cron.units (id int PRIMARY KEY, name text); INSERT INTO cron.units VALUES (1, '${side.database}');
    CREATE TABLE cron.job (jobid bigserial PRIMARY KEY, command text, database text DEFAULT current_database(), active bool DEFAULT true);
    GRANT SELECT ON cron.units, cron.job, cron.job_jobid_seq TO PUBLIC; GRANT ALL ON cron.job, cron.job_jobid_seq TO ${OWNER};
    ALTER EXTENSION tcn ADD SCHEMA cron; ALTER EXTENSION tcn ADD TABLE cron.units; ALTER EXTENSION tcn ADD TABLE cron.job;
    ALTER EXTENSION tcn ADD SEQUENCE cron.job_jobid_seq;
    UPDATE pg_extension SET extconfig = ARRAY['cron.units', 'cron.job', 'cron.job_jobid_seq']::regclass[]::oid[],
      extcondition = ARRAY['WHERE id > 100', '', ''] WHERE extname = 'tcn'`);
}

test("an extension's rows and sequences arrive, and its jobs are switched on only after the seal", async () => {
  const schema = "CREATE TABLE notes (id int PRIMARY KEY)";
  const pair = await rig.pair(schema);
  await pair.down.run(schema);
  await Promise.all([addExtension(pair.up), addExtension(pair.down)]);
  await pair.up.query(`INSERT INTO cron.units VALUES (101, 'it''s \\ mine'), (102, NULL);
    INSERT INTO cron.job (command, active) VALUES ('sweep', true), ('rest', false), ('gone', true)`);
  await pair.down.query("INSERT INTO cron.units VALUES (103, 'only here')");
  await (await pair.create()).wait();
  await mend(pair, ["extension_data"]);
  expect(await pair.down.query("SELECT FROM cron.job")).toEqual([]);
  expect(await savedRows(pair, "cron_units", "name")).toEqual([{ name: "only here" }]);

  await writeInPause(pair, "DELETE FROM cron.job WHERE command = 'gone'");
  expect(await pair.down.query("SELECT active FROM cron.job")).toEqual(Array(3).fill({ active: false }));
  expectSafe(await cutOver(pair));
  await expectSame(
    pair,
    "SELECT jobid, command, active, database = current_database() AS here FROM cron.job ORDER BY 1",
  );
  await expectSame(pair, "SELECT * FROM cron.units WHERE id > 100 ORDER BY 1");
  expect(await pair.down.value("SELECT name FROM cron.units WHERE id = 1")).toBe(pair.down.database);
  expect(await pair.down.value("SELECT nextval('cron.job_jobid_seq')::int")).toBe(4);
});

test("a rehearsal finds what an extension that is yet to be created, and unlogged tables, will refuse", async () => {
  // The destination's tcn is one that any owner may create, and that brings the tables which the upstream's has adopted.
  const directory = await makeScratchDirectory("tidemark-extension-");
  onTestFinished(async () => {
    await rig.destination.psql("postgres", "ALTER SYSTEM RESET extension_control_path; SELECT pg_reload_conf()");
    await removeDirectory(directory);
  });
  const tables = `CREATE TABLE public.units (id serial PRIMARY KEY); CREATE TABLE public.many (id int);
    GRANT SELECT ON public.units, public.many, public.units_id_seq TO PUBLIC;`;
  await mkdir(`${directory}/extension`);
  await writeFile(`${directory}/extension/tcn.control`, "default_version = '1.0'\ntrusted = true\n");
  await writeFile(
    `${directory}/extension/tcn--1.0.sql`,
    tables +
      ["units", "units_id_seq", "many"].map((name) => `SELECT pg_extension_config_dump('${name}', '');`).join(""),
  );
  for (const file of ["", "/tcn.control", "/tcn--1.0.sql"]) await chmod(`${directory}/extension${file}`, 0o755);
  await rig.destination.psql(
    "postgres",
    `ALTER SYSTEM SET extension_control_path = '${directory}:$system'; SELECT pg_reload_conf()`,
  );

  const pair = await rig.pair(`CREATE UNLOGGED TABLE notes (id int); INSERT INTO notes VALUES (1);
    CREATE FUNCTION most() RETURNS int LANGUAGE sql AS 'SELECT 99999'; CREATE DOMAIN mark AS int CHECK (VALUE <= most());
    CREATE UNLOGGED TABLE scores (n int CONSTRAINT modest CHECK (n <= most())); INSERT INTO scores SELECT generate_series(1, 50000);
    CREATE UNLOGGED TABLE marks (n mark); INSERT INTO marks VALUES (6); CREATE UNLOGGED TABLE owned (); INSERT INTO owned SELECT;
    CREATE OR REPLACE FUNCTION most() RETURNS int LANGUAGE sql AS 'SELECT 5'`);
  await pair.up.query(`CREATE EXTENSION tcn; ${tables}
    ALTER EXTENSION tcn ADD TABLE units; ALTER EXTENSION tcn ADD TABLE many; ALTER EXTENSION tcn ADD SEQUENCE units_id_seq;
    UPDATE pg_extension SET extconfig = '{units, units_id_seq, many}'::regclass[]::oid[], extcondition = '{"", "", ""}' WHERE extname = 'tcn';
    INSERT INTO units DEFAULT VALUES; INSERT INTO many SELECT generate_series(0, 100000)`);
  await pair.down.run("CREATE UNLOGGED TABLE notes (id int, extra int NOT NULL)");
  await pair.down.query(
    `CREATE UNLOGGED TABLE owned (); GRANT SELECT ON owned TO ${OWNER}; CREATE ROLE loader; ALTER TABLE owned OWNER TO loader`,
  );
  await (await pair.create()).wait();

  const stopped = await cutOver(pair);
  expect(stopped, JSON.stringify(stopped, null, 1)).toMatchObject({
    error: { code: "not_carried" },
    result: { pause_started_at: null },
  });
  expect(await pair.down.query("SELECT to_regclass('units') AS units, to_regclass('scores') AS scores")).toEqual([
    { units: null, scores: null },
  ]);
  const items = await mend(pair, [...Array(3).fill("extension_data"), "owners", ...Array(4).fill("unlogged_rows")]);
  expect(blockers(stopped)).toEqual(items);
  const command = items.find(({ message }) => message.includes("too large"))!.remedy!.command!;
  const urls = `UPSTREAM_URL=${pair.up.url} DESTINATION_URL=${rig.destination.url(pair.down.database)}`;
  await runProgram("sh", ["-c", `PATH=${rig.destination.binaries.directory} ${urls}; ${command}`]);

  const job = await cutOver(pair);
  expectSafe(job);
  expect(job.result!.not_carried).toContainEqual(expect.objectContaining({ code: "not_validated" }));
  for (const table of ["units", "many", "scores", "notes", "marks", "owned"])
    await expectSame(pair, `SELECT count(*) FROM ${table}`);
  await expectSame(pair, "SELECT last_value, is_called FROM units_id_seq");
  await expect(pair.down.run("INSERT INTO scores VALUES (6)")).rejects.toThrow("modest");
});

test("the trial of unlogged tables gives way to the upstream, and finds a key that their rows break", async () => {
  const schema = `CREATE TABLE users (id int PRIMARY KEY); CREATE UNLOGGED TABLE logins (member int); CREATE UNLOGGED TABLE staging (body text
    CHECK (current_database() !~ 'copy' OR pg_sleep(0.01) IS NOT NULL));`;
  const key = "ALTER TABLE logins ADD FOREIGN KEY (member) REFERENCES users NOT VALID";
  const pair = await rig.pair(`${schema} INSERT INTO logins VALUES (1); ${key};
    INSERT INTO staging SELECT repeat('x', 10000) FROM generate_series(1, 5000)`);
  await pair.down.run(schema);
  await (await pair.create()).wait();
  await pair.down.run(key);

  const rehearsal = cutOver(pair, { rehearse: true });
  await until("the trial reads", () =>
    pair.up.value("SELECT count(*) > 0 FROM pg_stat_progress_copy WHERE relid = 'staging'::regclass"),
  );
  await pair.up.run("SET lock_timeout = '10s'; TRUNCATE staging");
  expect((await rehearsal).result!.steps[0]!.detail).toContain("gave way");

  await mend(pair, ["unlogged_rows"]);
  expectSafe(await cutOver(pair));
  await expectSame(pair, "SELECT member, convalidated FROM logins, pg_constraint WHERE conname = 'logins_member_fkey'");
});

test("with the upstream lost, its stored settings are carried and the contents that only it had block", async () => {
  const pair = await rig.pair(
    "CREATE TABLE notes (id int PRIMARY KEY); CREATE UNLOGGED TABLE cache (); SELECT lo_create(0)",
  );
  await Promise.all([addExtension(pair.up), addExtension(pair.down)]);
  await pair.up.run(
    `ALTER DATABASE ${pair.name} SET work_mem = '9MB'; INSERT INTO cron.job (command) VALUES ('sweep')`,
  );
  await (await pair.create()).wait();
  await cutOver(pair, { rehearse: true });
  await rig.upstream.query("postgres", `ALTER DATABASE ${pair.name} ALLOW_CONNECTIONS false`);
  await rig.upstream.query("postgres", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", [
    pair.name,
  ]);

  const lost = { upstream_lost: true, stop_writers: false };
  const accept = ["extension_data", "large_objects", "unlogged_rows"];
  const items = blockers(await cutOver(pair, lost));
  expect(codesOf(items)).toEqual(accept);
  for (const { remedy } of items)
    expect(remedy).toMatchObject({ command: `tidemark cutover --stop-writers ${pair.name}` });
  expect(await cutOver(pair, { ...lost, accept })).toMatchObject({ status: "succeeded" });
  expect(await pair.down.value("SHOW work_mem")).toBe("9MB");
});

test("an older extension and another partition key block until they are mended, and the connection limit is carried", async () => {
  const table = (key: string) =>
    `CREATE TABLE visits (id int, site int) PARTITION BY LIST (${key}); CREATE TABLE first PARTITION OF visits FOR VALUES IN (1);`;
  const pair = await rig.pair(`CREATE EXTENSION hstore; ${table("site")} INSERT INTO visits VALUES (1, 1)`);
  await pair.up.run(`ALTER DATABASE ${pair.up.database} CONNECTION LIMIT 90`);
  await pair.down.run(`CREATE EXTENSION hstore VERSION '1.5'; ${table("id")}`);
  await (await pair.create()).wait();

  await mend(pair, ["differs", "extension_version"]);
  expect(await savedRows(pair, "public_visits", "id")).toEqual([{ id: 1 }]);
  await pair.refresh(["first"]);
  expectSafe(await cutOver(pair));
  expect(await pair.down.run("INSERT INTO visits VALUES (2, 1); SELECT id FROM visits ORDER BY 1")).toBe("1\n2\n");
  await expectSame(pair, "SELECT datconnlimit FROM pg_database WHERE datname = current_database()");
});
