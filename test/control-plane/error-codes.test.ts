import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { findProblemCodes } from "../support/problem-codes";

const found = findProblemCodes().map(({ code, node }) => ({
  place: `${code} in ${node.getSourceFile().fileName}`,
  pattern: new RegExp(`^${code.replaceAll("*", "[a-z]+")}$`),
}));

const rows = readFileSync(new URL("../../docs/errors.md", import.meta.url), "utf8")
  .split("\n")
  .filter((line) => line.startsWith("| `"))
  .map((line) => line.split("|").slice(1, -1));
const documented = rows.flatMap(([codes]) => codes!.match(/\w+/g) ?? []);

test("docs/errors.md has every code of the source", () => {
  const missing = found.filter(({ pattern }) => !documented.some((code) => pattern.test(code)));
  expect(missing.map(({ place }) => place)).toEqual([]);
});

test("docs/errors.md has no code that the source lacks", () => {
  expect(documented.filter((code) => !found.some(({ pattern }) => pattern.test(code)))).toEqual([]);
});

test("each code has a cause and a remedy", () => {
  expect(rows.filter((cells) => cells.length !== 3 || cells.some((cell) => !cell.trim()))).toEqual([]);
});
