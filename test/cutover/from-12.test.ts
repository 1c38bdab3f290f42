import { beforeAll, expect, onTestFinished, test } from "vitest";
import type { JobView } from "../../lib/domain/views/view";
import { checkWayBack } from "../../lib/operations/jobs/check-way-back";
import { finishMove } from "../../lib/operations/jobs/finish-move";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { useRig, type Side } from "../support/rig";
import { until } from "../support/until";
import { reverseOf } from "./legs";
import { LIBRARY, READER, schemaOf, startLending } from "./library-database";
import { cutOver, expectSafe } from "./mending";

const rig = useRig({ upstream: { major: 12 } });

beforeAll(async () => {
  for (const server of [rig.upstream, rig.destination]) await server.query("postgres", `CREATE ROLE ${READER} LOGIN`);
});

function lend(side: Side) {
  const lending = startLending(side.url);
  onTestFinished(() => lending.stop());
  return lending;
}

const lends = (lending: { loans: number }, from = lending.loans) => until("it lends", () => lending.loans > from + 5);

test("a database goes from 12 to 18 and back under traffic, and is left as it was", async () => {
  const first = await rig.pair(`${LIBRARY}; CREATE TYPE shelf_span AS RANGE (subtype = int8);
    COMMENT ON PROCEDURE lend IS 'Call public.lend(who integer, what integer)'`);
  await (await first.create({ destination_writes: "refused", parallel_copy_bytes_min: 1 << 16 })).wait();

  const isStuck = await first.up.run("BEGIN; ALTER TABLE loans_north DISABLE TRIGGER counted; ROLLBACK").then(
    () => false,
    () => true,
  );
  expect((await checkWayBack(first.store, first.name)).obstacles).toMatchObject(
    isStuck ? [{ message: expect.stringContaining("counted on public.loans.") }] : [],
  );
  if (isStuck)
    await first.up.run(`DROP TRIGGER counted ON loans;
      CREATE TRIGGER counted AFTER INSERT ON loans_north FOR EACH ROW EXECUTE FUNCTION count_loan();
      CREATE TRIGGER counted AFTER INSERT ON loans_elsewhere FOR EACH ROW EXECUTE FUNCTION count_loan()`);
  const dumpOfOld = async () =>
    (await schemaOf(rig.upstream, first.up.database, rig.destination)).replace(/^.* REPLICA IDENTITY FULL;\n/m, "");
  const before = await dumpOfOld();
  const [inOld, inNew] = [lend(first.up), lend(first.down)];
  await lends(inOld);

  const back = reverseOf(rig, first, await cutOver(first, { reverse: true }));
  await first.down.run(`ALTER TABLE books ADD pages int DEFAULT 7;
    CREATE SEQUENCE fleeting; CREATE TYPE span AS RANGE (subtype = float8);
    CREATE TABLE later (id serial PRIMARY KEY, during span, note text COMPRESSION pglz, twice int GENERATED ALWAYS AS (id * 2) STORED);
    INSERT INTO later (during) VALUES ('[1,2)')`);
  await lends(inNew);
  await back.wait();
  await first.down.run("ALTER TABLE later ALTER twice DROP EXPRESSION; INSERT INTO later (twice) VALUES (-1)");
  await back.expectEqual(["public.later"]);
  const verified = (await back.jobEnd((await verifySource(back.store, back.name, {})).id)) as JobView<"verify">;
  expect(verified.result, JSON.stringify(verified)).toMatchObject({ equal: true, schema: { differences: [] } });
  await first.down.run("ALTER TABLE books DROP pages; DROP TABLE later; DROP TYPE span; DROP SEQUENCE fleeting");
  await until("the sequence is dropped", () => first.up.value("SELECT to_regclass('fleeting') IS NULL"));

  expectSafe(await cutOver(back));
  await lends(inOld);
  await Promise.all([inOld.stop(), inNew.stop()]);
  const [{ loans, ...checks }] = await first.up.query(`SELECT count(*)::int - 2000 AS loans,
    (SELECT sum(loans) FROM members) = count(*) AS counted, count(DISTINCT receipt) = count(*) AS receipts,
    (SELECT sum(seen) FROM visits) = count(*) - 2000 AS visits FROM loans`);
  expect(checks).toEqual({ counted: true, receipts: true, visits: true });
  expect(loans).toBeGreaterThanOrEqual(inOld.loans + inNew.loans);
  for (const leg of [first, back]) expect(await leg.eventCodes()).not.toContain("upstream_written");

  expect(await finishMove(first.store, back.name, {})).toMatchObject({ left: [] });
  first.isCreated = back.isCreated = false;
  await first.up.query("DROP SCHEMA IF EXISTS tidemark_saved CASCADE");
  expect(await dumpOfOld()).toBe(before);
});
