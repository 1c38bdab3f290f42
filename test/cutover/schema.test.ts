import { beforeAll, expect, test } from "vitest";
import type { CutoverRequest } from "../../lib/domain/jobs/cutover";
import type { JobView } from "../../lib/domain/views/view";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { getMigration } from "../../lib/operations/jobs/get-migration";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { OWNER, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { schemaOf } from "./library-database";

const rig = useRig({ upstream: { major: 14 } });

beforeAll(async () => {
  for (const server of [rig.upstream, rig.destination]) await server.query("postgres", "CREATE ROLE guest");
});

async function cutOver(pair: Pair, request: Partial<CutoverRequest> = {}) {
  const job = (await pair.jobEnd((await cutOverSource(pair.store, pair.name, request)).id)) as JobView<"cutover">;
  if (!request.rehearse) expect(job.result!.safe_to_switch, JSON.stringify(job, null, 1)).toBe(true);
  return job.result!.not_carried;
}

const blockers = async (pair: Pair) => (await cutOver(pair, { rehearse: true })).filter(({ blocks }) => blocks);

async function verify(pair: Pair) {
  return ((await pair.jobEnd((await verifySource(pair.store, pair.name, {})).id)) as JobView<"verify">).result!;
}

/** Cancels a cutover once it has installed all that comes before its pause. */
async function giveUpCutover(pair: Pair) {
  const obstacle = await pair.down.session("BEGIN; LOCK tidemark.format IN SHARE MODE");
  const { id } = await cutOverSource(pair.store, pair.name, {});
  await until("it has installed", () =>
    pair.down.value("SELECT count(*) > 0 FROM pg_locks WHERE relation = 'tidemark.format'::regclass AND NOT granted"),
  );
  await cancelJob(pair.store, id);
  await pair.jobEnd(id);
  await obstacle.query("COMMIT");
}

/** Both as 18 prints them. */
async function expectSameSchemas({ up, down }: Pair) {
  await down.run("DROP SCHEMA IF EXISTS tidemark_saved CASCADE");
  const printed: string[] = [];
  for (const side of [up, down]) {
    const database = `${side.database}_restored`;
    await rig.destination.createDatabase(database, `OWNER ${OWNER}`);
    await rig.destination.psql(database, await schemaOf(side.server, side.database, rig.destination));
    printed.push(await schemaOf(rig.destination, database, rig.destination));
  }
  expect(printed[1]).toBe(printed[0]);
}

const CLINIC = `
  CREATE EXTENSION citext;
  CREATE DOMAIN shade AS varchar(9) NOT NULL CHECK (VALUE IN ('red', 'tan'));
  CREATE TABLE pet (id serial PRIMARY KEY, kind varchar(9) DEFAULT 'cat' CHECK (kind IN ('cat', 'dog')), name citext NOT NULL,
    age int CHECK (age BETWEEN 0 AND 40 AND age <> 13), coat shade DEFAULT 'red');
  CREATE TABLE visit (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, pet int, day date DEFAULT current_date);
  CREATE INDEX cats ON pet (age) WHERE kind IN ('cat', 'dog');
  CREATE VIEW young WITH (security_barrier) AS SELECT id, name FROM pet WHERE age < 2 WITH CHECK OPTION;
  CREATE VIEW grouped AS SELECT id, name, count(*) FROM pet GROUP BY id;
  CREATE VIEW on_young AS SELECT id FROM young;
  CREATE MATERIALIZED VIEW census AS SELECT kind, count(*) FROM pet GROUP BY 1;
  CREATE FUNCTION oldest() RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT max(age) FROM pet; END;
  CREATE FUNCTION fee(n int) RETURNS int LANGUAGE sql AS 'SELECT 1';
  CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
  CREATE POLICY seen ON pet TO guest USING (id IN (SELECT pet FROM visit));
  GRANT ALL ON visit TO guest; GRANT SELECT, UPDATE (name) ON pet TO guest; GRANT SELECT ON young, on_young TO guest;
  REVOKE TRUNCATE ON visit FROM ${OWNER};
  COMMENT ON VIEW young IS 'Under two';`;

test("a schema that was loaded beforehand is no difference from 14 to 18, and an older one is brought up", async () => {
  const pair = await rig.pair(`${CLINIC} INSERT INTO pet (name, age) VALUES ('Tom', 1)`);
  await pair.down.run(CLINIC);
  await (await pair.create()).wait();
  expect(await verify(pair)).toMatchObject({ equal: true, schema: { equal: true, differences: [] } });

  await pair.up.run(`DROP VIEW young CASCADE; CREATE VIEW young AS SELECT name, id FROM pet WHERE age < 3;
    CREATE VIEW on_young AS SELECT id FROM young; GRANT SELECT ON on_young TO guest;
    CREATE OR REPLACE VIEW grouped AS SELECT id, name, count(*), age FROM pet GROUP BY id;
    DROP FUNCTION fee; CREATE FUNCTION fee(n int) RETURNS text LANGUAGE sql AS 'SELECT ''free''';
    ALTER POLICY seen ON pet USING (age > 1); ALTER TABLE pet ENABLE ROW LEVEL SECURITY;
    REVOKE DELETE ON visit FROM guest; GRANT TRUNCATE ON visit TO ${OWNER};
    CREATE TRIGGER passing BEFORE INSERT ON pet FOR EACH ROW EXECUTE FUNCTION pass();
    ALTER TABLE visit ADD FOREIGN KEY (pet) REFERENCES pet; REFRESH MATERIALIZED VIEW census`);
  await pair.wait();
  await pair.down
    .run(`ALTER TABLE pet ALTER kind SET DEFAULT 'dog', ALTER name DROP NOT NULL, DROP CONSTRAINT pet_age_check,
      DROP CONSTRAINT pet_kind_check, ADD CONSTRAINT pet_kind_check CHECK (kind <> '');
    ALTER TABLE visit ALTER id SET GENERATED BY DEFAULT, ENABLE ROW LEVEL SECURITY, ADD FOREIGN KEY (pet) REFERENCES pet ON DELETE CASCADE;
    ALTER DOMAIN shade DROP CONSTRAINT shade_check;
    DROP INDEX cats; CREATE INDEX cats ON pet (name); REVOKE ALL ON FUNCTION oldest FROM PUBLIC; GRANT ALL ON pet_id_seq TO PUBLIC;
    CREATE TRIGGER passing BEFORE UPDATE ON pet FOR EACH ROW EXECUTE FUNCTION pass(); ALTER TABLE pet DISABLE TRIGGER passing`);
  const { equal, schema } = await verify(pair);
  expect(equal).toBe(false);
  const said = schema!.differences.map(({ message }) => message).join("\n");
  for (const subject of [
    "VIEW young",
    "VIEW grouped",
    "fee(integer)",
    "POLICY pet seen",
    "ALL ON TABLE public.visit",
    "visit_pet_fkey",
    "default of column kind",
    "pet_kind_check",
  ])
    expect(said).toContain(subject);
  expect(said).not.toMatch(/on_young|census|shade|pet_age_check|ROW SECURITY pet/);
  expect((await getMigration(pair.store, pair.name)).schema).toEqual(schema);

  expect(await cutOver(pair)).toEqual([]);
  await expectSameSchemas(pair);
  expect(await pair.down.value("SELECT count::int FROM census")).toBe(1);
});

test("a partitioned table whose default reads it is copied, and has that default after the cutover", async () => {
  const pair = await rig.pair(`CREATE TABLE ticket (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF ticket FOR VALUES FROM (0) TO (5); CREATE TABLE late PARTITION OF ticket DEFAULT;
    CREATE FUNCTION next_ticket() RETURNS int BEGIN ATOMIC SELECT max(n) + 1 FROM ticket; END;
    ALTER TABLE ticket ALTER n SET DEFAULT next_ticket(); ALTER TABLE late ALTER n DROP DEFAULT;
    INSERT INTO ticket VALUES (1, 7)`);
  await (await pair.create()).expectEqual();
  expect(await cutOver(pair)).toEqual([]);
  await expectSameSchemas(pair);
  expect(await pair.down.value("INSERT INTO ticket VALUES (9) RETURNING n")).toBe(8);
});

test("a second try takes back what the upstream has dropped or narrowed, and keeps every row", async () => {
  const pair = await rig.pair(`${CLINIC}
    CREATE SCHEMA old; CREATE TYPE old.mood AS ENUM ('calm'); CREATE SEQUENCE tickets;
    CREATE TABLE old.note (id serial PRIMARY KEY, mood old.mood, n int DEFAULT nextval('tickets'), m int GENERATED ALWAYS AS IDENTITY);
    CREATE TABLE log (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE log_rest PARTITION OF log DEFAULT;
    CREATE FUNCTION half(numeric) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 1'; CREATE INDEX ON pet (half(age));
    INSERT INTO old.note (mood) VALUES ('calm'); INSERT INTO log VALUES (1)`);
  await (await pair.create()).wait();
  await giveUpCutover(pair);
  expect((await verify(pair)).schema).toEqual({ equal: true, differences: [], error: null });

  await pair.up.run(`DROP POLICY seen ON pet; REVOKE SELECT ON pet FROM guest; DROP VIEW on_young; DROP FUNCTION oldest;
    CREATE OR REPLACE VIEW young AS SELECT id, name FROM pet WHERE age < 1;
    DROP SCHEMA old CASCADE; DROP SEQUENCE tickets; DROP TABLE log; CREATE VIEW log AS SELECT 7 AS id;
    DROP FUNCTION half CASCADE; CREATE FUNCTION half(float8) RETURNS int LANGUAGE sql AS 'SELECT 2'`);
  await pair.tableBecomes("old.note", { status: "dropped" });
  await pair.tableBecomes("log_rest", { status: "dropped" });
  expect(new Set((await cutOver(pair)).map(({ code }) => code))).toEqual(new Set(["dropped_upstream"]));
  const saved = await pair.down.value("SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^note_dropped_\\d+$'");
  expect(await pair.down.query(`SELECT mood::text FROM ${saved}`)).toEqual([{ mood: "calm" }]);
  await expectSameSchemas(pair);
});

test("each thing that blocks goes once its SQL has run, and the destination's harmless ones stay", async () => {
  const pair =
    await rig.pair(`CREATE TABLE bill (id int PRIMARY KEY, total int); CREATE TABLE trail (id serial PRIMARY KEY, tag text);
    CREATE TABLE line (id int PRIMARY KEY, bill int REFERENCES bill); ALTER TABLE bill ENABLE ROW LEVEL SECURITY;
    CREATE TYPE tone AS ENUM ('low'); CREATE VIEW bills AS TABLE bill; CREATE VIEW lines AS TABLE line;
    CREATE MATERIALIZED VIEW sums AS SELECT count(*) FROM line; GRANT SELECT ON bills TO guest;
    CREATE FUNCTION trace() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.trail (tag) VALUES (tg_tag); END'`);
  await pair.up.query(`CREATE ROLE auditor; CREATE ROLE cashier; GRANT SELECT ON bill TO cashier, auditor;
    ALTER VIEW bills OWNER TO cashier; ALTER VIEW lines OWNER TO auditor;
    CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere; ALTER SERVER far OWNER TO ${OWNER};
    CREATE USER MAPPING FOR ${OWNER} SERVER far OPTIONS (password 'it''s secret');
    CREATE EVENT TRIGGER trace ON ddl_command_end EXECUTE FUNCTION trace()`);
  await pair.down.query(
    "CREATE ROLE cashier; CREATE FOREIGN DATA WRAPPER nowhere; GRANT ALL ON FOREIGN DATA WRAPPER nowhere TO app",
  );
  await (await pair.create()).wait();
  await pair.down
    .run(`CREATE TYPE tone AS ENUM ('high'); CREATE TABLE mine (id int PRIMARY KEY, bill int REFERENCES bill, tone tone);
    CREATE INDEX by_total ON bill (total); CREATE UNIQUE INDEX one_each ON line (bill); ALTER TABLE line ADD CHECK (id > 0);
    CREATE POLICY anyone ON bill USING (true); CREATE VIEW peek AS TABLE bill; GRANT SELECT ON peek TO guest;
    CREATE FUNCTION spy() RETURNS bigint LANGUAGE sql SECURITY DEFINER AS 'SELECT count(*) FROM public.bill';
    CREATE TABLE heir () INHERITS (line); ALTER TABLE trail ALTER tag TYPE varchar;
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO guest`);

  const first = await blockers(pair);
  const codes = first.map(({ code }) => code);
  expect(new Set(codes)).toEqual(
    new Set([
      "access_withheld",
      "differs",
      "missing_role",
      "only_in_destination",
      "owners",
      "rejected",
      "user_mapping",
    ]),
  );
  expect(codes.filter((code) => code === "only_in_destination")).toHaveLength(7);
  expect(JSON.stringify(first)).not.toContain("secret");
  for (const { code, sql } of first) if (code !== "access_withheld") await pair.down.query(sql!);
  const second = await blockers(pair);
  expect(second).toMatchObject([{ code: "event_trigger" }]);
  await pair.down.query(second[0]!.sql!);

  const left = await cutOver(pair);
  expect(left.filter(({ blocks }) => blocks)).toEqual([]);
  for (const name of ["mine", "by_total", "peek", "DEFAULT PRIVILEGES"]) expect(JSON.stringify(left)).toContain(name);
  for (const query of [
    "TABLE trail",
    "SELECT viewname, viewowner FROM pg_views WHERE viewname IN ('bills', 'lines') ORDER BY 1",
  ])
    expect(await pair.down.query(query)).toEqual(await pair.up.query(query));
});

test("materialized views are filled in order, in the upstream's surroundings, and after its last refresh", async () => {
  const pair = await rig.pair(`CREATE SCHEMA shop; CREATE TABLE shop.sale (id int PRIMARY KEY, at timestamptz);
    CREATE TABLE shop.past (at timestamptz PRIMARY KEY) PARTITION BY RANGE (at);
    CREATE TABLE shop.past_0 PARTITION OF shop.past FOR VALUES FROM ('2020-01-01Z') TO ('2021-01-01Z');
    INSERT INTO shop.sale VALUES (1, '2021-03-01 23:00Z');
    CREATE MATERIALIZED VIEW shop.z_days AS SELECT id, at::date::text AS day FROM shop.sale, pg_sleep(0.3); CREATE UNIQUE INDEX ON shop.z_days (id);
    SET search_path = shop; CREATE FUNCTION last_day() RETURNS text LANGUAGE sql STABLE AS 'SELECT max(day) FROM z_days';
    CREATE MATERIALIZED VIEW a_last AS SELECT last_day() AS day FROM pg_advisory_xact_lock(7)`);
  await (await pair.create()).wait();
  await pair.up.run(
    `ALTER DATABASE ${pair.name} SET timezone = 'Pacific/Auckland'; ALTER DATABASE ${pair.name} SET search_path = shop`,
  );
  // The second view waits for this lock. The first is too slow to be filled again without a reason.
  const gate = await pair.down.session("SELECT pg_advisory_lock(7)");
  const { id } = await cutOverSource(pair.store, pair.name, { stop_writers: true, accept: ["database_settings"] });
  await until("the first view is filled", () =>
    pair.down.value("SELECT relispopulated FROM pg_class WHERE relname = 'z_days'"),
  );
  await pair.up.run(`INSERT INTO sale VALUES (2, '2021-03-05 23:00Z');
    REFRESH MATERIALIZED VIEW CONCURRENTLY z_days; REFRESH MATERIALIZED VIEW a_last`);
  await gate.end();
  const job = (await pair.jobEnd(id)) as JobView<"cutover">;
  expect(job.result!.safe_to_switch, JSON.stringify(job)).toBe(true);
  expect(await pair.down.value("SELECT day FROM shop.a_last")).toBe("2021-03-06");
  expect(await pair.down.value("SELECT proconfig FROM pg_proc WHERE proname = 'last_day'")).toBeNull();
});

test("into 14, neither the public schema nor an extension that a plain owner cannot change stands in the way", async () => {
  const pair = await rig.pair(
    `CREATE EXTENSION pg_trgm; CREATE TABLE word (id int PRIMARY KEY); GRANT ALL ON word TO guest;
    REVOKE DELETE ON word FROM guest`,
    { upstream: rig.destination, destination: rig.upstream },
  );
  await pair.up.query("GRANT EXECUTE ON FUNCTION similarity TO guest");
  await (await pair.create()).wait();
  await cutOver(pair);
  expect(await pair.down.value("SELECT has_table_privilege('guest', 'word', 'UPDATE')")).toBe(true);
});

test("a type that changed after its last table was dropped leaves with that table's copy, and the upstream's arrives", async () => {
  const pair = await rig.pair(`CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE stays (id int PRIMARY KEY);
    CREATE TABLE goes (id int PRIMARY KEY, m mood DEFAULT 'ok', ms mood[]); INSERT INTO goes VALUES (1)`);
  await (await pair.create()).wait();
  await pair.up.run("DROP TABLE goes; ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'; COMMENT ON TYPE mood IS 'Kept'");
  await pair.tableBecomes("goes", { status: "dropped" });
  await cutOver(pair);
  expect(await pair.down.value("SELECT enum_range(NULL::mood)::text")).toBe("{fine}");
  const saved = await pair.down.value(
    "SELECT oid::regclass FROM pg_class WHERE relname ~ '^goes_dropped' AND relkind = 'r'",
  );
  expect(await pair.down.value(`SELECT m::text FROM ${saved}`)).toBe("ok");
});

test("hundreds of foreign keys arrive, though the two connections that add them lock the same tables", async () => {
  const numbers = [...Array(18).keys()];
  const pair = await rig.pair(
    numbers.map((n) => `CREATE TABLE t${n} (id int PRIMARY KEY, ${numbers.map((m) => `c${m} int`).join()});`).join("") +
      numbers
        .flatMap((n) => numbers.map((m) => `ALTER TABLE t${n} ADD FOREIGN KEY (c${m}) REFERENCES t${m};`))
        .join(""),
  );
  await (await pair.create()).wait();
  expect(await cutOver(pair)).toEqual([]);
  expect(
    await pair.down.value(
      "SELECT count(*)::int FROM pg_constraint WHERE contype = 'f' AND convalidated AND conname ~ '^t[0-9]'",
    ),
  ).toBe(324);
});
