import { describe, expect, test } from "vitest";
import { TableError } from "../../lib/domain/problem";
import { runPipeline } from "../../lib/postgres/pipeline";
import { createTable, finishTable } from "../../lib/schema/ddl/create-table";
import { releasePlaceholders } from "../../lib/schema/ddl/placeholder-parent";
import { createPrerequisites } from "../../lib/schema/ddl/prerequisites";
import { incompatibilities } from "../../lib/schema/diff/compatibility";
import { readDefinition, readDefinitions as readMany } from "../../lib/schema/read/definition";
import { readTargets } from "../../lib/schema/read/target";
import { copyTable, dumpSchema, ownedDatabases, readDefinitions, type OwnedDatabase } from "./catalog-servers";

const database = ownedDatabases();

const RICH = `
  CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION hstore SCHEMA ext; CREATE EXTENSION pg_trgm;
  CREATE EXTENSION btree_gist; CREATE EXTENSION unaccent;
  CREATE SCHEMA "Odd ""one"""; CREATE SCHEMA kinds; CREATE SCHEMA spare;
  CREATE COLLATION kinds.posix (locale = 'POSIX');
  CREATE COLLATION kinds.bytes (locale = 'C');
  CREATE TYPE kinds.mood AS ENUM ('low', '', 'it''s \\ "high"'); CREATE TYPE kinds.nothing AS ENUM ();
  CREATE DOMAIN kinds.positive AS numeric(8, 2) NOT NULL DEFAULT 1 CHECK (VALUE > 0);
  CREATE DOMAIN kinds.code AS text COLLATE kinds.bytes;
  CREATE FUNCTION kinds.is_code(kinds.code) RETURNS boolean IMMUTABLE RETURN length($1) < 9;
  CREATE FUNCTION kinds.is_short(text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN length($1) < 9; END$$;
  ALTER DOMAIN kinds.code ADD CONSTRAINT short CHECK (kinds.is_short(VALUE));
  CREATE TYPE kinds.part AS (m kinds.mood[], t text COLLATE kinds.posix, c kinds.code);
  CREATE FUNCTION kinds.gap(float8, float8) RETURNS float8 IMMUTABLE RETURN $1 - $2;
  CREATE TYPE kinds.span AS RANGE (subtype = float8, subtype_diff = kinds.gap, multirange_type_name = spare.spans);
  CREATE FUNCTION kinds.rank(kinds.mood) RETURNS int IMMUTABLE RETURN 1;
  CREATE CAST (kinds.mood AS int) WITH FUNCTION kinds.rank;
  CREATE OPERATOR kinds.<-> (FUNCTION = kinds.gap, LEFTARG = float8, RIGHTARG = float8, COMMUTATOR = OPERATOR(kinds.<->));
  CREATE TEXT SEARCH DICTIONARY kinds.words (TEMPLATE = simple, stopwords = english);
  CREATE TEXT SEARCH CONFIGURATION kinds.prose (COPY = english);
  ALTER TEXT SEARCH CONFIGURATION kinds.prose ALTER MAPPING FOR word WITH unaccent, kinds.words;
  CREATE SEQUENCE spare.down AS int INCREMENT -3 MINVALUE -90 MAXVALUE 7 START 5 CACHE 4 CYCLE;
  CREATE TABLE z_address (id int PRIMARY KEY, street text CHECK (street <> ''));
  CREATE TABLE "Odd ""one"""."a USING b; $1" (
    gone int, id bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME "Odd ""one"""."own name" START 9 INCREMENT 2),
    "select" serial, down int DEFAULT nextval('spare.down'), name ext.citext UNIQUE, attrs ext.hstore, older ext.hstore,
    m kinds.mood DEFAULT 'low', n kinds.nothing, p kinds.positive, c kinds.code CHECK (kinds.is_code(c)), parts kinds.part[],
    spans spare.spans, home z_address, word text COLLATE kinds.posix, body text, during tsrange, flag boolean DEFAULT (1 > 2 OR true),
    twice bigint GENERATED ALWAYS AS (id * kinds.rank(m)) STORED,
    CONSTRAINT "the key" PRIMARY KEY (id) INCLUDE (down) WITH (fillfactor = 70), UNIQUE (down, m) WITH (fillfactor = 71) DEFERRABLE INITIALLY DEFERRED,
    EXCLUDE USING gist (down WITH =, during WITH &&) WHERE (flag), CHECK (m::int > 0), CHECK (down OPERATOR(kinds.<->) 1 < 99)
  ) WITH (fillfactor = 80, toast.autovacuum_enabled = off);
  SET search_path = "Odd ""one""", ext, public;
  ALTER TABLE "a USING b; $1" DROP gone, ALTER body SET STORAGE EXTERNAL, ALTER body SET STATISTICS 7, ADD CHECK (attrs IS DISTINCT FROM older);
  INSERT INTO "a USING b; $1" (name, attrs, body, home) VALUES ('A', 'a=>1', '', ROW(1, 'x'));
  ALTER TABLE "a USING b; $1" ADD CONSTRAINT later CHECK (body <> '') NOT VALID;
  CREATE INDEX "U USING" ON "a USING b; $1" USING gin (body gin_trgm_ops, to_tsvector('kinds.prose', body));
  CREATE UNIQUE INDEX chosen ON "a USING b; $1" ("select" DESC NULLS LAST);
  ALTER TABLE "a USING b; $1" REPLICA IDENTITY USING INDEX chosen, CLUSTER ON chosen;
  RESET search_path;

  CREATE TABLE own_row (id int, v int);
  CREATE FUNCTION total(own_row) RETURNS int IMMUTABLE RETURN $1.id + $1.v;
  CREATE FUNCTION next_id() RETURNS int RETURN (SELECT max(id) + 1 FROM own_row);
  ALTER TABLE own_row ALTER id SET DEFAULT next_id(); CREATE INDEX by_total ON own_row (total(own_row));
  ALTER INDEX by_total ALTER 1 SET STATISTICS 9;
  CREATE FUNCTION only_generates(int) RETURNS int IMMUTABLE RETURN $1; CREATE TEXT SEARCH CONFIGURATION only_generates (COPY = simple);
  CREATE TABLE derived (n int, m int GENERATED ALWAYS AS (only_generates(n)) STORED,
    words tsvector GENERATED ALWAYS AS (to_tsvector('only_generates', n::text)) STORED);
  CREATE TABLE no_columns (); ALTER TABLE no_columns REPLICA IDENTITY FULL;

  CREATE TABLE place (id serial PRIMARY KEY, name text NOT NULL CHECK (name <> ''), twice int GENERATED ALWAYS AS (id * 2) STORED);
  CREATE TABLE dated (since date DEFAULT '2000-01-01', name text);
  CREATE TABLE city (name text, people int NOT NULL CHECK (people > 0), own int GENERATED ALWAYS AS IDENTITY) INHERITS (place, dated);
  CREATE TABLE capital (UNIQUE (id)) INHERITS (city) WITH (fillfactor = 60); ALTER TABLE capital ALTER since SET DEFAULT now();
  INSERT INTO capital (name, people, own) VALUES ('Rome', 1, 1);

  CREATE TABLE event (id serial, region text, v int CHECK (v > 0), PRIMARY KEY (id, region) WITH (fillfactor = 90)) PARTITION BY LIST (region);
  CREATE INDEX event_v ON event (v);
  CREATE TABLE south PARTITION OF event FOR VALUES IN ('south') PARTITION BY HASH (id);
  CREATE TABLE south_0 PARTITION OF south FOR VALUES WITH (MODULUS 2, REMAINDER 0);
  CREATE TABLE south_1 PARTITION OF south FOR VALUES WITH (MODULUS 2, REMAINDER 1);
  CREATE TABLE spare.west (v int CONSTRAINT event_v_check CHECK (v > 0), region text NOT NULL, id int NOT NULL UNIQUE);
  ALTER TABLE event ATTACH PARTITION spare.west FOR VALUES IN ('west'); ALTER INDEX spare.west_v_idx RENAME TO west_own;
  CREATE TABLE rest PARTITION OF event DEFAULT;
  INSERT INTO event (region, v) VALUES ('south', 1), ('south', 2), ('west', 3), ('east', 4);
  CREATE FUNCTION bucket(int) RETURNS int IMMUTABLE RETURN $1 / 10;
  CREATE TABLE bucketed (a int) PARTITION BY RANGE (bucket(a)); CREATE TABLE bucketed_0 PARTITION OF bucketed FOR VALUES FROM (MINVALUE) TO (1);`;

