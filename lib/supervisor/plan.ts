import { backoffMs, type Backoff } from "../domain/backoff";

export interface Wish {
  wanted: boolean;
  launchRevision: number;
}

export type Standing =
  | { phase: "running" | "stopping"; launchRevision: number; failures: number; startedAtMs: number }
  | { phase: "waiting"; launchRevision: number; failures: number; untilMs: number }
  | { phase: "stopped" };

export type Step = "launch" | "stop" | "settle" | "forget" | "none";

const RESTART_BACKOFF: Backoff = { firstMs: 200, longestMs: 5000 };
/** A process that lived this long starts its back-off afresh. */
const HEALTHY_SPELL_MS = 2000;

/**
 * The next step for one source. `wish` is absent once the source is gone, and `standing` until we first act on it.
 * "settle" records as stopped a source that has no worker, whatever an earlier supervisor last said of it.
 */
export function nextStep(wish: Wish | undefined, standing: Standing | undefined, nowMs: number): Step {
  if (standing?.phase === "stopping") return "none";
  if (standing?.phase === "running")
    return wish?.wanted && wish.launchRevision === standing.launchRevision ? "none" : "stop";
  if (!wish) return "forget";
  if (!wish.wanted) return standing?.phase === "stopped" ? "none" : "settle";
  // A new revision is somebody's attempt to mend the cause, so it does not sit out the back-off.
  const backingOff =
    standing?.phase === "waiting" && standing.launchRevision === wish.launchRevision && nowMs < standing.untilMs;
  return backingOff ? "none" : "launch";
}

export function afterLaunch({ launchRevision }: Wish, before: Standing | undefined, nowMs: number): Standing {
  const failures = before?.phase === "waiting" && before.launchRevision === launchRevision ? before.failures : 0;
  return { phase: "running", launchRevision, failures, startedAtMs: nowMs };
}

/** A clean exit that we did not ask for backs off too, so that no cause can make workers start in a tight loop. */
export function afterExit(
  before: Standing,
  clean: boolean,
  nowMs: number,
): { standing: Standing; status: "stopped" | "crashed" } {
  if (before.phase !== "running") return { standing: { phase: "stopped" }, status: "stopped" };
  const { failures, delayMs } = nextRestart(before.failures, nowMs - before.startedAtMs);
  return {
    standing: { phase: "waiting", launchRevision: before.launchRevision, failures, untilMs: nowMs + delayMs },
    status: clean ? "stopped" : "crashed",
  };
}

/** When to start again a process that ended after `livedMs`, with `failuresBefore` early ends in a row behind it. */
export function nextRestart(failuresBefore: number, livedMs: number): { failures: number; delayMs: number } {
  const failures = livedMs >= HEALTHY_SPELL_MS ? 1 : failuresBefore + 1;
  return { failures, delayMs: backoffMs(RESTART_BACKOFF, failures) };
}
