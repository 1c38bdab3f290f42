/** Finds those who write to the upstream. Every connection here is to its primary. */
import type { Writer } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { MAY_END, OTHERS, READ_ONLY, readReadOnlySetting } from "../../postgres/read-only";

const AS_WRITER = "a.pid, a.usename AS role, a.application_name AS application";

/**
 * Those whose open transaction has written to a table of this database, or is doing so. A read-only session takes the
 * same lock for a write that is about to be refused, so in a read-only database only one with a transaction id counts.
 */
export async function listWriters(primary: Connection): Promise<Writer[]> {
  return primary.rows<Writer>(
    `SELECT ${AS_WRITER} FROM ${OTHERS} AND a.pid IN (
       SELECT l.pid FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
       WHERE l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND c.relkind IN ('r', 'p', 'S') AND c.relpersistence <> 't'
         AND c.relnamespace <> 'pg_catalog'::regnamespace)
       AND (NOT $1::bool OR a.pid IN (SELECT pid FROM pg_locks WHERE locktype = 'transactionid'))
     UNION ALL SELECT NULL, owner, gid FROM pg_prepared_xacts WHERE database = current_database()`,
    [(await readReadOnlySetting(primary)) ?? "off"],
  );
}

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

/** Tells one database of one running server from every other. A server restored from a backup has the same OIDs. */
export async function readDatabaseKey(primary: Connection): Promise<string> {
  const { key } = await primary.row<{ key: string }>(
    "SELECT format('%s %s', pg_postmaster_start_time(), oid) AS key FROM pg_database WHERE datname = current_database()",
  );
  return key;
}
