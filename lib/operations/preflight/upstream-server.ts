import type { UpstreamIdentity } from "../../domain/assignment";
import { messageOf } from "../../domain/problem";
import type { PreflightCheck } from "../../domain/view";
import { quoteLiteral } from "../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { readUpstreamIdentity } from "../../upstream/identity";
import type { Server } from "../support/servers";
import { changeSetting, check, failed, writableSide } from "./check";
import { withoutWildcard } from "./synchronous-standby";

const SLOTS_SUGGESTED = 10;
const PROBE_TIMEOUT_MS = 15_000;

interface Pool {
  used: number;
  max: number;
}

interface UpstreamSettings {
  walLevel: string;
  slots: Pool;
  senders: Pool;
  walBound: string;
  /** Null before 18. */
  idleTimeout: string | null;
  synchronousNames: string;
  standbyNames: string[];
}

const SETTINGS_SQL = `
  SELECT current_setting('wal_level') AS "walLevel", current_setting('max_slot_wal_keep_size') AS "walBound",
    current_setting('idle_replication_slot_timeout', true) AS "idleTimeout",
    json_build_object('used', (SELECT count(*) FROM pg_replication_slots),
                      'max', current_setting('max_replication_slots')::int) AS slots,
    json_build_object('used', (SELECT count(*) FROM pg_stat_replication),
                      'max', current_setting('max_wal_senders')::int) AS senders,
    current_setting('synchronous_standby_names') AS "synchronousNames",
    ARRAY(SELECT application_name FROM pg_stat_replication
          WHERE application_name <> '' AND NOT starts_with(application_name, 'tidemark')) AS "standbyNames"`;

export async function checkUpstreamSettings(upstream: Server): Promise<PreflightCheck[]> {
  const settings = await upstream.connection.row<UpstreamSettings>(SETTINGS_SQL);
  // Those who stream from a standby are never synchronous.
  const safeNames = upstream.isStandby ? null : withoutWildcard(settings.synchronousNames, settings.standbyNames);
  return [
    checkWalLevel(upstream, settings.walLevel),
    checkPool("replication_slots", "replication slots", settings.slots, 1),
    checkPool("wal_senders", "WAL senders", settings.senders, upstream.isStandby ? 2 : 1),
    check(
      "wal_bound",
      `A slot may keep at most ${settings.walBound} of WAL.`,
      settings.walBound === "-1" && {
        level: "warning",
        message:
          "Nothing bounds the WAL that a slot keeps, so a source that stays paused or stalled can fill the upstream's " +
          "disk. Choose a size that the disk can spare: a source that falls further behind loses its slot.",
        fix: changeSetting("upstream", "max_slot_wal_keep_size", "'20GB'", "reload"),
      },
    ),
    check(
      "idle_slot_timeout",
      "A slot does not expire while it is idle.",
      settings.idleTimeout !== null &&
        settings.idleTimeout !== "0" && {
          level: "warning",
          message: `idle_replication_slot_timeout is ${settings.idleTimeout}. A source that is paused or stopped for longer loses its slot, and every table must then be copied again.`,
          fix: changeSetting("upstream", "idle_replication_slot_timeout", "0", "reload"),
        },
    ),
    check(
      "synchronous_standby",
      "The upstream's commits will not wait for Tidemark.",
      safeNames !== null && {
        message:
          "synchronous_standby_names has a *, which Tidemark would match: commits would wait for it, and count it " +
          "in place of a real standby. Name the standbys instead.",
        fix: changeSetting("upstream", "synchronous_standby_names", quoteLiteral(safeNames), "reload"),
      },
    ),
  ];
}

export function checkWalLevel({ side }: Server, walLevel: string): PreflightCheck {
  return check(
    side === "primary" ? "primary_wal_level" : "wal_level",
    `The ${side}'s wal_level is logical.`,
    walLevel !== "logical" && {
      message: `The ${side}'s wal_level is ${walLevel}, and decoding changes needs logical.`,
      fix: changeSetting(side, "wal_level", "logical", "restart"),
    },
  );
}

/** `kept` is for the stream and, on a standby, for the sender that watches its timeline. */
function checkPool(
  code: "replication_slots" | "wal_senders",
  what: string,
  { used, max }: Pool,
  kept: number,
): PreflightCheck {
  const free = `${max - used} of the upstream's ${max} ${what} are free.`;
  return check(
    code,
    free,
    max - used <= kept && {
      message: `${free} A source needs ${kept}, and one more at each snapshot.`,
      fix: changeSetting("upstream", `max_${code}`, String(max + SLOTS_SUGGESTED), "restart"),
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
    const finding =
      sqlStateOf(error) === SQLSTATE.insufficientPrivilege
        ? {
            message: `The role ${upstream.sqlRole} may not open replication connections. On a hosted service, grant it that service's replication role instead.`,
            fix: { on: writableSide(upstream), sql: [`ALTER ROLE ${upstream.sqlRole} REPLICATION;`] },
          }
        : {
            message: `The ${upstream.side} refused a replication connection: ${messageOf(error)}`,
            fix: "Check that a WAL sender is free, and that the address is the server's own and not a proxy's.",
          };
    return { identity: null, check: failed(code, finding) };
  }
}
