import { expect, test } from "vitest";
import { describeUnnamedRows, shortKeyValue } from "./differing-keys";

const differing = (count: number, difference: string, upstream_rows: number, destination_rows: number): any => ({
  equal: false,
  upstream_rows,
  destination_rows,
  differing_keys: Array(count).fill({ key: {}, difference }),
});

test.each([
  [undefined, differing(9, "missing", 10, 1)],
  ["Only 10 rows are named, of at least 300 that differ", differing(10, "missing", 1000, 700)],
  ["Only 10 rows are named, of at least 300 that differ", differing(10, "extra", 700, 1000)],
  ["Only 10 rows are named, and more may differ", differing(10, "changed", 700, 1000)],
  ["No row is named", differing(0, "changed", 5, 5)],
  [undefined, { ...differing(0, "changed", 5, 5), equal: true }],
])("a list of keys is said to be incomplete: %s", (text, verification) => {
  expect(describeUnnamedRows(verification)?.split(".")[0]).toBe(text);
});

test("only a value that is cut is marked", () => {
  expect([100, 101].map((length) => shortKeyValue("🌊".repeat(length)))).toEqual([
    "🌊".repeat(100),
    `${"🌊".repeat(100)}…`,
  ]);
});
