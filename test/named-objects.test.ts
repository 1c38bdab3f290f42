import { expect, test } from "vitest";
import { useRig } from "./support/rig";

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
