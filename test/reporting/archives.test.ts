import { expect, test } from "vitest";
import { updateSource } from "../../lib/operations/sources/update-source";
import { useRig, type Pair } from "../support/rig";
import { expectVerified, verified } from "./wire";

const rig = useRig();

const ORDERS = `CREATE TABLE orders (id int PRIMARY KEY, email text UNIQUE, region text, pin text);
  CREATE TABLE lines (line text);
  INSERT INTO orders SELECT n, 'mail ' || n, CASE n WHEN 2 THEN 'us' ELSE 'eu' END, 'pin' FROM generate_series(1, 4) n;
  INSERT INTO lines VALUES ('a'), ('a');`;
const RULES = ["orders", "lines"].map((table) => ({ table, deletes: "keep" as const }));

const idsOf = (pair: Pair) => pair.down.value("SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders");

test("an archive keeps deleted rows through changes of schema and refreshes, and a verification knows", async () => {
  const pair = await rig.pair(ORDERS);
  await pair.create({ table_rules: RULES });
  await pair.wait();
  await pair.up
    .run(`DELETE FROM orders WHERE id < 3; INSERT INTO orders VALUES (5, 'mail 1'); UPDATE orders SET region = 'new' WHERE id = 3;
    DELETE FROM orders WHERE id = 4; INSERT INTO orders VALUES (4, 'again'); TRUNCATE lines; INSERT INTO lines VALUES ('a'), ('b')`);
  await expectVerified(pair);
  await pair.up.run(
    "ALTER TABLE orders ADD total int; UPDATE orders SET total = 1; ALTER TABLE orders ALTER total SET NOT NULL",
  );
  await expectVerified(pair);
  await pair.up.run("ALTER TABLE orders ALTER id TYPE bigint");
  await expectVerified(pair);
  expect((await pair.refresh(["orders", "lines"])).result).toMatchObject({ inserted: 0, updated: 0, deleted: 0 });
  expect([await idsOf(pair), await pair.down.value("SELECT string_agg(line, '' ORDER BY line) FROM lines")]).toEqual([
    "1 2 3 4 5",
    "aaab",
  ]);
  expect(await pair.table("orders")).toMatchObject({ keeps_rows: true, append_only: false, warnings: [] });

  await pair.down.run("DELETE FROM orders WHERE id = 5; UPDATE orders SET region = 'wrong' WHERE id IN (1, 3)");
  const { equal, differing_keys } = (await verified(pair)).tables.find(({ table }: any) => table === "public.orders");
  expect([equal, differing_keys.toSorted((a: any, b: any) => a.key.id - b.key.id)]).toEqual([
    false,
    [
      { key: { id: "3" }, difference: "changed" },
      { key: { id: "5" }, difference: "missing" },
    ],
  ]);
});

test("a new rule also reaches the rows that only the archive has", async () => {
  const pair = await rig.pair(ORDERS);
  await pair.create({ table_rules: RULES });
  await pair.wait();
  await pair.up.run("DELETE FROM orders WHERE id < 3; INSERT INTO orders VALUES (5, 'mail 1', 'eu')");
  await pair.wait();
  const rule = { ...RULES[0], where: "region = 'eu'", columns: { email: "email", pin: "null" } };
  await updateSource(pair.store, pair.name, { table_rules: [rule, RULES[1]] });
  await expectVerified(pair);
  expect(await idsOf(pair)).toBe("1 3 4 5");
  expect(
    await pair.down.query(
      "SELECT count(DISTINCT email)::int AS emails, min(length(email)) AS chars, count(pin)::int AS pins FROM orders",
    ),
  ).toEqual([{ emails: 3, chars: 48, pins: 0 }]);

  await updateSource(pair.store, pair.name, { table_rules: [{ ...rule, where: "email <> 'mail 3'" }, RULES[1]] });
  await pair.tableBecomes("orders", { status: "held", error: { code: "invalid_rule" } });
  expect(await idsOf(pair)).toBe("1 3 4 5");
});
