import { parseLsn, type Lsn } from "../domain/lsn";
import type { UpstreamIdentity } from "../domain/source/upstream-identity";

export type Branch = Pick<UpstreamIdentity, "timeline" | "timelineHistory">;

/** A history file has a line for each ancestor: its number, where it was left, and why. */
function ancestorsOf({ timelineHistory }: Branch): { timeline: number; leftAt: Lsn }[] {
  return Array.from(timelineHistory.matchAll(/^[ \t]*(\d+)\s+([0-9A-F]+\/[0-9A-F]+)/gim), ([, timeline, at = ""]) => ({
    timeline: Number(timeline),
    leftAt: parseLsn(at),
  }));
}

/** Two servers that are promoted apart take the same number, so the history counts too. */
export function isSameBranch(a: Branch, b: Branch): boolean {
  return a.timeline === b.timeline && a.timelineHistory === b.timelineHistory;
}

/** Where `later` left `earlier`; null unless it descends from it. Below that point the two have the same WAL. */
export function forkPoint(earlier: Branch, later: Branch): Lsn | null {
  const [shared, ancestors] = [ancestorsOf(earlier), ancestorsOf(later)];
  const agrees = shared.every(
    ({ timeline, leftAt }, place) => ancestors[place]?.timeline === timeline && ancestors[place].leftAt === leftAt,
  );
  const fork = ancestors[shared.length];
  return agrees && fork?.timeline === earlier.timeline ? fork.leftAt : null;
}
