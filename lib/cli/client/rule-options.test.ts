import { expect, test } from "vitest";
import { editRule, rulesFrom } from "./rule-options";

const stored = {
  exclude: ["audit.*", "public.tmp_*"],
  destination_schemas: { public: "eu", sales: "eu_sales" },
  table_rules: [{ table: "orders", as: "sales" }, { table: "b" }],
};

test("a flag changes what it names, and leaves the rest", async () => {
  expect(await rulesFrom({ exclude: ["x.*"], unexclude: ["audit.*"] }, stored)).toEqual({
    exclude: ["public.tmp_*", "x.*"],
  });
  expect(await rulesFrom({ destinationSchema: [["public", ""]] }, stored)).toEqual({
    destination_schemas: { sales: "eu_sales" },
  });
  expect(
    await rulesFrom({ rule: ["{table: public.orders, columns: {n: {value: 0}, t: {value: '${x}'}}}"] }, stored),
  ).toEqual({
    table_rules: [{ table: "public.orders", columns: { n: { value: 0 }, t: { value: "${x}" } } }, { table: "b" }],
  });
});

test.each([
  [{ unexclude: ["audit"] }, /no pattern audit/],
  [{ rule: ["orders"] }, /no fields/],
  [{ rule: ["{table: a, columns: {b: null}}"] }, /bare null/],
  [{ rule: ["{table: a, as: b}", "{table: A, as: c}"] }, /twice for public.a/],
])("refuses %j", async (flags, cause) => {
  await expect(rulesFrom(flags, stored)).rejects.toThrow(cause);
});

test("a renamed column is changed under the name that the rule has for it", () => {
  const known: any = [
    { name: "old_mail", rule_key: "mail" },
    { name: "mail", rule_key: null },
  ];
  const rule = { table: "a", where: "true", columns: { mail: "email" as const } };
  expect(editRule(rule, { where: false, column: [["old_mail", "omit"]], value: [["mail", "x"]] }, known)).toEqual({
    table: "a",
    columns: { mail: "omit", '"mail"': { value: "x" } },
  });
});
