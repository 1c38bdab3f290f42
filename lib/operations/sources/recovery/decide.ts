/**
 * Whether a source can go on where it stands. It can if the server has every commit that the destination holds, and its
 * slot will send every commit that the destination lacks. What is not proved means a new copy. No I/O.
 *
 * Up to the point where a new timeline forked, the two histories are one. A position past that point may have been read
 * on either: a stream lives through its standby's promotion, and a primary that dies may have sent us more than it sent
 * its successor. The slot tells which. What it has not confirmed it sends again, and that must end with the very commit
 * that the destination took last. What it has confirmed past the fork it confirmed on this timeline, and to us, provided
 * that it was not made anew there: so it must date from before the fork, or the server must not have stopped since.
 */

import type { RecordedProgress } from "../../../destination/progress/generation";
import { formatLsn, parseLsn, type Lsn } from "../../../domain/lsn";
import type { Problem } from "../../../domain/problem";
import type { Assignment } from "../../../domain/source/assignment";
import type { UpstreamIdentity } from "../../../domain/source/upstream-identity";
import type { RecoveryDecision } from "../../../domain/views/standby-view";
import { slotProblem, type SlotState } from "../../../upstream/slots";
import { isSameCommit } from "../../../upstream/stream/continuity";
import { areHistoriesKnown, forkPoint, isSameBranch } from "../../../upstream/timeline";

type Begin = NonNullable<RecordedProgress["lastCommit"]>;

export interface Evidence {
  source: Pick<Assignment, "slot" | "generation" | "lastReported" | "upstreamIdentity"> & { error?: Problem | null };
  destination: RecordedProgress | null;
  upstream: {
    identity: UpstreamIdentity;
    /** Of the same cluster as the one that was replicated. */
    isOtherDatabase: boolean;
    /** It has been running since the worker last reported from it. */
    isSameRun: boolean;
    position: Lsn;
    slot: SlotState | null;
    publicationOids: (number | null)[];
  };
}

/** Continues, if the newest commit that the slot sends below the destination's position is `awaited`. */
export interface Provisional extends RecoveryDecision {
  awaited?: Begin | null;
}

function resnapshot(reason: string): RecoveryDecision {
  return { method: "resnapshot", reason };
}

export function furthestOf({ position, copiedAt }: RecordedProgress): Lsn {
  return copiedAt > position ? copiedAt : position;
}

function isRewound({ source: { generation, lastReported } }: Evidence, stored: RecordedProgress): boolean {
  if (!lastReported || lastReported.generation < generation) return false;
  return stored.generation < generation || stored.position < parseLsn(lastReported.offset);
}

function whyContinue({ source, upstream }: Evidence, stored: RecordedProgress, fork: Lsn | null): string {
  const { identity, slot } = upstream;
  const goesOn = `slot ${source.slot} has every change after the destination's position, ${formatLsn(stored.position)}.`;
  if (fork === null) return `The upstream has the history that was replicated, and ${goesOn}`;
  const timeline = `timeline ${identity.timeline}, which forked at ${formatLsn(fork)}`;
  const event = identity.isPhysicalReplica
    ? `The standby has followed ${timeline}`
    : slot?.isSynced && !source.upstreamIdentity?.isPhysicalReplica
      ? `The new primary has the source's failover slot and is on ${timeline}`
      : `The upstream was promoted to ${timeline}`;
  return `${event}. It has every commit that the destination holds, and ${goesOn}`;
}

export function decideRecovery(evidence: Evidence): Provisional {
  const { source, destination: stored, upstream } = evidence;
  const { identity, slot } = upstream;
  const recorded = source.upstreamIdentity ?? identity;
  if (recorded.systemIdentifier !== identity.systemIdentifier)
    return resnapshot("The upstream is another cluster, where the source's positions mean nothing.");
  if (upstream.isOtherDatabase) return resnapshot("The upstream is another database than the one that was replicated.");
  if (source.lastReported && (!stored || isRewound(evidence, stored)))
    return resnapshot("The destination is behind what it had reported: it was restored, or has lost its records.");
  if (!stored || stored.generation < source.generation)
    return resnapshot("The source has no slot to continue from yet.");

  const fork = forkPoint(recorded, identity);
  if (fork === null && !isSameBranch(recorded, identity))
    return resnapshot(
      areHistoriesKnown(recorded, identity)
        ? `The upstream's timeline ${identity.timeline} does not descend from the timeline ${recorded.timeline} that was replicated.`
        : `The upstream does not give its timelines' history, so nothing shows where timeline ${identity.timeline} left the timeline ${recorded.timeline} that was replicated.`,
    );
  const furthest = furthestOf(stored);
  if (upstream.position < furthest)
    return resnapshot(
      `The upstream stands at ${formatLsn(upstream.position)}, before the destination's ${formatLsn(furthest)}, so the destination may hold commits that the upstream does not have.`,
    );
  const problem = slotProblem(source.slot, slot, stored.position);
  if (problem || !slot) return resnapshot(problem?.message ?? "");
  // One that was renamed and renamed back has its OID, but the slot cannot send what was written in between.
  const wasMissed = source.error?.code === "publication_dropped";
  if (wasMissed || upstream.publicationOids.some((oid, place) => oid !== stored.publicationOids[place]))
    return resnapshot("A publication of the source was dropped or renamed, so changes may have gone unsent.");
  if (fork !== null && furthest > fork && !upstream.isSameRun && (stored.copiedAt > fork || slot.restart > fork))
    return resnapshot(
      `The destination has reached ${formatLsn(furthest)}, past the fork of timeline ${identity.timeline} at ${formatLsn(fork)}, and nothing shows on which timeline that was read.`,
    );

  const { lastCommit } = stored;
  return {
    method: "continue",
    reason: whyContinue(evidence, stored, fork),
    awaited: lastCommit && lastCommit.commitLsn >= slot.confirmedFlush ? lastCommit : null,
  };
}

/** `sent` is the newest commit that the slot sends below the destination's position. */
export function confirmRecovery({ method, reason, awaited = null }: Provisional, sent: Begin | null): RecoveryDecision {
  if (isSameCommit(awaited, sent)) return { method, reason };
  return resnapshot(
    awaited && (!sent || sent.commitLsn <= awaited.commitLsn)
      ? `The destination holds a commit, at ${formatLsn(awaited.commitLsn)}, that the upstream never had or has lost.`
      : `The upstream has a commit at ${formatLsn(sent?.commitLsn ?? 0n)}, which the destination has passed without seeing it.`,
  );
}

/** For a new copy. True unless the upstream provably has every commit that the destination holds. */
export function mayLackCommits({ source, destination: stored, upstream }: Evidence): boolean {
  const { identity, slot } = upstream;
  const recorded = source.upstreamIdentity ?? identity;
  const isSameDatabase = recorded.systemIdentifier === identity.systemIdentifier && !upstream.isOtherDatabase;
  if (!isSameDatabase || (!recorded.databaseOid && !slot) || source.error?.code === "upstream_replaced") return true;
  const fork = forkPoint(recorded, identity);
  const furthest = stored ? furthestOf(stored) : parseLsn(source.lastReported?.offset ?? "0/0");
  if (upstream.position < furthest || (fork === null && !isSameBranch(recorded, identity))) return true;
  // A server that has been stopped may have been restored meanwhile, and have written past the destination since.
  return !upstream.isSameRun && (fork === null || fork < furthest);
}
