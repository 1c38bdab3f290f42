import { expect, test } from "vitest";
import { checkVersion } from "./versions";

test.for<["upstream" | "destination", number, string]>([
  ["upstream", 110022, "error"],
  ["destination", 110022, "error"],
  ["upstream", 120022, "warning"],
  ["destination", 120022, "ok"],
  ["upstream", 130023, "ok"],
  ["upstream", 190000, "warning"],
  ["destination", 190000, "warning"],
  ["upstream", 160009, "warning"],
  ["destination", 160009, "ok"],
  ["upstream", 160010, "ok"],
  ["upstream", 180000, "ok"],
])("the %s at version %i is %s", ([side, version, level]) => {
  expect(checkVersion(side, version, false).level).toBe(level);
});
