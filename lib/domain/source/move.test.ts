import { expect, test } from "vitest";
import { chooseLegName, reverseChoices } from "./move";
import { chooseTables } from "./selection";
import { SOURCE_NAME_PATTERN } from "./source-name";

test("each leg has a valid name that is free", () => {
  expect([1, 2, 3, 4].map((leg) => chooseLegName("shop", leg, []))).toEqual([
    "shop_back",
    "shop_2",
    "shop_back_2",
    "shop_3",
  ]);
  expect(chooseLegName("shop", 1, ["shop_back", "shop_back_2"])).toBe("shop_back_3");
  expect(chooseLegName("x".repeat(63), 3, [])).toMatch(SOURCE_NAME_PATTERN);
});

test("a reverse source takes the tables that arrived, under their present names, and no other that is there", () => {
  const [listed, renamed, own, later] = ["listed", "renamed", "own", "later"].map((name) => ({
    sqlName: `public.${name}`,
    schema: "public",
    ancestors: [],
  }));
  const chosenBy = (tables: any) => {
    const removed = { "public.secret": { chosen: false, revision: 3, oid: 7 } };
    const choices = reverseChoices([listed!, renamed!, own!], new Set([listed!, renamed!]), tables, removed);
    expect(choices["public.secret"]).toEqual({ chosen: false, revision: 3 });
    const chosen = chooseTables([listed!, renamed!, own!, later!], { tables, existing_rows: "refuse" }, choices);
    return chosen.map(({ table }) => table);
  };
  expect(chosenBy("all")).toEqual([listed, renamed, later]);
  expect(chosenBy(["public.listed", "public.former_name"])).toEqual([listed, renamed]);
});
