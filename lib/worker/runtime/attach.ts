/** Takes a source over in the destination, and proves that the upstream can continue exactly where that left off. */
import { fenceStands, takeOver } from "../../destination/progress/progress";
import { migrateProgressSchema } from "../../destination/progress/schema";
import { formatLsn, parseLsn, type Lsn } from "../../domain/lsn";
import { DefiniteError, TransientError } from "../../domain/problem";
import type { Assignment } from "../../domain/source/assignment";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { SourceEvent } from "../../domain/source/report";
import type { Connection } from "../../postgres/connection";
import { endSessionsOf } from "../../postgres/sessions";
import { judgeFailover } from "../../upstream/failover";
import { identifyUpstream, identityProblem } from "../../upstream/identity";
import { readPosition } from "../../upstream/position";
import { publicationNames, readPublished } from "../../upstream/publishing/publications";
import { restsBelow } from "../../upstream/replica";
import { askForFailover, canFailOver, readSlot, slotProblem, type SlotState } from "../../upstream/slots";
import { upstreamRewound } from "../../upstream/stream/continuity";
import { forkPoint } from "../../upstream/timeline";
import { Ledger, type LedgerHooks } from "../ledger/ledger";
import { checkPublications } from "../monitors/catalog/check-publications";
import { readUpstreamReport } from "../monitors/upstream";
import type { Attaching } from "./attaching";
import { beginGeneration } from "./generation";
import { guardDestination } from "./guard-destination";
import type { Attachment } from "./session";

function checkNotRewound(
  lastReported: NonNullable<Assignment["lastReported"]>,
  generation: number,
  position: Lsn,
): void {
  if (lastReported.generation < generation) return;
  if (lastReported.generation === generation && parseLsn(lastReported.offset) <= position) return;
  throw new DefiniteError({
    code: "destination_rewound",
    message: `The destination had reached ${lastReported.offset} and now ${generation === 0 ? "has no record of this source" : `stands at ${formatLsn(position)}`}. It was restored from a backup, or is another database.`,
    hint: "Correct the address if it is wrong. Otherwise recover the source to refresh every table.",
  });
}

async function usingWalsender<Result>(
  { connections, signal }: Attaching,
  work: (walsender: Connection) => Promise<Result>,
): Promise<Result> {
  const walsender = await connections.openWalsender(signal);
  const result = await work(walsender);
  await walsender.close();
  return result;
}

function standbyBehind(gap: string): TransientError {
  return new TransientError({
    code: "standby_behind",
    message: `The standby has not caught up: ${gap}.`,
    hint: "The source goes on once it has.",
  });
}

/** Gives the event too, where the upstream has failed over and the source may follow. */
async function checkIdentity(
  { worker, upstream }: Attaching,
  walsender: Connection,
  ledger: Ledger,
  isNewGeneration: boolean,
): Promise<{ identity: UpstreamIdentity; failover: SourceEvent | null }> {
  const { position } = await readPosition(upstream);
  const found = await identifyUpstream(walsender);
  const recorded = worker.assignment.upstreamIdentity;
  if (!recorded) worker.adoptIdentity(found);
  const problem = recorded && identityProblem(recorded, found);
  if (!problem) return { identity: found, failover: null };
  // A standby that restarts replays again what it had replayed before, which may begin on an earlier timeline.
  const fork = problem.code === "timeline_changed" && found.isPhysicalReplica ? forkPoint(found, recorded) : null;
  if (fork !== null && position <= fork)
    throw standbyBehind(`it is on timeline ${found.timeline}, and had reached timeline ${recorded.timeline}`);
  // The destination's positions are then those of a slot that has been given up.
  if (isNewGeneration) throw new DefiniteError(problem);

  const slot = await readSlot(upstream, worker.assignment.slot);
  const verdict = judgeFailover(problem, {
    recorded,
    found,
    slot,
    position: ledger.position,
    furthest: ledger.furthestOffset,
  });
  if (verdict.action === "follow") return { identity: found, failover: verdict.event };
  throw verdict.action === "wait" ? new TransientError(verdict.problem) : new DefiniteError(verdict.problem);
}

async function checkSlotAndPosition(
  { worker, upstream }: Attaching,
  ledger: Ledger,
): Promise<{ slot: SlotState | null; position: Lsn }> {
  const reached = ledger.furthestOffset;
  const { position, isStandby } = await readPosition(upstream);
  const gap = `it stands at ${formatLsn(position)}, before the destination's ${formatLsn(reached)}`;
  if (position < reached && (!isStandby || (await restsBelow(upstream, reached)))) throw upstreamRewound(gap);
  const slot = await readSlot(upstream, worker.assignment.slot);
  const problem = slotProblem(worker.assignment.slot, slot, ledger.position);
  if (problem) throw new DefiniteError(problem);
  if (position < reached) throw standbyBehind(gap);
  return { slot, position };
}

export async function attach(attaching: Attaching, hooks: LedgerHooks): Promise<Attachment> {
  const { worker, connections, writer, upstream } = attaching;
  const { assignment } = worker;

  // A worker goes on from its own fence with the store down, but takes another's only on the store's word.
  if (!worker.fence || !(await fenceStands(writer, worker.fence))) await worker.confirmLease();
  await endSessionsOf(writer, connections.applicationName);
  await migrateProgressSchema(writer);
  const progress = await takeOver(writer, assignment.id, assignment.definition.name);
  worker.fence = progress.fence;
  const ledger = await Ledger.open(writer, progress, hooks);
  await guardDestination(attaching, ledger, progress.generation);
  for (const known of [worker.reached, assignment.lastReported])
    if (known && known.generation >= assignment.generation)
      checkNotRewound(known, progress.generation, progress.position);

  await endSessionsOf(upstream, connections.applicationName);
  const isNewGeneration = progress.generation < assignment.generation;
  const { identity, failover } = await usingWalsender(attaching, (walsender) =>
    checkIdentity(attaching, walsender, ledger, isNewGeneration),
  );
  const isStandby = identity.isPhysicalReplica;
  const publicationOids = isNewGeneration
    ? await beginGeneration(attaching, ledger, isStandby)
    : progress.publicationOids;
  const { slot, position } = await checkSlotAndPosition(attaching, ledger);
  const recorded = worker.assignment.upstreamIdentity;
  if (recorded && !recorded.databaseOid) worker.adoptIdentity({ ...recorded, databaseOid: identity.databaseOid });
  await worker.readSavedRows(writer);
  const names = publicationNames(assignment.slot, assignment.definition);
  checkPublications(names, publicationOids, (await readPublished(upstream, names, [])).oids);
  if (failover) await worker.followFailover(identity, failover);
  if (!slot?.isFailover && canFailOver(upstream, isStandby))
    await usingWalsender(attaching, (walsender) => askForFailover(walsender, assignment.slot));

  return {
    ledger,
    generation: assignment.generation,
    identity,
    publicationOids,
    guard: attaching.guard,
    knownPosition: position,
    upstream: await readUpstreamReport(upstream, identity, slot),
  };
}
