/**
 * Whether a source goes on unasked when its primary's address leads to a successor. No I/O.
 *
 * Below the fork the two timelines have the same WAL. So if the destination holds nothing from past the fork, and the
 * successor has a slot that is not past the destination, the failover is to the source what a restart is, and the checks
 * of every connection prove the rest. A destination that is past the fork may hold the last copy of a commit. Even where
 * a recovery could show that it does not, that is left to a person.
 */
import { formatLsn, type Lsn } from "../domain/lsn";
import type { Problem } from "../domain/problem";
import type { SourceEvent } from "../domain/source/report";
import type { UpstreamIdentity } from "../domain/source/upstream-identity";
import { slotProblem, type SlotState } from "./slots";
import { areHistoriesKnown, forkPoint } from "./timeline";

export interface FailoverEvidence {
  recorded: UpstreamIdentity;
  found: UpstreamIdentity;
  slot: SlotState | null;
  /** The stream's, in the destination. */
  position: Lsn;
  /** The destination holds no commit from here on, in a copy either. */
  furthest: Lsn;
}

export type FailoverVerdict = { action: "follow"; event: SourceEvent } | { action: "wait" | "fail"; problem: Problem };

const NOT_PROMOTED: Problem = {
  code: "standby_not_promoted",
  message: "The upstream's address leads to a standby that keeps a copy of the source's failover slot.",
  hint: "The source goes on once that is promoted, or the address leads to the primary again.",
};

/** `problem` is how the upstream differs from the one on record. */
export function judgeFailover(problem: Problem, evidence: FailoverEvidence): FailoverVerdict {
  const { recorded, found, slot, position, furthest } = evidence;
  // An address may move before the promotion is done.
  if (problem.code === "primary_demoted" && slot?.isSynced) return { action: "wait", problem: NOT_PROMOTED };
  if (problem.code !== "timeline_changed" || found.isPhysicalReplica) return { action: "fail", problem };

  const fail = (reason: string): FailoverVerdict => ({
    action: "fail",
    problem: { ...problem, message: `${problem.message} ${reason}` },
  });
  const fork = forkPoint(recorded, found);
  if (fork === null)
    return fail(
      areHistoriesKnown(recorded, found)
        ? "That does not descend from the one that was replicated."
        : "It does not give its timelines' history, so nothing shows where they forked.",
    );
  if (furthest > fork)
    return fail(`The destination has reached ${formatLsn(furthest)}, past the fork at ${formatLsn(fork)}.`);
  if (slotProblem("", slot, position)) return fail("It has no slot that could go on from the destination's position.");
  const message = `The upstream failed over to timeline ${found.timeline}, which forked at ${formatLsn(fork)}. The destination holds nothing from past that, and the slot is there, so the source goes on with no copy.`;
  return { action: "follow", event: { level: "info", code: "failover_followed", message } };
}
