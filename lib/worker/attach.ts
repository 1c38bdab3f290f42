/** Takes a source over in the destination, and proves that the upstream can continue exactly where that left off. */
import { readParkedBytes } from "../destination/parking";
import { beginGenerationStatement, readExports, takeOver } from "../destination/progress";
import { migrateProgressSchema } from "../destination/schema";
import { dropScratchTables } from "../destination/scratch-tables";
import type { Assignment, UpstreamIdentity } from "../domain/assignment";
import { formatLsn, parseLsn, type Lsn } from "../domain/lsn";
import { DefiniteError, TransientError } from "../domain/problem";
import type { Connection } from "../postgres/connection";
import { endSessionsOf } from "../postgres/sessions";
import { upstreamRewound } from "../upstream/continuity";
import { identifyUpstream, identityProblem } from "../upstream/identity";
import { publicationDropped } from "../upstream/logical-stream";
import { readPosition } from "../upstream/position";
import { createOwnPublications, publicationNames, readPublished } from "../upstream/publications";
import { createSlot, dropSlotIfExists, readSlot, slotProblem } from "../upstream/slots";
import { Ledger, type LedgerHooks } from "./ledger";
import { readUpstreamReport } from "./monitor";
import type { Servers } from "./servers";
import type { Attachment, WorkerContext } from "./session";
import { whileSlotIsCreated } from "./slot-wait";
import { pause } from "./waiting";

const REPLAY_POLL_MS = 100;

export interface Attaching {
  worker: WorkerContext;
  servers: Servers;
  writer: Connection;
  upstream: Connection;
  signal: AbortSignal;
}

function checkNotRewound({ lastReported }: Assignment, generation: number, position: Lsn): void {
  if (!lastReported || lastReported.generation < generation) return;
  if (lastReported.generation === generation && parseLsn(lastReported.offset) <= position) return;
  throw new DefiniteError({
    code: "destination_rewound",
    message: `The destination had reached ${lastReported.offset} and now ${generation === 0 ? "has no record of this source" : `stands at ${formatLsn(position)}`}. It was restored from a backup, or is another database.`,
    hint: "Correct the address if it is wrong. Otherwise recover the source to refresh every table.",
  });
}

export function checkPublications(
  names: readonly string[],
  recorded: readonly number[],
  found: readonly (number | null)[],
): void {
  for (const [place, name] of names.entries())
    if (found[place] !== recorded[place])
      throw publicationDropped(`${name} ${found[place] === null ? "does not exist" : "was made again"}`);
}

/** A standby shows a new publication only once it has replayed it. */
async function awaitPublications(
  { worker, upstream, signal }: Attaching,
  names: string[],
  isStandby: boolean,
): Promise<number[]> {
  for (;;) {
    const { oids } = await readPublished(upstream, names);
    if (oids.every((oid) => oid !== null)) {
      worker.warnings.delete("waiting_for_replay");
      return oids;
    }
    if (!isStandby) throw publicationDropped(`${names.join(" or ")} does not exist`);
    worker.warnings.set("waiting_for_replay", {
      code: "waiting_for_replay",
      message: `The standby does not show publication ${names.join(" and ")} yet.`,
      hint: "Check that it is connected to its primary and that replay is not paused.",
    });
    await pause(REPLAY_POLL_MS, signal);
  }
}

/** A slot of this name that the destination does not know is an earlier generation's, or was never used. */
async function beginGeneration(attaching: Attaching, ledger: Ledger, identity: UpstreamIdentity): Promise<number[]> {
  const { worker, servers, upstream, writer, signal } = attaching;
  const { slot, definition, generation } = worker.assignment;
  await dropSlotIfExists(upstream, slot);
  if (definition.publication === null)
    await servers.primaries.use(signal, (primary) => createOwnPublications(primary, slot));
  const oids = await awaitPublications(attaching, publicationNames(slot, definition), identity.isPhysicalReplica);

  const walsender = await servers.openWalsender(signal);
  const position = await whileSlotIsCreated(
    {
      servers,
      signal,
      isStandby: identity.isPhysicalReplica,
      canWakePrimary: definition.primary_url !== null,
      show: (obstacle) => (obstacle ? worker.warnings.set("slot", obstacle) : worker.warnings.delete("slot")),
    },
    walsender,
    () => createSlot(walsender, slot, "LOGICAL pgoutput NOEXPORT_SNAPSHOT"),
  );
  await walsender.close();

  await ledger.update(writer, () => ({
    statements: [beginGenerationStatement(ledger.fence, generation, oids)],
    reached: { position, lastCommit: null },
  }));
  ledger.lastCommit = null;
  worker.addEvent({ level: "info", code: "slot_created", message: `Created slot ${slot} at ${formatLsn(position)}.` });
  return oids;
}

async function checkIdentity({ worker, servers, signal }: Attaching): Promise<UpstreamIdentity> {
  const walsender = await servers.openWalsender(signal);
  const identity = await identifyUpstream(walsender);
  await walsender.close();
  const recorded = worker.assignment.upstreamIdentity;
  const problem = recorded && identityProblem(recorded, identity);
  if (problem) throw new DefiniteError(problem);
  if (!recorded) worker.adoptIdentity(identity);
  return identity;
}

async function checkSlotAndPosition({ worker, upstream }: Attaching, position: Lsn): Promise<Lsn> {
  const { slot } = worker.assignment;
  const problem = slotProblem(slot, await readSlot(upstream, slot), position);
  if (problem) throw new DefiniteError(problem);
  const now = await readPosition(upstream);
  if (now.position >= position) return now.position;
  const gap = `it stands at ${formatLsn(now.position)}, before the destination's ${formatLsn(position)}`;
  if (!now.isStandby) throw upstreamRewound(gap);
  // A standby that restarts replays again what it had replayed before.
  throw new TransientError({
    code: "standby_behind",
    message: `The standby has not caught up: ${gap}.`,
    hint: "The source goes on once it has.",
  });
}

export async function attach(attaching: Attaching, hooks: LedgerHooks): Promise<Attachment> {
  const { worker, servers, writer, upstream } = attaching;
  const { assignment } = worker;

  await endSessionsOf(writer, servers.applicationName);
  await migrateProgressSchema(writer);
  const progress = await takeOver(writer, assignment.id, assignment.definition.name);
  const ledger = new Ledger(progress, await readExports(writer, assignment.id), hooks);
  const isRecovering = assignment.generation > (assignment.lastReported?.generation ?? 0);
  if (!isRecovering) checkNotRewound(assignment, progress.generation, progress.position);
  const parkedBytes = await readParkedBytes(writer, assignment.id);
  for (const table of ledger.exports) table.parkedBytes = parkedBytes.get(table.id) ?? 0;
  await servers.loaders.use(attaching.signal, (loader) =>
    dropScratchTables(
      loader,
      ledger.exports.map(({ id }) => id),
    ),
  );

  await endSessionsOf(upstream, servers.applicationName);
  const identity = await checkIdentity(attaching);
  const isNewGeneration = progress.generation < assignment.generation;
  const publicationOids = isNewGeneration
    ? await beginGeneration(attaching, ledger, identity)
    : progress.publicationOids;
  const knownPosition = await checkSlotAndPosition(attaching, ledger.position);
  const names = publicationNames(assignment.slot, assignment.definition);
  checkPublications(names, publicationOids, (await readPublished(upstream, names)).oids);

  return {
    ledger,
    generation: assignment.generation,
    identity,
    publicationOids,
    knownPosition,
    upstream: await readUpstreamReport(upstream, identity, await readSlot(upstream, assignment.slot)),
  };
}
