import { expect, test } from "vitest";
import { forkPoint, isSameBranch } from "./timeline";

const first = { timeline: 1, timelineHistory: "" };
const second = { timeline: 2, timelineHistory: "1\t0/100\tno recovery target specified\n" };
const rival = { timeline: 2, timelineHistory: "1\t0/180\tno recovery target specified\n" };
const fourth = { timeline: 4, timelineHistory: `${second.timelineHistory}\n2\t1/A0\tbefore LSN 1/B0\n` };

test("a descendant forks where it left the earlier timeline, however many follow", () => {
  expect(forkPoint(first, second)).toBe(0x100n);
  expect(forkPoint(first, fourth)).toBe(0x100n);
  expect(forkPoint(second, fourth)).toBe(0x1000000a0n);
});

test("a timeline of the same number is no ancestor, and neither is a later one or itself", () => {
  expect(isSameBranch(second, rival)).toBe(false);
  expect([forkPoint(rival, fourth), forkPoint(fourth, second), forkPoint(second, second)]).toEqual([null, null, null]);
});
