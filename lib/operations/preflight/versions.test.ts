import { expect, test } from "vitest";
import { checkVersion } from "./versions";

test.for<["upstream" | "destination", number, string]>([
  ["upstream", 130020, "error"],
  ["destination", 130020, "error"],
  ["upstream", 160009, "warning"],
  ["destination", 160009, "ok"],
  ["upstream", 160010, "ok"],
  ["upstream", 180000, "ok"],
])("the %s at version %i is %s", ([side, version, level]) => {
  expect(checkVersion(side, version, false).level).toBe(level);
});
