import { SERVICES } from "../../domain/hosted-services";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { Definition } from "../../domain/source/definition";
import type { PreflightCheck } from "../../domain/views/view";
import { WAL_LEVELS_SQL, type WalLevels } from "../../postgres/wal-level";
import { readFeedbackSettings, type FeedbackSettings } from "../../upstream/holders";
import { readPrimaryState } from "../../upstream/replica";
import { pollUntil } from "../poll";
import type { Server } from "../sources/connections/request-connections";
import { changeSetting, check } from "./check";
import { probeReplication } from "./upstream-server";
import { checkWalLevel } from "./wal-level";

type HorizonGuard = NonNullable<Definition["horizon_guard"]>;

const REPLAY_WAIT_MS = 2000;

export const STANDBY_SLOT_FIX =
  "On the primary run SELECT pg_create_physical_replication_slot('standby', true); then on the standby run " +
  "ALTER SYSTEM SET primary_slot_name = 'standby'; and SELECT pg_reload_conf();";

export async function resolveHorizonGuard(upstream: Server, definition: Definition): Promise<HorizonGuard> {
  if (definition.horizon_guard) return definition.horizon_guard;
  if (!upstream.isStandby || !definition.primary_url) return "off";
  return (await readFeedbackSettings(upstream.connection)).isOn ? "off" : "ephemeral";
}

/** What a standby upstream needs of the definition. */
export function checkStandbyDefinition({ primary_url, publication, horizon_guard }: Definition): PreflightCheck {
  const passed = primary_url
    ? "The upstream is a standby, and its primary's address is given."
    : "The upstream is a standby. Without primary_url, each snapshot can wait 15 seconds for the primary.";
  if (!primary_url && !publication)
    return check("standby_publication", passed, {
      message: "The upstream is a standby, where publications cannot be made.",
      fix: "Give primary_url, so that Tidemark makes them on the primary, or name an existing one in publication.",
    });
  return check(
    "standby_publication",
    passed,
    !primary_url &&
      (horizon_guard ?? "off") !== "off" && {
        message: "The horizon guard is a slot on the primary, whose address is not given.",
        fix: 'Give primary_url, or set horizon_guard to "off".',
      },
  );
}

function slotlessRisk({ isOn, keepsHorizonsApart }: FeedbackSettings): string {
  if (!isOn) return "The primary may remove WAL that it still needs while it is disconnected.";
  const merges = keepsHorizonsApart ? "" : "keeps dead rows of every table on the primary while the source lags, and ";
  return `Its feedback ${merges}protects nothing while it is disconnected.`;
}

export async function checkStandbySettings(standby: Server, guard: HorizonGuard): Promise<PreflightCheck[]> {
  const feedback = await readFeedbackSettings(standby.connection);
  return [
    check(
      "standby_feedback",
      feedback.isOn
        ? "hot_standby_feedback is on."
        : `hot_standby_feedback is off, and the ${guard} horizon guard stands in for it.`,
      !feedback.isOn &&
        guard === "off" && {
          level: "warning",
          message:
            "hot_standby_feedback is off and the source has no horizon guard, so a vacuum of the primary's catalogs can " +
            "invalidate its slot. Turn feedback on, or give primary_url and choose a guard.",
          fix: changeSetting(standby, "hot_standby_feedback", "on", "reload"),
        },
    ),
    check(
      "standby_slot",
      `The standby streams through the slot ${feedback.slot}.`,
      feedback.slot === "" && {
        level: "warning",
        message: `The standby streams without a slot of its own. ${slotlessRisk(feedback)}`,
        fix: standby.service
          ? `${SERVICES[standby.service].title} sets up its standbys itself. Ask it for one with a slot, or read from the primary.`
          : STANDBY_SLOT_FIX,
      },
    ),
  ];
}

