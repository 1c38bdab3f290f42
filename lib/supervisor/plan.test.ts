import { describe, expect, test } from "vitest";
import { afterExit, afterLaunch, nextStep, type Standing } from "./plan";

const wanted = { wanted: true, launchRevision: 3 };
const unwanted = { wanted: false, launchRevision: 3 };
const revised = { wanted: true, launchRevision: 4 };
const running: Standing = { phase: "running", launchRevision: 3, failures: 0, startedAtMs: 0 };
const stopping: Standing = { ...running, phase: "stopping" };
const waiting: Standing = { phase: "waiting", launchRevision: 3, failures: 2, untilMs: 1000 };
const stopped: Standing = { phase: "stopped" };

describe("nextStep", () => {
  test.each([
    ["a new source", wanted, undefined, "launch"],
    ["a resumed source", wanted, stopped, "launch"],
    ["a worker that runs as wished", wanted, running, "none"],
    ["a paused source", unwanted, running, "stop"],
    ["a deleted source", undefined, running, "stop"],
    ["a changed source", revised, running, "stop"],
    ["a changed source whose old worker has not ended", revised, stopping, "none"],
    ["a deleted source whose worker has not ended", undefined, stopping, "none"],
    ["a deleted source without a worker", undefined, waiting, "forget"],
    ["a paused source left by an earlier supervisor", unwanted, undefined, "settle"],
    ["a source paused during its back-off", unwanted, waiting, "settle"],
    ["a paused source at rest", unwanted, stopped, "none"],
    ["a source in its back-off", wanted, waiting, "none"],
    ["a source changed during its back-off", revised, waiting, "launch"],
  ])("%s", (_, wish, standing, step) => {
    expect(nextStep(wish, standing, 999)).toBe(step);
  });

  test("launches when the back-off is over", () => {
    expect(nextStep(wanted, waiting, 1000)).toBe("launch");
  });
});

describe("afterExit", () => {
  function delaysAfter(livesMs: number[]) {
    let standing: Standing | undefined;
    return livesMs.map((livedMs) => {
      standing = afterExit(afterLaunch(wanted, standing, 0), false, livedMs).standing;
      return standing.phase === "waiting" ? standing.untilMs - livedMs : null;
    });
  }

  test("doubles the delay up to a bound", () => {
    expect(delaysAfter(Array(7).fill(50))).toEqual([200, 400, 800, 1600, 3200, 5000, 5000]);
  });

  test("starts afresh after a healthy spell", () => {
    expect(delaysAfter([50, 50, 50, 2000, 50])).toEqual([200, 400, 800, 200, 400]);
  });

  test("starts afresh with a new revision", () => {
    expect(afterLaunch(revised, waiting, 0)).toMatchObject({ failures: 0, launchRevision: 4 });
  });

  test("counts as a crash only a fault that we did not cause", () => {
    expect(afterExit(running, false, 1).status).toBe("crashed");
    expect(afterExit(running, true, 1)).toMatchObject({ status: "stopped", standing: { phase: "waiting" } });
    expect(afterExit(stopping, false, 1)).toEqual({ status: "stopped", standing: stopped });
  });
});
