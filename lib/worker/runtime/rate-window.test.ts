import { expect, test } from "vitest";
import { RateWindow } from "./rate-window";

test("a rate covers the last ten seconds, and falls to zero when the total stands still", () => {
  const window = new RateWindow();
  const readings = [
    [0, 0],
    [10, 0.1],
    [1000, 1],
    [1000, 5],
    [1000, 11],
    [61_000, 71],
  ] as const;
  expect(readings.map(([total, second]) => window.perSecond(total, second * 1000))).toEqual([
    undefined,
    undefined,
    1000,
    200,
    0,
    1000,
  ]);
});
