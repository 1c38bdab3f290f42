import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { definitionSchema } from "../../lib/domain/source/definition";
import { generatePages } from "../../scripts/reference/pages";

test("the generated pages are current", async () => {
  for (const { file, text } of await generatePages())
    expect.soft(readFileSync(file, "utf8"), `${file}: run npx tsx scripts/reference/main.ts`).toBe(text);
});

test("the page on a definition has a row for each field, and for no other", () => {
  const page = readFileSync(path.join(import.meta.dirname, "../../docs/reference/definition.md"), "utf8");
  const fields = Array.from(page.matchAll(/^\| `(\w+)` /gm), ([, field]) => field);
  expect(fields.toSorted()).toEqual(Object.keys(definitionSchema.shape).toSorted());
});
