import { expect, test } from "vitest";
import { inDialectOf } from "./dialect";

test.for([
  [
    'CREATE TYPE s.r AS RANGE (subtype = text, multirange_type_name = s.m, collation = "C")',
    'CREATE TYPE s.r AS RANGE (subtype = text, collation = "C")',
  ],
  [
    'CREATE TYPE s."a b" AS RANGE (\n    subtype = date,\n    multirange_type_name = s."m, n)"\n);',
    'CREATE TYPE s."a b" AS RANGE (\n    subtype = date\n);',
  ],
  [
    "CREATE TYPE s.e AS ENUM ('a, multirange_type_name = b')",
    "CREATE TYPE s.e AS ENUM ('a, multirange_type_name = b')",
  ],
])("only a range loses its multirange, and only before 14: %j", ([sql, older]) => {
  expect([inDialectOf(13, sql!), inDialectOf(14, sql!)]).toEqual([older, sql]);
});