const ONLY_18 = `
  CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  CREATE TABLE worded (word text COLLATE caseless UNIQUE);
  CREATE TABLE modern (id int CONSTRAINT has_id NOT NULL, w int, area int GENERATED ALWAYS AS (w * w) VIRTUAL, valid daterange,
    UNIQUE NULLS NOT DISTINCT (w), PRIMARY KEY (id, valid WITHOUT OVERLAPS), CHECK (w > 5) NOT ENFORCED, loose int);
  INSERT INTO modern (id, w, valid) VALUES (1, 1, '[2020-01-01,)'); ALTER TABLE modern ADD NOT NULL loose NOT VALID;
  CREATE TABLE booking (id int GENERATED ALWAYS AS IDENTITY, room int, EXCLUDE (room WITH =)) PARTITION BY LIST (room);
  CREATE TABLE booking_1 PARTITION OF booking FOR VALUES IN (1); INSERT INTO booking (room) VALUES (1);`;

async function copyAll(upstream: OwnedDatabase, destination: OwnedDatabase) {
  const definitions = await readDefinitions(upstream);
  for (const definition of definitions) await copyTable(upstream.connection, destination.connection, definition);
  await releasePlaceholders(destination.connection, definitions);
}

async function copyAllAtOnce(upstream: OwnedDatabase, destination: OwnedDatabase) {
  const definitions = await readDefinitions(upstream);
  const pairs = await Promise.all(definitions.map(() => Promise.all([upstream.connect(), destination.connect()])));
  await Promise.all(pairs.map(([from, to], index) => copyTable(from, to, definitions[index]!)));
  await releasePlaceholders(destination.connection, definitions);
}

