/** Looks at the servers that a recovery would use, and changes nothing on them. */
import { readRecordedProgress, type RecordedProgress } from "../../../destination/progress/generation";
import { listOwnedTables } from "../../../destination/progress/ownership";
import { workerApplicationName } from "../../../domain/names";
import { Refusal, messageOf } from "../../../domain/problem";
import type { ProblemCode } from "../../../domain/problem-codes";
import { rulesOf } from "../../../domain/source/rules";
import type { UpstreamIdentity } from "../../../domain/source/upstream-identity";
import type { Definition } from "../../../domain/source/definition";
import type { OtherUpstream, RecoveryDecision } from "../../../domain/views/standby-view";
import type { DefinitionView, PreflightCheck } from "../../../domain/views/view";
import { endSessionsOf } from "../../../postgres/sessions";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { isWorkerWanted, withoutUrls, type SourceRow } from "../../../store/sources/sources";
import { readStartTime } from "../../../upstream/identity";
import { readPosition } from "../../../upstream/position";
import { publicationNames, readPublished } from "../../../upstream/publishing/publications";
import { restsBelow } from "../../../upstream/replica";
import { findAbsentStandbys, readSlot } from "../../../upstream/slots";
import { peekLastCommit } from "../../../upstream/stream/continuity";
import { forkPoint, isSameBranch } from "../../../upstream/timeline";
import { orCheck, refuseOnError } from "../../preflight/check";
import { checkDistinct } from "../../preflight/destination-server";
import { checkPrimaryAddress, checkStandbyDefinition, resolveHorizonGuard } from "../../preflight/standby";
import { checkUpstreamSettings, probeReplication } from "../../preflight/upstream-server";
import { checkVersion } from "../../preflight/versions";
import { RequestConnections, type Server } from "../connections/request-connections";
import { refuseIfDestination } from "../new-connection";
import { confirmRecovery, decideRecovery, furthestOf, mayLackCommits, type Evidence } from "./decide";
import { describeOtherUpstream, describeRows } from "./other-upstream";

export type NewAddresses = Partial<Pick<Definition, "upstream_url" | "primary_url">>;

export interface Assessment extends RecoveryDecision {
  /** What the source is to be. */
  definition: Definition;
  view: DefinitionView;
  identity: UpstreamIdentity;
  /** Tells the upstream's database from every other, under any address. */
  upstreamKey: string;
  storedGeneration: number;
  otherUpstream: OtherUpstream | null;
  /** The database of this server, other than the upstream's, in which the source still has its slot. */
  formerDatabase: string | null;
  savesRows: boolean;
  /** The tables whose copies the destination has on record. */
  recordedExportIds: Set<string>;
}

/** A pool that is full now may have room once the source's own old slot and connections are gone. */
const POOL_CHECKS: readonly ProblemCode[] = ["replication_slots", "wal_senders"];

function conflict(code: ProblemCode, message: string, hint: string): Refusal {
  return new Refusal(409, { code, message, hint });
}

/** A primary needs neither another's address nor a guard. One that has become a standby gets the default guard. */
async function adaptToRole(source: SourceRow, definition: Definition, upstream: Server): Promise<Definition> {
  if (!upstream.isStandby) return { ...definition, primary_url: null, horizon_guard: "off" };
  if (definition.primary_url === null) return { ...definition, horizon_guard: "off" };
  if (source.definition.primary !== null) return definition;
  return { ...definition, horizon_guard: await resolveHorizonGuard(upstream, { ...definition, horizon_guard: null }) };
}

/** Tells whether the upstream is another database of the cluster that was replicated, and where the source's slot then is. */
async function findFormerDatabase(
  source: SourceRow,
  upstream: Server,
  identity: UpstreamIdentity,
): Promise<{ isOtherDatabase: boolean; formerDatabase: string | null }> {
  const recorded = source.upstreamIdentity ?? identity;
  const [slot] = await upstream.connection.rows<{ oid: number; database: string }>(
    "SELECT datoid AS oid, database FROM pg_replication_slots WHERE slot_name = $1 AND datoid IS NOT NULL",
    [source.slot],
  );
  const replicated = recorded.databaseOid ?? slot?.oid;
  const isOtherDatabase =
    recorded.systemIdentifier === identity.systemIdentifier &&
    (replicated
      ? replicated !== identity.databaseOid
      : source.definition.upstream.database !== upstream.endpoint.database);
  return { isOtherDatabase, formerDatabase: isOtherDatabase && slot && slot.oid === replicated ? slot.database : null };
}

