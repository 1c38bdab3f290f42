import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { PROBLEM_CODES } from "../../lib/domain/problem-codes";
import { problemSchema } from "../../lib/domain/problem-schema";

const ROOT = path.join(import.meta.dirname, "../..");
const SIDE = /^(upstream|primary|destination)_/;

const read = (file: string) => readFileSync(path.join(ROOT, file), "utf8");

const rows = read("docs/errors.md")
  .split("\n")
  .filter((line) => line.startsWith("| `"))
  .map((line) => line.split("|").slice(1, -1));

test("the list has each code of docs/errors.md once, and no other", () => {
  const documented = new Set(rows.flatMap(([codes]) => codes!.match(/\w+/g) ?? []));
  expect(PROBLEM_CODES.toSorted()).toEqual([...documented].sort());
});

test("each code has a cause and a remedy", () => {
  expect(rows.filter((cells) => cells.length !== 3 || cells.some((cell) => !cell.trim()))).toEqual([]);
});

test("the source uses every listed code", () => {
  const source = ["lib", "app"]
    .flatMap((top) => readdirSync(path.join(ROOT, top), { recursive: true }).map((file) => `${top}/${String(file)}`))
    .filter((file) => /(?<!\.test|\/problem-codes)\.tsx?$/.test(file))
    .map(read)
    .join("\n");
  // As a string of TypeScript or of SQL, or as a template that begins with the server.
  const isUsed = (code: string) =>
    source.includes(`"${code}"`) ||
    source.includes(`SELECT '${code}'`) ||
    (SIDE.test(code) && source.includes(code.replace(SIDE, "`${side}_") + "`"));
  expect(PROBLEM_CODES.filter((code) => !isUsed(code))).toEqual([]);
});

test("a problem is read back with a code that is not listed", () => {
  const problem = { code: "unpublish_failed", message: "The cause.", hint: "The remedy." };
  expect(problemSchema.parse(problem)).toEqual(problem);
});