/** Whether the primary lets the horizon guard work. */
export async function checkGuard(primary: Server, url: string): Promise<PreflightCheck> {
  const code = "horizon_guard";
  const { check: replication } = await probeReplication(primary, url);
  if (replication.level !== "ok")
    return { ...replication, code, level: "warning", message: `The horizon guard cannot work. ${replication.message}` };
  const { used, max } = await primary.connection.row<{ used: number; max: number }>(
    "SELECT count(*)::int AS used, current_setting('max_replication_slots')::int AS max FROM pg_replication_slots",
  );
  return check(
    code,
    "The primary has a slot for the horizon guard.",
    used >= max && {
      level: "warning",
      message:
        "The primary has no free replication slot. The horizon guard works without one, but then keeps dead rows of " +
        "every table while the source lags.",
      fix: changeSetting(primary, "max_replication_slots", String(max + 1), "restart"),
    },
  );
}

/** `identity` is the upstream's. Without it, as while the role may not replicate, the timelines are not compared. */
export async function checkPrimaryAddress(
  upstream: Server,
  identity: UpstreamIdentity | null,
  primary: Server,
): Promise<PreflightCheck> {
  const mismatch = await describeMismatch(upstream, identity, primary);
  return check(
    "primary_url",
    "primary_url leads to the upstream's primary.",
    mismatch !== null && {
      message: `primary_url does not lead to the upstream's primary: ${mismatch}.`,
      fix: upstream.isStandby
        ? "Give the address of the server that the standby follows, with the same database."
        : "Leave primary_url out.",
    },
  );
}

async function describeMismatch(
  upstream: Server,
  identity: UpstreamIdentity | null,
  primary: Server,
): Promise<string | null> {
  if (!upstream.isStandby)
    return upstream.databaseKey === primary.databaseKey ? null : "the upstream is a primary itself";
  if (primary.isStandby) return "that server is a standby";
  const history = await readPrimaryState(primary.connection);
  const { systemIdentifier } =
    identity ??
    (await upstream.connection.row<{ systemIdentifier: string }>(
      `SELECT system_identifier::text AS "systemIdentifier" FROM pg_control_system()`,
    ));
  if (history.systemIdentifier !== systemIdentifier) return "that server belongs to another cluster";
  if (identity && history.timeline !== identity.timeline)
    return `it is on timeline ${history.timeline}, and the standby on ${identity.timeline}`;
  if (primary.endpoint.database !== upstream.endpoint.database)
    return `it names the database ${primary.sqlDatabase}, not ${upstream.sqlDatabase}`;
  return null;
}

/** Whether a server that is not in recovery is the one whose database the standby is a copy of. */
export async function isPrimaryOf(
  standby: Server,
  identity: UpstreamIdentity | null,
  server: Server,
): Promise<boolean> {
  if (server.endpoint.database !== standby.endpoint.database) return false;
  return (await describeMismatch(standby, identity, server)) === null;
}

export async function checkPrimarySettings(primary: Server): Promise<PreflightCheck[]> {
  const { walLevels, canWake } = await primary.connection.row<{ walLevels: WalLevels; canWake: boolean }>(`
    SELECT ${WAL_LEVELS_SQL} AS "walLevels",
      has_function_privilege('pg_log_standby_snapshot()', 'EXECUTE') AS "canWake"`);
  return [
    checkWalLevel(primary, primary.connection.major, walLevels),
    check(
      "standby_snapshot",
      "Tidemark can wake an idle primary when the standby needs a snapshot.",
      !canWake && {
        level: "warning",
        message: `The role ${primary.sqlRole} may not call pg_log_standby_snapshot(), so each snapshot waits until something is written on the primary.`,
        fix: { on: "primary", sql: [`GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot() TO ${primary.sqlRole};`] },
      },
    ),
  ];
}

/** Gives the standby a moment to show a table or a grant that has just been made on its primary. */
export async function awaitReplay(standby: Server, primary: Server): Promise<void> {
  const { position } = await primary.connection.row<{ position: string }>(
    "SELECT pg_current_wal_flush_lsn() AS position",
  );
  await pollUntil(AbortSignal.timeout(REPLAY_WAIT_MS), async () => {
    return (await standby.connection.execute("SELECT WHERE pg_last_wal_replay_lsn() >= $1", [position])) > 0;
  });
}
