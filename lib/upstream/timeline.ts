import { parseLsn, type Lsn } from "../domain/lsn";
import type { UpstreamIdentity } from "../domain/source/upstream-identity";

export type Branch = Pick<UpstreamIdentity, "timeline" | "timelineHistory">;

/** A history file has a line for each ancestor: its number, where it was left, and why. */
function ancestorsOf(history: string): { timeline: number; leftAt: Lsn }[] {
  return Array.from(history.matchAll(/^[ \t]*(\d+)\s+([0-9A-F]+\/[0-9A-F]+)/gim), ([, timeline, at = ""]) => ({
    timeline: Number(timeline),
    leftAt: parseLsn(at),
  }));
}

export function areHistoriesKnown(a: Branch, b: Branch): boolean {
  return a.timelineHistory !== null && b.timelineHistory !== null;
}

/**
 * Two servers that are promoted apart take the same number, so the history counts too. Without it they are told apart as
 * a restored server is, by the commits that the slot sends again.
 */
export function isSameBranch(a: Branch, b: Branch): boolean {
  return a.timeline === b.timeline && (a.timelineHistory === b.timelineHistory || !areHistoriesKnown(a, b));
}

/** Where `later` left `earlier`; null unless it is known to descend from it. Below that point the two have the same WAL. */
export function forkPoint(earlier: Branch, later: Branch): Lsn | null {
  if (earlier.timelineHistory === null || later.timelineHistory === null) return null;
  const [shared, ancestors] = [ancestorsOf(earlier.timelineHistory), ancestorsOf(later.timelineHistory)];
  const agrees = shared.every(
    ({ timeline, leftAt }, place) => ancestors[place]?.timeline === timeline && ancestors[place].leftAt === leftAt,
  );
  const fork = ancestors[shared.length];
  return agrees && fork?.timeline === earlier.timeline ? fork.leftAt : null;
}
