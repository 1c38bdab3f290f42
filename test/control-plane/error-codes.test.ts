import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { CODE_GROUPS } from "../../lib/domain/problem-codes";
import { problemSchema } from "../../lib/domain/problem-schema";

const ROOT = path.join(import.meta.dirname, "../..");
const SIDE = /^(upstream|primary|destination)_/;

const read = (file: string) => readFileSync(path.join(ROOT, file), "utf8");

test("the source uses every listed code", () => {
  const source = ["lib", "app"]
    .flatMap((top) => readdirSync(path.join(ROOT, top), { recursive: true }).map((file) => `${top}/${String(file)}`))
    .filter((file) => /(?<!\.test)\.tsx?$/.test(file) && !file.startsWith("lib/domain/codes/"))
    .map(read)
    .join("\n");
  // As a string of TypeScript or of SQL, or as a template that begins with the server.
  const isUsed = (code: string) =>
    source.includes(`"${code}"`) ||
    source.includes(`SELECT '${code}'`) ||
    (SIDE.test(code) && source.includes(code.replace(SIDE, "`${side}_") + "`"));
  const listed = CODE_GROUPS.flatMap(({ entries }) => entries.flatMap(({ codes }) => codes));
  expect(listed.filter((code) => !isUsed(code))).toEqual([]);
});

test("a problem is read back with a code that is not listed", () => {
  const problem = { code: "unpublish_failed", message: "The cause.", hint: "The remedy." };
  expect(problemSchema.parse(problem)).toEqual(problem);
});