describe.each([
  [14, 18],
  [18, 18],
  [18, 14],
  [15, 17],
  [17, 16],
])("from %i to %i", (from, to) => {
  test("the destination's schema dumps as the upstream's does", async () => {
    const upstream = await database(from, RICH + (from === 18 && to === 18 ? ONLY_18 : ""));
    const destination = await database(to);
    await copyAll(upstream, destination);
    const newer = from > to ? upstream : destination;
    // Only 18 names NOT NULL constraints.
    const dump = async (db: OwnedDatabase) =>
      (await dumpSchema(db, newer)).map((sql) =>
        from === to ? sql : sql.replace(/CONSTRAINT \S+ NOT NULL/g, "NOT NULL"),
      );
    expect(await dump(destination)).toEqual(await dump(upstream));

    for (const definition of await readDefinitions(upstream)) {
      const [target] = await readTargets(destination.connection, [definition]);
      expect(incompatibilities(definition, target!)).toEqual([]);
    }
  });
});

test("tables read together are defined as each is alone, and one that is gone spoils no other", async () => {
  const upstream = await database(18, RICH);
  const together = await readDefinitions(upstream);
  for (const definition of together)
    expect(await readDefinition(upstream.connection, definition.oid)).toEqual(definition);
  const [gone, kept] = (await readMany(upstream.connection, [{ oid: 1 }, together[0]!])).values();
  expect([gone, kept]).toMatchObject([{ problem: { code: "table_dropped" } }, together[0]]);
});

test("functions that name others without a schema work in checks, indexes and ANALYZE", async () => {
  const upstream = await database(
    14,
    `CREATE SCHEMA app; CREATE EXTENSION hstore SCHEMA app; CREATE EXTENSION unaccent;
     DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET search_path = "$user", app, public', current_database()); END $$;
     SET search_path = app, public; CREATE TYPE size AS ENUM ('s'); CREATE SEQUENCE counter;
     CREATE FUNCTION "Inner"(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT unaccent($1) || 's'::size $$;
     CREATE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN lower("Inner"($1)); END $$;
     CREATE FUNCTION tag(hstore) RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT $1 -> 'tag' $$;
     CREATE FUNCTION fresh() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('counter') $$;
     CREATE FUNCTION unused() RETURNS int RETURN 1;
     CREATE TABLE t (id bigint DEFAULT fresh(), v text CHECK (slug(v) <> ''), h hstore);
     CREATE INDEX ON t (slug(v), tag(h)); INSERT INTO t (v, h) VALUES ('É', 'tag=>1');`,
  );
  const destination = await database(18);
  await copyAll(upstream, destination);
  await destination.connection.execute("INSERT INTO app.t (v, h) VALUES ('Ö', ''); ANALYZE app.t");
  expect(await destination.run("SELECT app.slug(v), to_regproc('app.unused') FROM app.t ORDER BY 1")).toBe("es|\nos|");
});

