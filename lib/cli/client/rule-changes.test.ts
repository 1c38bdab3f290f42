import { expect, test } from "vitest";
import { compareRules, NO_RULES } from "./rule-changes";

const compare = (before: object, after: object) =>
  compareRules(
    { ...NO_RULES, table_rules: [{ table: "Orders", ...before }] },
    { table_rules: [{ table: "public.orders", ...after }] },
  );

test.each<[object, object, boolean]>([
  [{}, { columns: { a: "hash" }, where: "id > 1", deletes: "keep", as: "b" }, false],
  [{ columns: { a: "hash" } }, { columns: { a: "omit" } }, false],
  [{ columns: { a: "null" } }, { columns: { a: { value: 1 } } }, false],
  [{ as: "b" }, {}, false],
  [{ columns: { a: "omit" } }, { columns: { a: "hash" } }, true],
  [{ columns: { a: "hash", b: "omit" } }, { columns: { b: "omit" } }, true],
  [{ columns: { a: "copy" } }, {}, true],
  [{ where: "id > 1" }, { where: "id > 2" }, true],
  [{ deletes: "keep" }, { deletes: "apply" }, true],
])("from %j to %j weakens the rule: %s", (before, after, weakens) => {
  const changes = compare(before, after);
  expect(changes).not.toEqual([]);
  expect(changes.some((change) => change.weakens)).toBe(weakens);
});

test("another spelling of the table is no change, and a pattern that goes is a weakening", () => {
  expect(compare({ columns: { a: { value: [1] } } }, { columns: { a: { value: [1] } }, deletes: "apply" })).toEqual([]);
  expect(compareRules({ ...NO_RULES, exclude: ["audit.*"] }, NO_RULES)).toEqual([
    { message: "audit.* is no longer excluded", weakens: true },
  ]);
});
