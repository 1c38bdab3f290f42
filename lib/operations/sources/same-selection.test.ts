import { expect, it } from "vitest";
import { isSameSelection } from "./same-selection";

it.each([
  [["Orders", "sales.lines"], ["sales.lines", "public.orders"], true],
  [["order"], ['public."order"'], true],
  [['"Orders"'], ["public.orders"], false],
  [['"a.b"'], ["a.b"], false],
  [["orders", "orders"], ["public.orders"], false],
  [["sales"], { schemas: ["sales"] }, false],
])("takes %j and %j for the same: %s", (a, b, expected) => {
  expect(isSameSelection(a, b)).toBe(expected);
});
