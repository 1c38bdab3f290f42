import { expect, test } from "vitest";
import { faultOfPattern, nameExcluder } from "./exclusion";

test.each([
  ["audit.*", "Audit", "Log", true],
  ["*.tmp_*", "sales", "tmp_", true],
  ["public.tmp_*", "public", "tmpx", false],
  ["public.*_old_*x", "public", "a_old_x", true],
  ["public.ab*ba", "public", "aba", false],
  ["keys", "public", "keys", true],
  ["keys", "sales", "keys", false],
  ['"Audit".*', "audit", "log", false],
  ['public."a.*"', "public", "a.*", true],
  ['public."a*"', "public", "ab", false],
])("%s and %s.%s: %s", (pattern, schema, name, matches) => {
  expect([faultOfPattern(pattern), nameExcluder([pattern])({ schema, name })]).toEqual([null, matches]);
});

test.each([
  ["tmp_*", /which schema/],
  ["public.tmp_%", /only wildcard/],
  ["audit.*, public.tmp_*", /a schema and a table/],
  ["audit.log,keys", /by itself/],
  ["", /a schema and a table/],
])("%s is refused", (pattern, cause) => {
  expect(faultOfPattern(pattern)).toMatch(cause);
});
