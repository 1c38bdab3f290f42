import { expect, test } from "vitest";
import { useRig } from "../support/rig";
import { SEED, seededRandom } from "../support/seeded";

const rig = useRig();

const COLUMNS = "id int NOT NULL, code int, n numeric, big text";
const TABLES = {
  keyed: `(${COLUMNS}, PRIMARY KEY (id))`,
  unique_code: `(${COLUMNS}, PRIMARY KEY (id), UNIQUE (code))`,
  with_identity: `(${COLUMNS}, serial_no int GENERATED ALWAYS AS IDENTITY UNIQUE, PRIMARY KEY (id))`,
  full_keyed: `(${COLUMNS}, PRIMARY KEY (id)); ALTER TABLE full_keyed REPLICA IDENTITY FULL`,
  keyless: `(${COLUMNS}); ALTER TABLE keyless REPLICA IDENTITY FULL`,
  deferred: `(${COLUMNS}, PRIMARY KEY (id) DEFERRABLE); ALTER TABLE deferred REPLICA IDENTITY FULL`,
};

/** Writes to few keys, so that they collide. One that the upstream refuses is passed over there. */
function randomWrites(random: () => number, count: number): string {
  const pick = <Item>(items: Item[]) => items[Math.floor(random() * items.length)]!;
  const key = () => Math.floor(random() * 12);
  const big = () => pick(["NULL", "''", `repeat('${key()}\\\t', 1500)`]);
  const statement = (table: string) =>
    pick([
      `INSERT INTO ${table} (id, code, n, big) VALUES (${key()}, nullif(${key()}, 0), 1.0, ${big()})`,
      `INSERT INTO ${table} (id, big) VALUES (${key()}, ${big()})`,
      `UPDATE ${table} SET n = ${pick(["1.00", "n + 1", "NULL", "n"])} WHERE id <= ${key()}`,
      `UPDATE ${table} SET code = nullif(${key()}, 0) WHERE id = ${key()}`,
      `UPDATE ${table} SET big = ${big()} WHERE id = ${key()}`,
      `UPDATE ${table} SET id = ${key()} WHERE id = ${key()}`,
      `UPDATE ${table} SET id = 11 - id`,
      `UPDATE with_identity SET serial_no = DEFAULT WHERE id = ${key()}`,
      `DELETE FROM ${table} WHERE ctid = (SELECT min(ctid) FROM ${table} WHERE id = ${key()})`,
      random() < 0.05 ? `TRUNCATE ${table}` : "NULL",
    ]);
  const steps = Array.from({ length: count }, () => {
    const write = `BEGIN ${statement(pick(Object.keys(TABLES)))}; EXCEPTION WHEN unique_violation THEN END;`;
    return random() < 0.03 ? `${write} COMMIT;` : write;
  });
  return `DO $$ BEGIN ${steps.join("\n")} END $$`;
}

test(`random writes end equal when applied directly and when parked, with no drift and no refresh (seed ${SEED})`, async () => {
  const random = seededRandom();
  const schema = Object.entries(TABLES).map(
    ([name, body]) => `CREATE TABLE ${name} ${body}; ALTER TABLE ${name} ALTER big SET STORAGE EXTERNAL;`,
  );
  const pair = await (await rig.pair(schema.join("\n"))).create();
  await pair.wait();

  for (let round = 0; round < 8; round++) {
    const locker = round % 4 === 3 ? await pair.down.session(`BEGIN; LOCK TABLE ${Object.keys(TABLES).join()}`) : null;
    await pair.up.run(randomWrites(random, 800));
    if (locker) await pair.tableBecomes("keyed", { status: "held" });
    await locker?.end();
    await pair.expectEqual();
  }
  expect((await pair.view()).exports.filter(({ drift }) => drift > 0)).toEqual([]);
  expect(await pair.eventCodes()).not.toContain("table_refreshed");
});
