/** Finds those who write to the upstream. Every connection here is to its primary. */
import type { Writer } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { AS_WRITER, OTHERS, readReadOnlySetting } from "../../postgres/read-only";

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

/** Tells one database of one running server from every other. A server restored from a backup has the same OIDs. */
export async function readDatabaseKey(primary: Connection): Promise<string> {
  const { key } = await primary.row<{ key: string }>(
    "SELECT format('%s %s', pg_postmaster_start_time(), oid) AS key FROM pg_database WHERE datname = current_database()",
  );
  return key;
}
