import { replicationStep } from "../../domain/hosted-services";
import { messageOf } from "../../domain/problem";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { PreflightCheck } from "../../domain/views/view";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { WAL_LEVELS_SQL, type WalLevels } from "../../postgres/wal-level";
import { mayWakePrimary } from "../../upstream/blockers";
import { readUpstreamIdentity } from "../../upstream/identity";
import { POSITION_SQL } from "../../upstream/position";
import type { Server } from "../sources/connections/request-connections";
import { changeSetting, check, failed, writableSide } from "./check";
import { checkSynchronousStandby, type Standbys } from "./synchronous-standby";
import { checkWalBound } from "./wal-bound";
import { checkWalLevel } from "./wal-level";

const SLOTS_SUGGESTED = 10;
const PROBE_TIMEOUT_MS = 15_000;
const TOO_MANY_CONNECTIONS = "53300";

interface Pool {
  used: number;
  max: number;
}

interface UpstreamSettings extends Standbys {
  walLevels: WalLevels;
  slots: Pool;
  senders: Pool;
  /** Null before 13. */
  walBound: string | null;
  /** Null before 18. */
  idleTimeout: string | null;
  /** By the slot that keeps the most. */
  keptBytes: number;
}

const SETTINGS_SQL = `
  SELECT ${WAL_LEVELS_SQL} AS "walLevels", current_setting('max_slot_wal_keep_size', true) AS "walBound",
    current_setting('idle_replication_slot_timeout', true) AS "idleTimeout",
    json_build_object('used', (SELECT count(*) FROM pg_replication_slots),
                      'max', current_setting('max_replication_slots')::int) AS slots,
    json_build_object('used', (SELECT count(*) FROM pg_stat_replication),
                      'max', current_setting('max_wal_senders')::int) AS senders,
    current_setting('synchronous_standby_names') AS "synchronousNames",
    ARRAY(SELECT application_name FROM pg_stat_replication WHERE NOT starts_with(application_name, 'tidemark')) AS connected,
    EXISTS (SELECT FROM pg_replication_slots WHERE NOT active AND NOT starts_with(slot_name, 'tidemark')) AS "hasAbsent",
    (SELECT coalesce(max(${POSITION_SQL} - restart_lsn), 0)::float8 FROM pg_replication_slots) AS "keptBytes"`;

/** Hosted services give the right through a role such as rds_replication. */
const MAY_REPLICATE_SQL = `
  SELECT FROM pg_roles WHERE CASE rolname WHEN current_user THEN rolsuper OR rolreplication
    ELSE rolname LIKE '%replication%' AND pg_has_role(oid, 'MEMBER') END`;

export async function checkUpstreamSettings(upstream: Server, primary: Server | null): Promise<PreflightCheck[]> {
  const settings = await upstream.connection.row<UpstreamSettings>(SETTINGS_SQL);
  // A snapshot that must wait for the primary does not take the last slot or sender.
  const spare = upstream.isStandby && !(primary && (await mayWakePrimary(primary.connection))) ? 1 : 0;
  return [
    checkWalLevel(upstream, upstream.connection.major, settings.walLevels),
    checkPool(upstream, "replication_slots", "replication slots", settings.slots, 1, spare),
    checkPool(upstream, "wal_senders", "WAL senders", settings.senders, upstream.isStandby ? 2 : 1, spare),
    checkWalBound(upstream, settings.walBound, settings.keptBytes),
    check(
      "idle_slot_timeout",
      "A slot does not expire while it is idle.",
      settings.idleTimeout !== null &&
        settings.idleTimeout !== "0" && {
          level: "warning",
          message: `idle_replication_slot_timeout is ${settings.idleTimeout}. A source that is paused or stopped for longer loses its slot, and every table must then be copied again. Turning it off also keeps the abandoned slots of others.`,
          fix: changeSetting(upstream, "idle_replication_slot_timeout", "0", "reload"),
        },
    ),
    // Those who stream from a standby are never synchronous.
    checkSynchronousStandby(upstream, upstream.isStandby ? { ...settings, synchronousNames: "" } : settings),
  ];
}

/** `kept` is for the stream and, on a standby, for the sender that watches its timeline. */
function checkPool(
  upstream: Server,
  code: "replication_slots" | "wal_senders",
  what: string,
  { used, max }: Pool,
  kept: number,
  spare: number,
): PreflightCheck {
  const free = `${max - used} of the upstream's ${max} ${what} are free.`;
  return check(
    code,
    free,
    max - used <= kept + spare && {
      message: `${free} A source needs ${kept}, and ${1 + spare} more at each snapshot.${code === "wal_senders" ? " Raise max_wal_senders on its standbys first: one with fewer than its primary stops replaying." : ""}`,
      fix: changeSetting(upstream, `max_${code}`, String(max + SLOTS_SUGGESTED), "restart"),
    },
  );
}

/** Tries a replication connection, since hosted services grant the right through roles of their own. */
export async function probeReplication(
  upstream: Server,
  url: string,
): Promise<{ check: PreflightCheck; identity: UpstreamIdentity | null }> {
  const code = "replication_role";
  try {
    const identity = await readUpstreamIdentity(url, AbortSignal.timeout(PROBE_TIMEOUT_MS));
    return { identity, check: check(code, `The role ${upstream.sqlRole} may open replication connections.`) };
  } catch (error) {
    // A server without a free sender says so before it looks at the role.
    const lacksRight =
      sqlStateOf(error) === SQLSTATE.insufficientPrivilege ||
      (sqlStateOf(error) === TOO_MANY_CONNECTIONS && !(await upstream.connection.execute(MAY_REPLICATE_SQL)));
    const step = replicationStep(upstream.service, upstream.sqlRole);
    const otherwise = upstream.service ? "" : " On a hosted service, grant it that service's replication role instead.";
    const finding = lacksRight
      ? {
          message: `The role ${upstream.sqlRole} may not open replication connections.${otherwise}`,
          fix: typeof step === "string" ? step : { on: writableSide(upstream), sql: [step.sql] },
        }
      : {
          message: `The ${upstream.side} refused a replication connection: ${messageOf(error)}`,
          fix: "Check that a WAL sender is free, and that the address is the server's own and not a proxy's.",
        };
    return { identity: null, check: failed(code, finding) };
  }
}
