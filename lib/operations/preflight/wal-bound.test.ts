import { expect, test } from "vitest";
import { GIB } from "../../domain/limits";
import { checkWalBound } from "./wal-bound";

test("the suggested bound invalidates no slot that exists", () => {
  const upstream = { side: "upstream", service: null } as const;
  expect(checkWalBound(upstream, "-1", 0).fix).toContain("'20GB'");
  expect(checkWalBound(upstream, "-1", 35 * GIB).fix).toContain("'70GB'");
});
