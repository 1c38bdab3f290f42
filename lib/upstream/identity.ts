import type { Problem } from "../domain/problem";
import type { UpstreamIdentity } from "../domain/source/upstream-identity";
import { Connection } from "../postgres/connection";
import { sqlStateOf } from "../postgres/sqlstate";
import { isSameBranch, type Branch } from "./timeline";

/** Connection, transaction, resources, operator intervention. */
const PASSING_STATES = /^(08|40|53|57)/;

/** Null where the server does not give it, as Azure may not. Nothing says with which code a service refuses. */
async function readTimelineHistory(walsender: Connection, timeline: number): Promise<string | null> {
  if (timeline === 1) return "";
  try {
    // Before 14 the server calls it bytea.
    return (await walsender.row<{ content: string | Buffer }>(`TIMELINE_HISTORY ${timeline}`)).content.toString();
  } catch (error) {
    const state = sqlStateOf(error);
    if (state === undefined || PASSING_STATES.test(state)) throw error;
    return null;
  }
}

/**
 * Only the replication protocol tells the timeline at once; the control file's lags until a checkpoint. `known` is what
 * this same run of the server gave before, whose history need not be asked for again.
 */
export async function identifyUpstream(walsender: Connection, known?: Branch): Promise<UpstreamIdentity> {
  const isInRecovery = async (): Promise<boolean> =>
    (await walsender.row<{ standby: boolean }>("SELECT pg_is_in_recovery() AS standby")).standby;
  const standby = await isInRecovery();
  const system = await walsender.row<{ systemid: string; timeline: string | number }>("IDENTIFY_SYSTEM");
  // Promoted in between, it would seem to be a standby on its own new timeline.
  if (standby && !(await isInRecovery())) return identifyUpstream(walsender, known);
  const timeline = Number(system.timeline);
  const timelineHistory =
    known?.timeline === timeline ? known.timelineHistory : await readTimelineHistory(walsender, timeline);
  const database = await walsender.row<{ oid: number }>(
    "SELECT oid FROM pg_database WHERE datname = current_database()",
  );
  return {
    systemIdentifier: system.systemid,
    databaseOid: database.oid,
    isPhysicalReplica: standby,
    timeline,
    timelineHistory,
  };
}

/** Tells one run of one server from every other. */
export async function readStartTime(connection: Connection): Promise<string> {
  const { at } = await connection.row<{ at: string }>(
    `SELECT to_char(pg_postmaster_start_time(), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS at`,
  );
  return at;
}

export function readUpstreamIdentity(url: string, signal?: AbortSignal): Promise<UpstreamIdentity> {
  return Connection.using(url, { applicationName: "tidemark", replication: true, signal }, identifyUpstream);
}

const RECOVER_HINT = "Recover the source: it continues where that is provably safe, and otherwise copies again.";

function roleProblem(recorded: UpstreamIdentity, isStandby: boolean): Problem | null {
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
  if (recorded.databaseOid !== undefined && recorded.databaseOid !== found.databaseOid)
    return {
      code: "upstream_replaced",
      message:
        "The upstream is another database of the same cluster: it was made again, or another has taken its name.",
      hint: "Correct the address if it is wrong. Otherwise recover the source with other_database, which copies again.",
    };
  const role = roleProblem(recorded, found.isPhysicalReplica);
  if (role) return role;
  if (isSameBranch(recorded, found)) return null;
  return {
    code: "timeline_changed",
    message:
      recorded.timeline === found.timeline
        ? `The upstream is on another branch of history that is also numbered timeline ${found.timeline}.`
        : `The upstream moved from timeline ${recorded.timeline} to timeline ${found.timeline}.`,
    hint: RECOVER_HINT,
  };
}
