import { describe, expect, test } from "vitest";
import { consequencesOf } from "./consequences";
import { excludedAmong, ruleCovering } from "./listed-tables";
import { copyRuleOf, faultsOf, keyOf, withColumn } from "./rule-draft";
import { applyEdits, hasFaults, NO_EDITS, NO_RULES, patchOf, type Rules } from "./rule-edits";

const listed = (table: string, fields = {}): any => ({ table, chosen: true, partition_of: null, ...fields });
const TABLES = [
  listed("public.orders"),
  listed("public.log", { partitioned: true }),
  listed("old.log_1", { partition_of: "public.log" }),
  listed("audit.trail", { chosen: false }),
];
const STORED: Rules = {
  exclude: [" audit.*"],
  destination_schemas: { public: "public" },
  table_rules: [
    { table: "Orders", where: " id > 1 ", columns: { Mail: "email", n: { value: [1] } }, deletes: "keep" },
    { table: "log", deletes: "apply" },
  ],
};

describe("edits", () => {
  test("send only the field that changed, with its other rules as they are stored", () => {
    expect(patchOf(STORED, applyEdits(STORED, NO_EDITS))).toEqual({});
    const rule = { table: "log", as: "events" };
    expect(patchOf(STORED, applyEdits(STORED, { ...NO_EDITS, rules: new Map([["log", rule]]) }))).toEqual({
      table_rules: [STORED.table_rules[0], rule],
    });
  });

  test("drop blanks, and show what is wrong", () => {
    const typed = (exclude: string, name: string) =>
      applyEdits(NO_RULES, { ...NO_EDITS, exclude, schemas: new Map([["public", name]]) });
    expect(typed(" a.* \r\n\na.*", " ")).toEqual({ ...NO_RULES, exclude: ["a.*"] });
    expect([typed("a.*", "eu"), typed("tmp_%", "eu"), typed("", "pg_x")].map(hasFaults)).toEqual([false, true, true]);
    expect(Object.keys(faultsOf({ table: "a", as: "my sales", where: "(a" })).sort()).toEqual(["as", "where"]);
  });
});

describe("a column", () => {
  const renamed: any = { name: "old_mail", rule_key: "mail" };
  const added: any = { name: "mail", rule_key: null };

  test("keeps its name in the rule, and a successor gets another", () => {
    expect([renamed, added].map((one) => keyOf(one, [renamed, added]))).toEqual(["mail", '"mail"']);
  });

  test("that is copied again lets no new column in", () => {
    const rule = { table: "a", columns: { mail: "email" as const } };
    const copied = (newColumns: string[]) => withColumn(rule, "mail", copyRuleOf(renamed, rule, new Set(newColumns)));
    expect(copied([])).toEqual({ table: "a" });
    expect(copied(["mail"])).toEqual({ table: "a", columns: { mail: "copy" } });
    expect(copyRuleOf(added, rule, new Set(["mail"]))).toBe("copy");
  });
});

test("a pattern or a rule for a partitioned table covers its partitions", () => {
  expect([...excludedAmong(TABLES, ["public.l*", "%"])].map(({ table }) => table)).toEqual(["public.log", "old.log_1"]);
  const rule = { table: "former_name" };
  expect(ruleCovering([{ rule, table: TABLES[1] }], TABLES, "old.log_1")).toBe(rule);
});

describe("before saving", () => {
  const told = (after: Partial<Rules>) => consequencesOf(STORED, { ...STORED, ...after }, TABLES);

  test("names move with no copy, and an excluded table stays", () => {
    const table_rules = STORED.table_rules.with(1, { table: "log", as: "events" });
    expect(told({ table_rules, exclude: ["audit.*", "orders"], destination_schemas: { public: "eu" } })).toEqual([
      { text: expect.stringMatching(/^No longer replicated: public.orders\. .* stays in the destination/) },
      { text: expect.stringMatching(/from schema public to eu, with no copy/) },
      { text: expect.stringMatching(/public.log is renamed to events, with no copy/) },
    ]);
  });

  test("a removed rule is told with all that it lets through", () => {
    expect(told({ table_rules: STORED.table_rules.slice(1) })).toEqual([
      { text: expect.stringContaining("public.orders is refreshed") },
      ...["Mail, n.", "New columns", "Every row", "deleted for good"].map((words) => ({
        text: expect.stringContaining(words),
        isGrave: true,
      })),
    ]);
  });
});
