import fc from "fast-check";
import { expect, test } from "vitest";
import { isOneExpression, namePartsOf, tokenize } from "./sql-text";

test.each([
  "a = 1",
  "a = ')' OR b = ''';'",
  String.raw`a = E'\')'`,
  'a = $x$ ) $$ ; $x$ AND ")" IS NULL',
  "a /* ) /* ; */ ) */ = 1 -- )",
  "(a = 1)\nAND (b = 2)",
])("%s is one expression", (sql) => {
  expect(isOneExpression(sql)).toBe(true);
});

test.each([
  "",
  "-- nothing",
  "true), other WHERE (true",
  "true; SELECT 1",
  "a = 'open",
  "a /* open",
  "(a = 1",
  "a = $1",
  String.raw`a = '\'), other WHERE ('' = '`,
  String.raw`a = E'\\'), other WHERE (true`,
  // The second quote goes on with the first, backslashes included.
  "a = E'x'\n'\\''), other WHERE (a = '",
  "a =--\r1), other WHERE (true",
  "a$x$), other WHERE ($x$",
])("%s is not", (sql) => {
  expect(isOneExpression(sql)).toBe(false);
});

test("tokens lose no character", () => {
  const sql = fc.array(fc.constantFrom(..."'\"\\$eE-/*(); \na.é".split(""))).map((parts) => parts.join(""));
  fc.assert(
    fc.property(
      sql,
      (text) =>
        tokenize(text)
          .map((token) => token.text)
          .join("") === text,
    ),
    { seed: 1, numRuns: 2000 },
  );
});

test("a name has one part or two", () => {
  expect(["Sales", ' eu . "A ""b"".c"', "a.b.c", "a b", '""', "a."].map(namePartsOf)).toEqual([
    ["sales"],
    ["eu", 'A "b".c'],
    null,
    null,
    null,
    null,
  ]);
});
