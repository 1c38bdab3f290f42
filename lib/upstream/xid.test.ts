import { expect, test } from "vitest";
import { oldestXid, widenXid } from "./xid";

const full = (epoch: bigint, xid: number) => (epoch << 32n) + BigInt(xid);

test("an id keeps its own epoch on either side of a wraparound", () => {
  expect(widenXid(700, full(3n, 900))).toBe(full(3n, 700));
  expect(widenXid(0xfffffff0, full(4n, 10))).toBe(full(3n, 0xfffffff0));
  expect(widenXid(10, full(3n, 0xfffffff0))).toBe(full(4n, 10));
  expect(oldestXid([null, full(4n, 10), full(3n, 0xfffffff0)])).toBe(full(3n, 0xfffffff0));
});
