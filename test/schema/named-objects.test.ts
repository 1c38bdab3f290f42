import { expect, test } from "vitest";
import { preflight } from "../../lib/operations/preflight/preflight";
import { useRig } from "../support/rig";

const rig = useRig({ upstream: { major: 14 } });

test("values of regclass and its kin bring the objects that they name, in the copy and in the stream", async () => {
  const pair = await rig.pair(`CREATE SCHEMA front; CREATE SCHEMA spare;
    SELECT format('ALTER DATABASE %I SET search_path = front, public', current_database()) \\gexec
    CREATE TABLE public.sale (id int PRIMARY KEY); CREATE VIEW front.sale AS SELECT id FROM public.sale WHERE id > 0;
    CREATE MATERIALIZED VIEW front.total AS SELECT count(*) FROM front.sale;
    CREATE TYPE size AS ENUM ('s'); CREATE FUNCTION weigh(size) RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE TYPE pointer AS (run regproc, home regnamespace);
    CREATE TABLE registry (id int PRIMARY KEY, relations regclass[], pointer pointer, language regconfig);
    INSERT INTO registry VALUES (1, '{public.sale, front.sale, front.total}', '(weigh,spare)', 'english')`);
  await (await pair.create()).wait();
  const kinds =
    "SELECT string_agg(relkind::text, '' ORDER BY n) FROM registry, unnest(relations) WITH ORDINALITY r (id, n) JOIN pg_class ON oid = r.id";
  expect(await pair.down.value(kinds)).toBe("rvm");

  await pair.up.run(`CREATE TEXT SEARCH CONFIGURATION public.plain (COPY = simple);
    INSERT INTO registry (id, language) VALUES (2, 'plain')`);
  await pair.wait();
  expect(await pair.down.value("SELECT language FROM registry WHERE id = 2")).toBe("plain");
  expect(await pair.eventCodes()).not.toContain("table_refreshed");

  await pair.up.run(`BEGIN; CREATE VIEW brief AS SELECT 1; INSERT INTO registry VALUES (3, '{brief}'); COMMIT;
    UPDATE registry SET relations = NULL WHERE id = 3; INSERT INTO registry VALUES (4, '{brief}'); DELETE FROM registry WHERE id = 4`);
  await pair.wait();
  expect(await pair.down.value("SELECT array_agg(id ORDER BY id) FROM registry")).toEqual([1, 2, 3]);
});

/** Made by the superuser, as it must be. */
const OWN_ORDER = `CREATE FUNCTION by_size(int, int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT btint4cmp(abs($1), abs($2))';
  CREATE FUNCTION same_size(int, int) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT abs($1) = abs($2)';
  CREATE OPERATOR |=| (FUNCTION = same_size, LEFTARG = int, RIGHTARG = int);
  CREATE OPERATOR CLASS size_ops FOR TYPE int USING btree AS OPERATOR 3 |=|, FUNCTION 1 by_size(int, int);
  CREATE OPERATOR CLASS size_ops FOR TYPE int USING hash AS OPERATOR 1 |=|, FUNCTION 1 abs(int);
  ALTER OPERATOR FAMILY size_ops USING btree ADD FUNCTION 1 btint48cmp(int, bigint);
  CREATE FUNCTION flip(text) RETURNS text LANGUAGE internal IMMUTABLE STRICT AS 'text_reverse'`;
const ORDERED = `CREATE TABLE charge (id int PRIMARY KEY, amount int, note text);
  CREATE UNIQUE INDEX ON charge (amount size_ops); CREATE INDEX ON charge USING hash (amount size_ops);
  CREATE INDEX ON charge (flip(note)); INSERT INTO charge VALUES (1, -5, 'a')`;

test.each(["a plain owner", "a superuser"])("a user's operator classes reach the destination of %s", async (role) => {
  const pair = await rig.pair();
  await pair.up.query(OWN_ORDER);
  await pair.up.run(ORDERED);
  const { server, database, url } = pair.down;
  const definition = {
    name: pair.name,
    upstream_url: pair.up.url,
    destination_url: role === "a superuser" ? server.url(database) : url,
  };
  if (role === "a plain owner") {
    const refusal = (await preflight(pair.store, definition)).checks.find(({ level }) => level === "error");
    expect(refusal).toMatchObject({ code: "superuser_objects", fix_on: "destination" });
    for (const name of ["public.size_ops USING btree", "public.size_ops USING hash", "public.flip"])
      expect(refusal?.message).toContain(name);
    await server.psql(database, refusal!.fix!);
  }
  await (await pair.create(definition)).wait();
  await pair.up.run("INSERT INTO charge VALUES (2, 6, 'b')");
  await pair.expectEqual();
  await expect(pair.down.query("INSERT INTO charge VALUES (3, 5)")).rejects.toThrow("duplicate key");
  const members =
    "SELECT count(*) FROM pg_amproc JOIN pg_opfamily f ON f.oid = amprocfamily WHERE opfname = 'size_ops'";
  expect(await pair.down.value(members)).toBe(await pair.up.value(members));
});
