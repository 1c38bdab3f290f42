import type { UpstreamIdentity } from "../domain/assignment";
import type { Problem } from "../domain/problem";
import { Connection } from "../postgres/connection";

/** Only the replication protocol tells the timeline at once; the control file's lags until a checkpoint. */
export async function identifyUpstream(walsender: Connection): Promise<UpstreamIdentity> {
  const { standby } = await walsender.row<{ standby: boolean }>("SELECT pg_is_in_recovery() AS standby");
  const system = await walsender.row<{ systemid: string; timeline: string | number }>("IDENTIFY_SYSTEM");
  const timeline = Number(system.timeline);
  const history = timeline > 1 ? await walsender.row<{ content: string }>(`TIMELINE_HISTORY ${timeline}`) : null;
  return {
    systemIdentifier: system.systemid,
    isPhysicalReplica: standby,
    timeline,
    timelineHistory: history?.content ?? "",
  };
}

export function readUpstreamIdentity(url: string, signal?: AbortSignal): Promise<UpstreamIdentity> {
  return Connection.using(url, { applicationName: "tidemark", replication: true, signal }, identifyUpstream);
}

const RECOVER_HINT = "Recover the source: it continues where that is provably safe, and otherwise copies again.";

export function roleProblem(recorded: UpstreamIdentity, isStandby: boolean): Problem | null {
  if (recorded.isPhysicalReplica === isStandby) return null;
  return isStandby
    ? { code: "primary_demoted", message: "The upstream was a primary and is now a standby.", hint: RECOVER_HINT }
    : { code: "replica_promoted", message: "The upstream standby has been promoted.", hint: RECOVER_HINT };
}

export function identityProblem(recorded: UpstreamIdentity, found: UpstreamIdentity): Problem | null {
  if (recorded.systemIdentifier !== found.systemIdentifier)
    return {
      code: "upstream_replaced",
      message: `The upstream is another cluster: its system identifier was ${recorded.systemIdentifier} and is ${found.systemIdentifier}.`,
      hint: `Correct the address if it is wrong. ${RECOVER_HINT}`,
    };
  const role = roleProblem(recorded, found.isPhysicalReplica);
  if (role) return role;
  if (recorded.timeline === found.timeline && recorded.timelineHistory === found.timelineHistory) return null;
  return {
    code: "timeline_changed",
    message:
      recorded.timeline === found.timeline
        ? `The upstream is on another branch of history that is also numbered timeline ${found.timeline}.`
        : `The upstream moved from timeline ${recorded.timeline} to timeline ${found.timeline}.`,
    hint: RECOVER_HINT,
  };
}
