import { expect, test } from "vitest";
import type { HistoryPoint, SourceSample } from "@/lib/domain/views/view";
import { binaryTicks, breakAtGenerations, pickDrawnTables, positionOf, ratesOf, timeTicks } from "./series";

const point = (second: number, source: Partial<SourceSample> | null): HistoryPoint => ({
  at: new Date(second * 1000).toISOString(),
  source: source as SourceSample | null,
  exports: {},
});

test("a rate is per second, and there is none across a gap or a reset", () => {
  const totals = [
    [0, 0],
    [2, 100],
    [3, null],
    [9, 900],
    [10, 950],
    [11, 5],
  ] as const;
  const points = totals.map(([second, total]) => point(second, total === null ? null : { updates_committed: total }));
  expect(ratesOf(points, (sample) => sample.updates_committed)).toEqual([null, 50, null, null, 50, null]);
});

test("a rate is the mean of the last five steps", () => {
  const points = [0, 60, 60, 60, 60, 60, 60].map((total, second) => point(second, { updates_committed: total }));
  expect(ratesOf(points, (sample) => sample.updates_committed)).toEqual([null, 60, 30, 20, 15, 12, 0]);
});

test("lines break between generations", () => {
  const points = [1, 1, 2].map((generation, second) => point(second, { generation }));
  expect(breakAtGenerations(points).map(({ source }) => source?.generation)).toEqual([1, 1, undefined, 2]);
});

test("an offset that is not known yet is not drawn", () => {
  expect([undefined, "0/0", "1/10"].map(positionOf)).toEqual([null, null, 2 ** 32 + 16]);
});

test("ticks are round and span the values, even when nothing moves", () => {
  expect(binaryTicks(0x1010, 0x1f00)).toEqual([0x1000, 0x1400, 0x1800, 0x1c00, 0x2000]);
  expect(binaryTicks(64, 64)).toEqual([64, 65]);
  expect(timeTicks(61_000, 361_000, 5)).toEqual([120_000, 180_000, 240_000, 300_000, 360_000]);
});

test("a held table gets a line, and keeps it after it has drained", () => {
  const exports = (held?: string) =>
    ["a", "b", "c", "d"].map((table) => ({
      table,
      status: table === held ? ("held" as const) : ("streaming" as const),
    }));
  expect(pickDrawnTables([], exports(), 2)).toEqual(["a", "b"]);
  expect(pickDrawnTables(["a", "b"], exports("d"), 2)).toEqual(["a", "d"]);
  expect(pickDrawnTables(["a", "d"], exports(), 2)).toEqual(["a", "d"]);
  expect(pickDrawnTables(["gone", "d"], exports(), 2)).toEqual(["d", "a"]);
});
