import { expect, test } from "vitest";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { Connection } from "../../lib/postgres/connection";
import {
  addWithheldChecks,
  listWithheldChecks,
  validateWithheldChecks,
} from "../../lib/worker/jobs/cutover/schema/withheld-checks";
import { useRig } from "../support/rig";

const rig = useRig();

const SCHEMA = `CREATE TABLE colour (name text PRIMARY KEY);
  CREATE FUNCTION is_colour(text) RETURNS boolean LANGUAGE plpgsql
    AS 'BEGIN RETURN EXISTS (SELECT FROM colour WHERE name = $1); END';
  CREATE FUNCTION is_paint(text) RETURNS boolean LANGUAGE sql RETURN is_colour($1);
  CREATE FUNCTION is_even(int) RETURNS boolean LANGUAGE sql AS 'SELECT $1 % 2 = 0';
  CREATE DOMAIN tint AS text CHECK (is_colour(VALUE));
  CREATE TABLE car (id int PRIMARY KEY CHECK (is_even(id)), paint text CHECK (is_paint(paint)), seats tint) PARTITION BY RANGE (id);
  CREATE TABLE car_low PARTITION OF car FOR VALUES FROM (0) TO (100);
  CREATE TABLE slot (n int PRIMARY KEY);
  CREATE FUNCTION is_next(int) RETURNS boolean LANGUAGE sql RETURN $1 = (SELECT count(*) + 1 FROM slot);
  ALTER TABLE slot ADD CHECK (is_next(n));`;

const CHECKS = `SELECT string_agg(DISTINCT conname, ' ' ORDER BY conname) FROM pg_constraint
  WHERE contype = 'c' AND connamespace = 'public'::regnamespace`;

test.each([false, true])("checks that read tables hold up no row (schema loaded beforehand: %s)", async (isLoaded) => {
  const pair =
    await rig.pair(`${SCHEMA} INSERT INTO colour VALUES ('red'), ('tan'); INSERT INTO car VALUES (2, 'red', 'tan');
    INSERT INTO slot VALUES (1); INSERT INTO slot VALUES (2)`);
  if (isLoaded) await pair.down.run(SCHEMA);
  await (await pair.create()).wait();
  await pair.up.run(`BEGIN; INSERT INTO colour VALUES ('teal'); INSERT INTO car VALUES (4, 'teal', 'teal');
    DELETE FROM colour WHERE name = 'teal'; INSERT INTO slot VALUES (3); INSERT INTO slot VALUES (4); COMMIT`);
  await pair.expectEqual();
  expect(await pair.down.value(CHECKS)).toBe("car_id_check");
  expect(await pair.eventCodes()).not.toContain("table_refreshed");

  const id = await pair.down.value("SELECT id FROM tidemark.sources");
  await pair.up.run("INSERT INTO colour VALUES ('teal')");
  await pair.wait();
  await Connection.using(pair.down.url, { applicationName: "test" }, async (destination) => {
    const checks = await listWithheldChecks(destination, id);
    for (let round = 0; round < 2; round++) expect(await addWithheldChecks(destination, checks)).toEqual([]);
    const left = await validateWithheldChecks(destination, checks);
    expect(left).toMatchObject([{ code: "not_validated", sql: expect.stringContaining("slot_n_check") }]);
  });
  expect(await pair.down.value(CHECKS)).toBe(await pair.up.value(CHECKS));
  await expect(pair.down.run("INSERT INTO car VALUES (6, 'pink', 'red')")).rejects.toThrow("car_paint_check");
});

test("a cutover gives the destination the withheld checks", async () => {
  const pair = await rig.pair(`${SCHEMA} INSERT INTO colour VALUES ('red'); INSERT INTO car VALUES (2, 'red', 'red');
    INSERT INTO slot VALUES (1)`);
  await (await pair.create()).wait();
  const job = await pair.jobEnd((await cutOverSource(pair.store, pair.name, { stop_writers: true })).id);
  expect(job).toMatchObject({
    error: null,
    result: { safe_to_switch: true, not_carried: [{ code: "not_validated" }] },
  });
  expect(await pair.down.value(CHECKS)).toBe(await pair.up.value(CHECKS));
  await expect(pair.down.run("INSERT INTO car VALUES (6, 'red', 'pink')")).rejects.toThrow("tint_check");
});
