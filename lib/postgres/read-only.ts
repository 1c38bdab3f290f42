/** Makes a database read-only by default, and writable again. A session can override the setting, as Tidemark's do. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Writer } from "../domain/jobs/cutover";
import type { Connection } from "./connection";
import { quoteIdentifier, quoteLiteral } from "./quote";

export const READ_ONLY = "default_transaction_read_only";
const ENDING_POLL_MS = 10;
const ENDING_POLLS_MAX = 1000;

/** A session holds this lock from before it reads its settings until it shows in pg_stat_activity. */
const STARTING = `SELECT pid FROM pg_locks WHERE locktype = 'object' AND classid = 'pg_database'::regclass
  AND objid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND mode = 'RowExclusiveLock'`;

/** Of another role's session a plain role sees the name and little else, so replication is told by its own view. */
export const OTHERS = `pg_stat_activity a JOIN pg_roles r ON r.oid = a.usesysid
  WHERE a.datname = current_database() AND a.pid <> pg_backend_pid() AND a.application_name !~ '^tidemark( |$)'
    AND a.pid NOT IN (SELECT pid FROM pg_stat_replication)`;

const MAY_END = `((SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
  OR NOT r.rolsuper AND (pg_has_role(r.oid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')))`;

export const AS_WRITER = "a.pid, a.usename AS role, a.application_name AS application";

export interface UnendableSession extends Writer {
  isSuperuser: boolean;
}

/** Sessions that the role may not end. pg_cron's scheduler is left out: each of its jobs gets a new session. */
export function listUnendable(primary: Connection): Promise<UnendableSession[]> {
  return primary.rows(
    `SELECT ${AS_WRITER}, r.rolsuper AS "isSuperuser" FROM ${OTHERS} AND NOT ${MAY_END}
       AND NOT (r.rolsuper AND a.application_name = 'pg_cron scheduler') ORDER BY a.pid`,
  );
}

/**
 * Roles whose own setting comes before the database's, so that their new sessions write, with the SQL that ends that.
 * Superusers are left out: a hosted service's has such a setting, which its customers cannot change.
 */
export function listOverridingRoles(primary: Connection): Promise<{ role: string; sql: string }[]> {
  return primary.rows(
    `SELECT role, sql FROM (
       SELECT DISTINCT ON (rolname) quote_ident(rolname) AS role, split_part(setting, '=', 2) AS value,
         format('ALTER ROLE %I%s RESET ${READ_ONLY};', rolname,
           CASE WHEN setdatabase <> 0 THEN format(' IN DATABASE %I', datname) END) AS sql
       FROM pg_db_role_setting JOIN pg_roles r ON r.oid = setrole JOIN pg_database d ON setdatabase IN (0, d.oid),
         unnest(setconfig) setting
       WHERE datname = current_database() AND starts_with(setting, $1) AND rolcanlogin AND NOT rolsuper
         AND has_database_privilege(r.oid, d.oid, 'CONNECT')
       ORDER BY rolname, setdatabase DESC) own
     WHERE NOT value::bool ORDER BY role`,
    [`${READ_ONLY}=`],
  );
}

export async function ownsDatabase(primary: Connection): Promise<boolean> {
  const sql = "SELECT FROM pg_database WHERE datname = current_database() AND pg_has_role(datdba, 'USAGE')";
  return (await primary.execute(sql)) > 0;
}

/** The setting is stored as it was spelled: on, true, yes, 1, or the start of one of these. */
export function meansReadOnly(setting: string | null): boolean {
  return /^(on|t|y|1)/i.test(setting ?? "");
}

export function allowWritesSql(database: string): string {
  return `BEGIN READ WRITE; ALTER DATABASE ${quoteIdentifier(database)} RESET ${READ_ONLY}; COMMIT;`;
}

/** The database's own value, if it has one. */
export async function readReadOnlySetting(primary: Connection): Promise<string | null> {
  const [row] = await primary.rows<{ value: string }>(
    `SELECT split_part(setting, '=', 2) AS value FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) setting
     WHERE datname = current_database() AND setrole = 0 AND starts_with(setting, $1)`,
    [`${READ_ONLY}=`],
  );
  return row?.value ?? null;
}

/** Of the row that holds the database's own settings. */
export async function readSettingsVersion(primary: Connection): Promise<string | null> {
  const [row] = await primary.rows<{ version: string }>(
    `SELECT s.xmin::text AS version FROM pg_db_role_setting s JOIN pg_database d ON d.oid = setdatabase
     WHERE datname = current_database() AND setrole = 0`,
  );
  return row?.version ?? null;
}

/** Waits until `listing` has none of these sessions. */
async function outlast(primary: Connection, sessions: { pid: number }[], listing: string): Promise<void> {
  const pids = sessions.map(({ pid }) => pid);
  for (
    let polls = 0;
    await primary.execute(`SELECT FROM (${listing}) s WHERE pid = ANY ($1::int[])`, [pids]);
    polls++
  ) {
    if (polls >= ENDING_POLLS_MAX) throw new Error("The database's sessions did not end");
    await sleep(ENDING_POLL_MS);
  }
}

async function endSessions(primary: Connection, startedBefore: string): Promise<void> {
  const signalled = await primary.rows<{ pid: number }>(
    `SELECT pid, pg_terminate_backend(pid) FROM (
       SELECT a.pid FROM ${OTHERS} AND ${MAY_END} AND coalesce(a.backend_start <= $1, true) OFFSET 0) ended`,
    [startedBefore],
  );
  await outlast(primary, signalled, "SELECT pid FROM pg_stat_activity");
}

/** In a transaction that may write. Null removes the database's own value. */
export async function alterReadOnly(primary: Connection, value: string | null): Promise<void> {
  const { name } = await primary.row<{ name: string }>("SELECT current_database() AS name");
  const change = value === null ? `RESET ${READ_ONLY}` : `SET ${READ_ONLY} = ${quoteLiteral(value)}`;
  await primary.execute(`ALTER DATABASE ${quoteIdentifier(name)} ${change}`);
}

/** A session keeps the value that it started with. */
export async function endEarlierSessions(primary: Connection): Promise<void> {
  const { now } = await primary.row<{ now: string }>("SELECT clock_timestamp()::text AS now");
  // One that is starting may have the old value, and cannot be found yet.
  await outlast(primary, await primary.rows(STARTING), STARTING);
  await endSessions(primary, now);
}

export async function setReadOnly(primary: Connection, value: string | null): Promise<void> {
  await primary.transaction(() => alterReadOnly(primary, value), "BEGIN READ WRITE");
  await endEarlierSessions(primary);
}
