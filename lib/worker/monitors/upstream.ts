import { msUntilBeat } from "../../domain/beat";
import { parseLsn } from "../../domain/lsn";
import { DefiniteError, type Problem } from "../../domain/problem";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { UpstreamReport } from "../../domain/source/report";
import type { Holder, HolderSample } from "../../domain/views/standby-view";
import type { Connection } from "../../postgres/connection";
import { readHolders, readRetainedWalBytesMax } from "../../upstream/holders";
import { identifyUpstream, identityProblem, readStartTime } from "../../upstream/identity";
import { readPosition } from "../../upstream/position";
import { readReplicaState } from "../../upstream/replica";
import { findAbsentStandbys, readSlot, slotProblem, type SlotState } from "../../upstream/slots";
import type { UpstreamStamps } from "../../upstream/stamps";
import { pause } from "../common/waiting";
import type { MonitorContext } from "./context";
import { PrimaryWatch } from "./standby/primary-watch";
import { ReplicaStatus } from "./standby/replica-status";

const POLL_MS = 500;
/** While nothing moves no horizon grows older, but readers still come and go. */
const POLLS_PER_HOLDERS_READING = { moving: 4, still: 6 };
/** For each server and each of the three measures. */
const HOLDERS_SAMPLED = 3;
/** Half of the lag up to which a copy is called current. To find a connection dead takes far longer. */
const SILENT_MS = 5000;

const SILENT: Problem = {
  code: "upstream_silent",
  message: "The upstream has stopped answering, so the destination may be behind by any amount.",
  hint: "Check the server's load, and the network between it and Tidemark. Tidemark connects again if this lasts.",
};

export async function readUpstreamReport(
  upstream: Connection,
  identity: UpstreamIdentity,
  slot: SlotState | null,
): Promise<UpstreamReport> {
  const { version } = await upstream.row<{ version: string }>("SELECT current_setting('server_version') AS version");
  return {
    version,
    is_physical_replica: identity.isPhysicalReplica,
    timeline: identity.timeline,
    started_at: await readStartTime(upstream),
    retained_wal_bytes: slot?.retainedWalBytes ?? null,
    retained_wal_bytes_max: await readRetainedWalBytesMax(upstream),
    replica: null,
  };
}

function worstOf(holders: readonly Holder[]): HolderSample[] {
  const worst = (["xmin_age", "catalog_xmin_age", "retained_wal_bytes"] as const).flatMap((measure) =>
    holders
      .filter((holder) => holder[measure] !== null)
      .sort((a, b) => Number(b[measure]) - Number(a[measure]))
      .slice(0, HOLDERS_SAMPLED),
  );
  return [...new Set(worst)].map(({ server, kind, name, xmin_age, catalog_xmin_age, retained_wal_bytes }) => ({
    server,
    kind,
    name,
    xmin_age,
    catalog_xmin_age,
    retained_wal_bytes,
  }));
}

async function watchSynchronousNames(session: MonitorContext, upstream: Connection): Promise<void> {
  // A plain role cannot read sync_state, so the setting is read: only a wildcard or our own name can match us.
  const { hasWildcard, isNamed } = await upstream.row<{ hasWildcard: boolean; isNamed: boolean }>(
    `SELECT strpos(names, '*') > 0 AS "hasWildcard", strpos(names, $1) > 0 AS "isNamed"
     FROM coalesce(CASE WHEN NOT pg_is_in_recovery() THEN current_setting('synchronous_standby_names') END, '') names`,
    [session.connections.applicationName],
  );
  // Whoever names the source wants commits to wait for it.
  session.stream.mayAcknowledge = isNamed || !hasWildcard;
  const code = "synchronous_standby";
  if (!isNamed && !hasWildcard) session.worker.warnings.delete(code);
  else
    session.worker.warnings.set(code, {
      code,
      message: isNamed
        ? "The upstream's synchronous_standby_names names this source, so its commits may wait for it."
        : "The upstream's synchronous_standby_names has a *. So as not to count as a standby, the source confirms no commit, and reconnects to move its slot.",
      hint: "Name the real standbys in synchronous_standby_names.",
    });
}

async function pollUpstream(session: MonitorContext, primary: PrimaryWatch, onAnswer: () => void): Promise<never> {
  const { worker, connections, identity, ledger, probe, signal } = session;
  // Only a standby can change its role or timeline without a restart, which would end the session.
  const walsender = identity.isPhysicalReplica ? await connections.openWalsender(signal) : null;
  const status = new ReplicaStatus();
  let ownHolders: HolderSample[] = [];
  let report = session.readings.upstream;
  let absentStandbys: Problem | null = null;
  let slot: SlotState | null = null;
  let last: UpstreamStamps | null = null;
  let holdersStamp = "";
  for (let polls = 0; ; polls++) {
    const stamps = await probe.read();
    const position = stamps.position === null ? (await probe.use(readPosition)).position : parseLsn(stamps.position);
    if (stamps.slots !== last?.slots || stamps.position !== last.position)
      slot = await probe.use((upstream) => readSlot(upstream, worker.assignment.slot));
    const problem =
      (walsender && identityProblem(identity, await identifyUpstream(walsender, identity))) ??
      slotProblem(worker.assignment.slot, slot, ledger.position);
    if (problem) throw new DefiniteError(problem);
    session.stream.knownPosition = position;
    worker.lagClock.mark(position, Date.now());

    const state = walsender && (await probe.use(readReplicaState));
    const replica = state && status.judge(state, primary.latest?.flushed ?? null, Date.now());
    if (stamps.settings !== last?.settings) {
      report = await probe.use((upstream) => readUpstreamReport(upstream, identity, slot));
      await probe.use((upstream) => watchSynchronousNames(session, upstream));
    }
    last = stamps;
    const stamp = JSON.stringify(stamps);
    const hasMoved = stamp !== holdersStamp;
    if (polls % POLLS_PER_HOLDERS_READING[hasMoved ? "moving" : "still"] === 0) {
      holdersStamp = stamp;
      if (hasMoved) absentStandbys = await probe.use((upstream) => findAbsentStandbys(upstream, slot));
      // A role that is denied these views can still replicate.
      ownHolders = worstOf(await probe.use(readHolders).catch(() => []));
    }
    session.readings.upstream = {
      ...report,
      retained_wal_bytes: slot?.retainedWalBytes ?? null,
      replica: replica?.report ?? null,
    };
    onAnswer();
    const warning = replica?.warning ?? absentStandbys;
    if (warning) worker.warnings.set("replica", warning);
    else worker.warnings.delete("replica");
    session.readings.holders = [...worstOf(primary.latest?.holders ?? []), ...ownHolders];
    await pause(walsender ? msUntilBeat(POLL_MS) : probe.msUntilNextLook(POLL_MS), signal);
  }
}

/** Follows the upstream's position, role, timeline and slot, so that even an idle source notices what befalls them. */
export async function monitorUpstream(session: MonitorContext): Promise<void> {
  const primary = new PrimaryWatch(session);
  const { readings, worker } = session;
  // The next poll that is answered replaces the reading.
  const silence = setTimeout(() => {
    readings.upstream = { ...readings.upstream, is_silent: true };
    worker.warnings.set(SILENT.code, SILENT);
  }, SILENT_MS);
  const onAnswer = (): void => {
    silence.refresh();
    worker.warnings.delete(SILENT.code);
  };
  try {
    await Promise.all([pollUpstream(session, primary, onAnswer), primary.run()]);
  } finally {
    clearTimeout(silence);
    worker.warnings.delete(SILENT.code);
  }
}
