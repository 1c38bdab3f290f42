import { expect, onTestFinished, test } from "vitest";
import { tableDifferences } from "../support/compare";
import { startPostgres } from "../support/postgres";

// Every replication test rests on this comparison, so it is shown to notice each kind of difference.
test("tableDifferences names the tables that differ, and no other", async () => {
  const server = await startPostgres();
  onTestFinished(() => server.destroy());
  const [upstream, destination] = [await server.createDatabase("up"), await server.createDatabase("down")];
  await server.psql(
    "up",
    `CREATE TABLE same AS SELECT timestamptz '2020-01-02 03:04Z' AS at, 0.1::float8 AS share;
     CREATE TABLE doubled AS VALUES (1), (1), (2);
     CREATE TABLE emptied AS SELECT NULL::text AS note;
     CREATE TABLE narrowed AS SELECT 1 AS a, 2 AS b;
     CREATE TABLE "Lost" ();`,
  );
  await server.psql(
    "down",
    `ALTER DATABASE down SET TimeZone = 'Asia/Tokyo';
     CREATE TABLE same AS SELECT 0.1::float8 AS share, timestamptz '2020-01-02 03:04Z' AS at;
     CREATE TABLE doubled AS VALUES (1), (2), (2);
     CREATE TABLE emptied AS SELECT ''::text AS note;
     CREATE TABLE narrowed AS SELECT 1 AS a;`,
  );

  expect(await tableDifferences(upstream, destination)).toEqual([
    'public."Lost": not in the destination',
    "public.doubled: rows differ (3 upstream, 3 in the destination); missing (1); extra (2)",
    'public.emptied: rows differ (1 upstream, 1 in the destination); missing (); extra ("")',
    "public.narrowed: the destination lacks b",
  ]);
  expect(await tableDifferences(upstream, destination, ["public.same", "public.typo"])).toEqual([
    "public.typo: not in the upstream",
  ]);
});
