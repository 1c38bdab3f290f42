/** pg_cron and event triggers, which only a superuser can create, moved by plain owners into servers before 17. */
import { expect, onTestFinished, test } from "vitest";
import { ensureProgram } from "../../scripts/debian.mjs";
import { OWNER, startOwnedPostgres, useRig, type Pair } from "../support/rig";
import { cutOver, expectSafe, mend } from "./mending";

// conda-forge has no pg_cron, so these are the servers of Debian 12. The library is looked for from /usr/sbin.
const major = 15;
await ensureProgram(`../lib/postgresql/${major}/lib/pg_cron.so`, `postgresql-${major}-cron`);
const withCron = (database: string) => ({
  binaries: { directory: `/usr/lib/postgresql/${major}/bin`, major },
  settings: { shared_preload_libraries: "pg_cron", "cron.database_name": database },
});
// pg_cron works in one database of a server, so its test comes first.
const rig = useRig({ upstream: withCron("source_1"), destination: withCron("source_1_copy") });

test("pg_cron's jobs arrive and are switched on, and the owner gets no right to write jobs or to pass row security", async () => {
  const pair = await rig.pair("CREATE TABLE notes (id int PRIMARY KEY)");
  await pair.up.query(`CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO ${OWNER};
    SELECT cron.schedule('vacuum', '0 3 30 2 *', 'VACUUM'), cron.schedule('resting', '0 4 30 2 *', 'SELECT');
    UPDATE cron.job SET active = false WHERE jobname = 'resting'; CREATE ROLE reporter LOGIN;
    SELECT cron.schedule_in_database('report', '0 5 30 2 *', 'SELECT', current_database(), 'reporter')`);
  await pair.up.run("SELECT cron.schedule('sweep', '0 6 30 2 *', 'DELETE FROM notes')");
  await (await pair.create()).wait();

  await mend(pair, ["extension_data", "rejected", "rejected"]);
  await mend(pair, ["extension_data", "extension_data", "extension_data", "extension_jobs", "missing_role"]);
  expect(await pair.down.query("SELECT active FROM cron.job")).toEqual(Array(4).fill({ active: false }));
  expectSafe(await cutOver(pair));

  const jobs = `SELECT jobid, jobname, schedule, command, username, active, database = current_database() AS here,
    nodeport = inet_server_port() AS port FROM cron.job ORDER BY 1`;
  expect(await pair.down.query(jobs)).toEqual(await pair.up.query(jobs));
  expect(await pair.down.run("SELECT cron.schedule('later', '0 7 30 2 *', 'SELECT')")).toBe("5\n");
  await expect(pair.down.run("UPDATE cron.job SET command = 'SELECT'")).rejects.toThrow("permission denied");
  for (const side of [pair.up, pair.down])
    expect(await side.value("SELECT count(*)::int FROM pg_roles WHERE rolbypassrls OR rolsuper")).toBe(1);
});

/** No rollback takes a number back, so the sequence counts even the firings of a trial. */
const TRACING = `CREATE SEQUENCE firings; GRANT ALL ON firings TO PUBLIC; CREATE TABLE notes (id serial PRIMARY KEY);
  CREATE UNLOGGED TABLE visits (id int PRIMARY KEY, before int REFERENCES visits); CREATE VIEW recent AS SELECT id FROM notes;
  CREATE FUNCTION trace() RETURNS event_trigger LANGUAGE plpgsql AS
    'BEGIN IF current_setting(''application_name'') ~ ''cutover'' THEN PERFORM nextval(''public.firings''); RAISE ''% fired'', tg_tag; END IF; END'`;

async function traced(pair: Pair, triggers: string): Promise<void> {
  for (const side of [pair.up, pair.down]) await side.run(TRACING);
  await pair.up
    .run(`INSERT INTO visits VALUES (1, 2), (2, NULL); CREATE OR REPLACE VIEW recent AS SELECT id FROM notes WHERE id > 9;
    SELECT lo_create(5); GRANT SELECT ON LARGE OBJECT 5 TO PUBLIC`);
  await (await pair.create({ sequences: "locked" })).wait();
  for (const side of [pair.up, pair.down]) await side.query(triggers);
}

async function expectUnfired(pair: Pair): Promise<void> {
  expectSafe(await cutOver(pair));
  for (const query of [
    "SELECT evtname, evtenabled FROM pg_event_trigger ORDER BY 1",
    "SELECT is_called FROM firings",
    "SELECT count(*) FROM visits",
    "SELECT lomacl FROM pg_largeobject_metadata",
    "SELECT definition FROM pg_views WHERE viewname = 'recent'",
  ])
    expect(await pair.down.query(query)).toEqual(await pair.up.query(query));
}

const ORDINARY = "CREATE EVENT TRIGGER ordinary ON ddl_command_start EXECUTE FUNCTION trace();";

test("in 15, one grant keeps event triggers from firing on any of the cutover's statements", async () => {
  const pair = await rig.pair();
  await traced(pair, ORDINARY);
  const [item] = await mend(pair, ["event_trigger"]);
  expect(item!.sql).toContain("GRANT SET ON PARAMETER session_replication_role");
  await expectUnfired(pair);
});

test("in 14, and for those that fire always, it takes a superuser", async () => {
  const destination = await startOwnedPostgres({ major: 14 });
  onTestFinished(() => destination.destroy());
  const pair = await rig.pair(undefined, { destination });
  await traced(
    pair,
    `${ORDINARY} CREATE EVENT TRIGGER always ON ddl_command_end EXECUTE FUNCTION trace(); ALTER EVENT TRIGGER always ENABLE ALWAYS`,
  );
  await mend(pair, ["event_trigger", "event_trigger"]);
  await expectUnfired(pair);
});
