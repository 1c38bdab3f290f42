import { expect, test } from "vitest";
import { LagClock } from "./lag-clock";

test("lag is the age of the oldest position beyond an offset, and an idle source has none", () => {
  const clock = new LagClock();
  for (const [position, atMs] of [
    [10n, 1000],
    [20n, 2000],
    [20n, 3000],
    [15n, 1500],
  ] as const)
    clock.mark(position, atMs);
  expect([5n, 10n, 15n, 20n].map((offset) => clock.lagSeconds(offset, 9000))).toEqual([8, 7.5, 7, 0]);
});

test("the lag of an offset that stands still rises with the clock, however long", () => {
  const clock = new LagClock();
  const wrong = [];
  for (let second = 1; second < 20_000; second++) {
    clock.mark(BigInt(second), second * 1000);
    if (second > 101 && clock.lagSeconds(101n, second * 1000) !== second - 102) wrong.push(second);
  }
  expect(wrong).toEqual([]);
});
