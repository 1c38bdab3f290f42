import { expect, test } from "vitest";
import { renameSql } from "./renames";

const from = { schema: "old", name: "a" };

test("a new name or a new schema alone takes one statement", () => {
  expect(renameSql("TABLE", from, from)).toEqual([]);
  expect(renameSql("TABLE", from, { ...from, name: "b" })).toEqual(['ALTER TABLE "old"."a" RENAME TO "b"']);
  expect(renameSql("TABLE", from, { ...from, schema: "new" })).toEqual(['ALTER TABLE "old"."a" SET SCHEMA "new"']);
});

test("both together take neither the new name in the old schema nor the old name in the new", () => {
  const statements = renameSql("TYPE", from, { schema: "new", name: "b" });
  const temporary = /"_tidemark_renaming_\w+"/.exec(statements.join())?.[0] ?? "";
  expect(statements).toEqual([
    `ALTER TYPE "old"."a" RENAME TO ${temporary}`,
    `ALTER TYPE "old".${temporary} SET SCHEMA "new"`,
    `ALTER TYPE "new".${temporary} RENAME TO "b"`,
  ]);
});