function otherDatabase(source: SourceRow, other: OtherUpstream): Refusal {
  const { database } = source.definition.upstream;
  const what = database === other.database ? "another that now has its name" : `not ${other.database}`;
  return conflict(
    "other_database",
    `The source replicated the database ${database} of this cluster, ${what}. ${describeRows(other)}`,
    "Correct the address. To replace the copy with this database's rows, ask again with other_database (--other-database).",
  );
}

async function gather(
  source: SourceRow,
  definition: Definition,
  { connection }: Server,
  identity: UpstreamIdentity,
  destination: Server,
  isOtherDatabase: boolean,
): Promise<Evidence> {
  const { progress } = source;
  // A walsender may outlive its worker for a while, and would pass for one that is proving the slot.
  if (!isWorkerWanted(source)) await endSessionsOf(connection, workerApplicationName(source.id));
  // In the order in which a running worker moves them, the last first, so that none seems to have overtaken another.
  const slot = await readSlot(connection, source.slot);
  const stored = await readRecordedProgress(destination.connection, source.id);
  return {
    source: { ...source, lastReported: progress && { ...progress, offset: progress.offset_committed } },
    destination: stored,
    upstream: {
      identity,
      isOtherDatabase,
      slot,
      position: (await readPosition(connection)).position,
      isSameRun: (await readStartTime(connection)) === progress?.upstream.started_at,
      publicationOids: (await readPublished(connection, publicationNames(source.slot, definition), [])).oids,
    },
  };
}

/** Refuses while waiting may spare the copy, or while the slot is not the source's to use or drop. */
async function refuseIfUnready(
  source: SourceRow,
  upstream: Server,
  evidence: Evidence,
  isSlotElsewhere: boolean,
): Promise<void> {
  const { identity, slot, position } = evidence.upstream;
  const recorded = source.upstreamIdentity ?? identity;
  const isSameCluster = recorded.systemIdentifier === identity.systemIdentifier;
  const isNameInUse = await upstream.connection.execute("SELECT FROM pg_replication_slots WHERE slot_name = $1", [
    source.slot,
  ]);
  // The process that synchronizes a standby's copy of the slot holds it for a moment in each round.
  const isStandbysCopy = upstream.isStandby && slot?.isSynced === true;
  const isAnothers = !isStandbysCopy && slot?.reader != null && slot.reader !== workerApplicationName(source.id);
  if (isAnothers || (isNameInUse > 0 && !isSlotElsewhere && !(slot && isSameCluster)))
    throw conflict(
      "slot_in_use",
      `The upstream has a slot named ${source.slot} that ${isAnothers ? "another program is reading" : "is not this source's"}.`,
      "If nothing else needs it, drop it with pg_drop_replication_slot() and recover again.",
    );
  if (!upstream.isStandby || !slot) return;
  if (isStandbysCopy)
    throw conflict(
      "standby_not_promoted",
      "This standby keeps a copy of the source's failover slot, which can be read only after a promotion.",
      "Promote it and recover again, or give the address of the primary.",
    );
  const furthest = evidence.destination ? furthestOf(evidence.destination) : 0n;
  const mayCatchUp = isSameBranch(recorded, identity) || position <= (forkPoint(identity, recorded) ?? 0n);
  if (position < furthest && mayCatchUp && !(await restsBelow(upstream.connection, furthest)))
    throw conflict(
      "standby_behind",
      "The standby has not yet replayed all that the destination holds.",
      "Recover again once it has caught up with its primary.",
    );
}

function refuseIfUnpublished({ publication }: Definition, { upstream }: Evidence): void {
  if (publication !== null && upstream.publicationOids[0] === null)
    throw conflict(
      "publication",
      `The upstream has no publication ${publication}. It is not Tidemark's own, so Tidemark cannot make it again.`,
      "Create it on the primary, with its tables, then recover again.",
    );
}

async function decide(source: SourceRow, upstream: Server, evidence: Evidence): Promise<RecoveryDecision> {
  const provisional = decideRecovery(evidence);
  const { method, reason } = provisional;
  const stored: RecordedProgress | null = evidence.destination;
  const { slot } = evidence.upstream;
  // A worker that is reading the slot makes this proof itself.
  if (method !== "continue" || !stored || slot?.reader != null || slot?.confirmedFlush === stored.position)
    return { method, reason };
  const obstacle = await findAbsentStandbys(upstream.connection, slot);
  if (obstacle) throw new Refusal(409, obstacle);
  try {
    const publications = publicationNames(source.slot, source.definition);
    return confirmRecovery(
      provisional,
      await peekLastCommit(upstream.connection, source.slot, publications, stored.position),
    );
  } catch (error) {
    const state = sqlStateOf(error);
    // These say that the slot is unusable. Anything else may pass, and is no reason for a copy.
    if (state !== SQLSTATE.notInPrerequisiteState && state !== SQLSTATE.undefinedObject) throw error;
    return { method: "resnapshot", reason: `Slot ${source.slot} cannot be read: ${messageOf(error)}.` };
  }
}

