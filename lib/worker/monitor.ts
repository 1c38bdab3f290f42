import type { UpstreamIdentity } from "../domain/assignment";
import { DefiniteError } from "../domain/problem";
import type { UpstreamReport } from "../domain/report";
import type { Connection } from "../postgres/connection";
import { roleProblem } from "../upstream/identity";
import { readPosition } from "../upstream/position";
import { readSlot, slotProblem, type SlotState } from "../upstream/slots";
import type { Session } from "./session";
import { pause } from "./waiting";

const POLL_MS = 500;

export async function readUpstreamReport(
  upstream: Connection,
  identity: UpstreamIdentity,
  slot: SlotState | null,
): Promise<UpstreamReport> {
  const server = await upstream.row<{ version: string; keep_bytes: number }>(
    `SELECT current_setting('server_version') AS version,
       pg_size_bytes(current_setting('max_slot_wal_keep_size'))::float8 AS keep_bytes`,
  );
  return {
    version: server.version,
    is_physical_replica: identity.isPhysicalReplica,
    timeline: identity.timeline,
    retained_wal_bytes: slot?.retainedWalBytes ?? null,
    retained_wal_bytes_max: server.keep_bytes < 0 ? null : server.keep_bytes,
    replica: null,
  };
}

async function warnIfSynchronous({ worker, servers }: Session, upstream: Connection): Promise<void> {
  // A plain role cannot read sync_state, so the setting is read: only a wildcard or our own name can match us.
  const matches = await upstream.execute(
    `SELECT FROM current_setting('synchronous_standby_names') names
     WHERE NOT pg_is_in_recovery() AND (strpos(names, '*') > 0 OR strpos(names, $1) > 0)`,
    [servers.applicationName],
  );
  const code = "synchronous_standby";
  if (matches === 0) worker.warnings.delete(code);
  else
    worker.warnings.set(code, {
      code,
      message: "The upstream's synchronous_standby_names matches Tidemark, so its commits may wait for this source.",
      hint: "Name the real standbys in synchronous_standby_names.",
    });
}

/** Follows the upstream's position, role and slot, so that even an idle source notices what befalls them. */
export async function monitorUpstream(session: Session, upstream: Connection): Promise<never> {
  const { worker, identity, ledger, signal } = session;
  for (;;) {
    const { position, isStandby } = await readPosition(upstream);
    const slot = await readSlot(upstream, worker.assignment.slot);
    const problem = roleProblem(identity, isStandby) ?? slotProblem(worker.assignment.slot, slot, ledger.position);
    if (problem) throw new DefiniteError(problem);
    session.knownPosition = position;
    worker.lagClock.mark(position, Date.now());
    session.upstream = await readUpstreamReport(upstream, identity, slot);
    await warnIfSynchronous(session, upstream);
    await pause(POLL_MS, signal);
  }
}
