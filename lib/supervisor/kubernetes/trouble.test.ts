import { describe, expect, test } from "vitest";
import type { WantedWorker } from "../../store/workers/supervision";
import { deploymentName } from "./deployment";
import { launcherFailed, newsOf, podProblem } from "./trouble";

const pod = (status: object, metadata = {}) => ({ metadata: { name: "p", ...metadata }, status });
const container = (state: object, lastState = {}) => ({ containerStatuses: [{ name: "worker", state, lastState }] });
const killed = { terminated: { exitCode: 137, reason: "OOMKilled" } };

describe("podProblem", () => {
  test.each([
    ["a pod that is being made", pod(container({ waiting: { reason: "ContainerCreating" } })), undefined],
    ["a pod that runs again", pod(container({ running: {} }, killed)), undefined],
    ["an evicted pod", pod({ phase: "Failed", ...container(killed) }), undefined],
    ["a pod that is being removed", pod(container(killed), { deletionTimestamp: new Date() }), undefined],
    [
      "no room",
      pod({ conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "0/3 nodes" }] }),
      "The worker's pod p has no node (Unschedulable: 0/3 nodes).",
    ],
    [
      "no image",
      pod(container({ waiting: { reason: "ImagePullBackOff", message: "not found" } })),
      "The worker's pod p cannot start (ImagePullBackOff: not found).",
    ],
    [
      "a crash loop",
      pod(container({ waiting: { reason: "CrashLoopBackOff" } }, killed)),
      "The worker's pod p is in CrashLoopBackOff, and last ended with code 137 (OOMKilled).",
    ],
  ])("%s", (_, found, message) => {
    expect(podProblem({}, [found])?.message).toBe(message);
  });

  test("a pod that the API refuses", () => {
    const conditions = [{ type: "ReplicaFailure", status: "True", message: "exceeded quota" }];
    expect(podProblem({ status: { conditions } }, [])?.message).toContain("exceeded quota");
  });
});

describe("newsOf", () => {
  const problem = launcherFailed("forbidden");
  const source = { wanted: true, isLeased: false, workerStatus: "starting", error: null };

  test.each([
    ["trouble", {}, problem, true, "crashed"],
    ["trouble that is on record", { error: problem }, problem, true, undefined],
    ["trouble while an older pod works", { isLeased: true }, problem, true, undefined],
    ["the end of trouble", { error: problem }, null, true, "starting"],
    ["a paused source whose pod is ending", { wanted: false }, null, true, undefined],
    ["a paused source whose pod left no word", { wanted: false }, null, false, "stopped"],
  ])("%s", (_, differences, found, hasPod, status) => {
    expect(newsOf({ ...source, ...differences } as WantedWorker, found, hasPod)?.status).toBe(status);
  });
});

test.each(["_", "-a_", "x".repeat(63)])("the source %s gets a name that Kubernetes takes", (name) => {
  expect(deploymentName({ name, sourceId: crypto.randomUUID() })).toMatch(/^[a-z][a-z0-9-]{0,44}[a-z0-9]$/);
});
