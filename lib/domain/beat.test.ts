import { expect, test } from "vitest";
import { msUntilBeat } from "./beat";

test("periods meet on a beat, and a timer that fires early waits for the next one", () => {
  expect([msUntilBeat(500, 1700), msUntilBeat(1000, 1700)]).toEqual([300, 300]);
  expect([msUntilBeat(500, 1999), msUntilBeat(500, 2000), msUntilBeat(500, 2003)]).toEqual([501, 500, 497]);
});