test("partitions and inheriting tables that finish at once are all linked", async () => {
  const range = Array.from({ length: 8 }, (_, index) => index);
  const upstream = await database(
    18,
    `CREATE TYPE e AS ENUM ('a'); CREATE TABLE root (id int PRIMARY KEY, e e) PARTITION BY LIST (id);
     CREATE TABLE mid PARTITION OF root DEFAULT PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF mid DEFAULT;
     CREATE TABLE parent (id serial CHECK (id > 0)); CREATE TABLE other (v text);
     ${range.map((i) => `CREATE TABLE p${i} PARTITION OF ${i % 2 ? "mid" : "root"} FOR VALUES IN (${i});`).join("")}
     ${range.map((i) => `CREATE TABLE c${i} () INHERITS (${i % 2 ? `c${i - 1}` : "parent, other"});`).join("")}`,
  );
  const destination = await database(18);
  await copyAllAtOnce(upstream, destination);
  const links = "SELECT inhrelid::regclass::text, inhparent::regclass::text FROM pg_inherits ORDER BY 1, 2";
  expect(await destination.run(links)).toBe(await upstream.run(links));
});

test("a new table takes COPY FREEZE, and a partitioned one comes out plain", async () => {
  const upstream = await database(
    18,
    "CREATE TABLE t (id serial PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t0 PARTITION OF t DEFAULT",
  );
  const { connection } = await database(18);
  const definition = await readDefinition(upstream.connection, await upstream.oid("public.t"));
  await createPrerequisites(connection, definition);
  await connection.transaction(async () => {
    await createTable(connection, definition);
    await runPipeline(connection, [{ sql: "COPY public.t FROM STDIN (FREEZE)", copyData: Buffer.from("1\n") }]);
    await finishTable(connection, definition);
  });
  expect(await readTargets(connection, [definition])).toMatchObject([
    { partitioned: false, uniqueKeys: [[{ name: "id" }]] },
  ]);
});

test.each([14, 18])("a column list on %i leaves out other columns and what needs them", async (major) => {
  const upstream = await database(
    major,
    `CREATE TYPE secret AS ENUM ('a');
     CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0), s secret, n serial, g int GENERATED ALWAYS AS (n) STORED, CHECK (n > v), UNIQUE (v, s));
     CREATE INDEX ON t (v) WHERE n > 0; CREATE INDEX ON t (abs(v));`,
  );
  const expected = await database(
    18,
    "CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0), g int); CREATE INDEX ON t (abs(v));",
  );
  const destination = await database(18);
  const definition = await readDefinition(upstream.connection, await upstream.oid("public.t"), ["id", "v", "g"]);
  await copyTable(upstream.connection, destination.connection, definition);
  expect(await dumpSchema(destination, destination)).toEqual(await dumpSchema(expected, destination));
});

test("labels and attributes that the destination lacks are added in their places", async () => {
  const upstream = await database(
    18,
    "CREATE TYPE e AS ENUM ('a', 'b', 'c', 'd', 'e'); CREATE TYPE pair AS (x e, y int); CREATE TABLE t (p pair)",
  );
  const destination = await database(18, "CREATE TYPE e AS ENUM ('c', 'e'); CREATE TYPE pair AS (x e)");
  await copyAll(upstream, destination);
  expect(await dumpSchema(destination, destination)).toEqual(await dumpSchema(upstream, destination));
});

test("what cannot be made is named, with its remedy", async () => {
  const upstream = await database(18, "CREATE TABLE v (a int, b int GENERATED ALWAYS AS (a) VIRTUAL)");
  await upstream.server.query(upstream.name, "CREATE EXTENSION earthdistance CASCADE");
  await upstream.run("CREATE TABLE t (place earth)");
  const destination = await database(14);
  const [located, virtual] = await readDefinitions(upstream);
  const copy = (definition = located!) => copyTable(upstream.connection, destination.connection, definition);

  await expect(copy(virtual)).rejects.toThrow('column "b" is a virtual generated one');
  const error = await copy().catch((caught: unknown) => caught);
  expect(error).toBeInstanceOf(TableError);
  const { message, hint } = (error as TableError).problem;
  expect(message).toContain("could not create extension earthdistance: permission denied");
  await destination.server.query(destination.name, hint.slice(hint.indexOf("CREATE")));
  await copy();

  const elsewhere = await database(18, "CREATE SCHEMA ext; CREATE EXTENSION cube SCHEMA ext");
  await expect(createPrerequisites(elsewhere.connection, located!)).rejects.toMatchObject({
    problem: { hint: expect.stringContaining('ALTER EXTENSION "cube" SET SCHEMA "public"') },
  });
});