async function checkPrimary(
  servers: RequestConnections,
  upstream: Server,
  identity: UpstreamIdentity,
): Promise<{ checks: PreflightCheck[]; primary: Server | null }> {
  const checks: PreflightCheck[] = [];
  const primary = await orCheck(checks, () => servers.open("primary"));
  if (primary) checks.push(await checkPrimaryAddress(upstream, identity, primary));
  return { checks, primary };
}

export interface RecoveryOrder {
  addresses: NewAddresses;
  allowsOtherDatabase: boolean;
  /** The source's, by name. */
  tables: ReadonlySet<string>;
}

export function assessRecovery(source: SourceRow, before: Definition, order: RecoveryOrder): Promise<Assessment> {
  const { addresses, tables } = order;
  const asked = { ...before, ...addresses };
  return RequestConnections.using(asked, async (servers) => {
    const [upstream, destination] = await Promise.all([servers.open("upstream"), servers.open("destination")]);
    refuseIfDestination(source, upstream, destination.databaseKey);
    const { identity, check: replication } = await probeReplication(upstream, asked.upstream_url);
    const definition = await adaptToRole(source, asked, upstream);
    refuseOnError([
      checkVersion("upstream", upstream.connection.versionNumber, upstream.isStandby),
      replication,
      ...(await checkUpstreamSettings(upstream, null)).filter(({ code }) => !POOL_CHECKS.includes(code)),
      await checkDistinct(upstream, identity, destination),
    ]);
    if (!identity) throw new Error("the upstream has no identity, yet no check failed");

    const { isOtherDatabase, formerDatabase } = await findFormerDatabase(source, upstream, identity);
    const isOtherCluster = (source.upstreamIdentity ?? identity).systemIdentifier !== identity.systemIdentifier;
    const kind = isOtherCluster ? "cluster" : isOtherDatabase && "database";
    const otherUpstream = kind
      ? await describeOtherUpstream(kind, upstream, destination, tables, rulesOf(source))
      : null;
    if (otherUpstream && isOtherDatabase && !order.allowsOtherDatabase) throw otherDatabase(source, otherUpstream);

    const evidence = await gather(source, definition, upstream, identity, destination, isOtherDatabase);
    await refuseIfUnready(source, upstream, evidence, formerDatabase !== null);
    if (upstream.isStandby) refuseOnError([checkStandbyDefinition(definition)]);
    refuseIfUnpublished(definition, evidence);
    const decision = await decide(source, upstream, evidence);

    // Streaming needs no primary, so an old address that leads nowhere stops only a copy.
    const needsPrimary = definition.primary_url !== null && (decision.method === "resnapshot" || addresses.primary_url);
    const reached = needsPrimary ? await checkPrimary(servers, upstream, identity) : null;
    refuseOnError(reached?.checks ?? []);

    // The slot was to prove that the histories are one, and has not.
    const isUnproven = decideRecovery(evidence).method === "continue";
    // An earlier recovery's refreshes have not been ordered yet.
    const hasYetToSave = source.savesRows && (evidence.destination?.generation ?? 0) < source.generation;
    const owned = await listOwnedTables(destination.connection);
    return {
      method: decision.method,
      reason: otherUpstream ? `${decision.reason} ${describeRows(otherUpstream)}` : decision.reason,
      otherUpstream,
      formerDatabase,
      savesRows: decision.method === "resnapshot" && (isUnproven || hasYetToSave || mayLackCommits(evidence)),
      definition,
      view: withoutUrls(definition, {
        upstream: upstream.endpoint,
        destination: source.definition.destination,
        primary: definition.primary_url === null ? null : (reached?.primary?.endpoint ?? source.definition.primary),
      }),
      identity,
      upstreamKey: upstream.databaseKey,
      storedGeneration: evidence.destination?.generation ?? 0,
      recordedExportIds: new Set(owned.filter(({ loaded }) => loaded).map(({ exportId }) => exportId)),
    };
  });
}
