import { expect, test } from "vitest";
import { plotLagSeconds, plotLegSeconds } from "./plots";

const sample = { offset_committed: "0/10", lag_seconds: 1 };
const pointWith = (lag_unknown?: string): any => ({
  source: { ...sample, replay_lag_seconds: 2, lag_unknown },
  exports: { t: sample },
});
const points = [pointWith(), pointWith("standby_cut_off"), pointWith("upstream_silent")];

test("a lag includes the standby's own, and is a gap where it was not known", () => {
  expect(plotLagSeconds(points, ["t"]).series.map(({ values }) => values)).toEqual([
    [3, null, null],
    [3, null, null],
  ]);
});

test("each leg is drawn for as long as the standby answers", () => {
  expect(plotLegSeconds(points, []).series.map(({ values }) => values)).toEqual([
    [2, 2, null],
    [1, 1, null],
  ]);
});
