import { expect, test } from "vitest";
import { withoutWildcard } from "./synchronous-standby";

test.for<[string, string[], string | null]>([
  ["", [], null],
  ['ANY 1 (a, "b, *")', [], null],
  ["*", [], ""],
  ['"*"', ["east 1"], '"east 1"'],
  ["first 2 (a,*)", ["b"], 'first 2 (a, "b")'],
  ["2(*)", [], ""],
])("%j with %j connected becomes %j", ([setting, connected, expected]) => {
  expect(withoutWildcard(setting, connected)).toBe(expected);
});
