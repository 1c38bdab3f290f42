/** Whom Tidemark waits for in the upstream, and who waits for Tidemark. */
import type { Connection } from "../postgres/connection";

export interface OpenTransaction {
  xid: string;
  holder: string;
}

/** Of a `pid` that is joined to `pg_stat_activity`. The query is left out: it may hold secrets. */
const HOLDER_SQL = `CASE WHEN coalesce(pid, 0) = 0 THEN 'a prepared transaction (see pg_prepared_xacts)'
  ELSE concat('process ', pid, ' (', concat_ws(', ', 'role ' || usename, 'database ' || datname,
    'application ' || nullif(application_name, '')), ')') END`;

/** A primary's transactions that have written and not ended, in any database. A new slot waits for them all. */
export function listOpenTransactions(upstream: Connection): Promise<OpenTransaction[]> {
  return upstream.rows(
    `SELECT transactionid::text AS xid, ${HOLDER_SQL} AS holder
     FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
     WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted AND NOT pg_is_in_recovery()
     ORDER BY pid`,
  );
}

/** Open transactions of this database that have altered, emptied or locked a table, so that nobody can read it. */
export function listLockers(primary: Connection): Promise<{ holder: string; transaction: string }[]> {
  return primary.rows(
    `SELECT DISTINCT ${HOLDER_SQL} AS holder, virtualtransaction AS transaction
     FROM pg_locks l JOIN pg_class c ON c.oid = relation LEFT JOIN pg_stat_activity USING (pid)
     WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
       AND mode = 'AccessExclusiveLock' AND granted AND relkind IN ('r', 'p') AND relpersistence <> 't'`,
  );
}

/** A standby shows only the oldest of its primary's open transactions, and only once a later one has ended. */
export function listReplayedOpenTransactions(standby: Connection): Promise<OpenTransaction[]> {
  return standby.rows(
    `SELECT oldest::text AS xid, concat('transaction ', oldest::xid, ' on the primary') AS holder
     FROM pg_current_snapshot() snapshot, pg_snapshot_xmin(snapshot) oldest WHERE oldest < pg_snapshot_xmax(snapshot)`,
  );
}

/** Whether the role may ask for the record of running transactions that a slot on a standby waits for. */
export async function mayWakePrimary(primary: Connection): Promise<boolean> {
  return (await primary.execute("SELECT WHERE has_function_privilege('pg_log_standby_snapshot()', 'EXECUTE')")) > 0;
}

/** Names the transactions that a backend waits for. */
export async function describeBlockers(connection: Connection, pid: number): Promise<string[]> {
  const rows = await connection.rows<{ holder: string }>(
    `SELECT ${HOLDER_SQL} AS holder FROM unnest(pg_blocking_pids($1)) pid LEFT JOIN pg_stat_activity USING (pid)`,
    [pid],
  );
  return rows.map(({ holder }) => holder);
}

/** Which of the given backends hold a lock that a session outside their application waits for, and who that is. */
export function findBlockingBackends(
  connection: Connection,
  pids: number[],
): Promise<{ pid: number; waiter: string }[]> {
  return connection.rows(
    `SELECT DISTINCT ON (blocker) blocker AS pid, ${HOLDER_SQL} AS waiter
     FROM pg_locks waiting LEFT JOIN pg_stat_activity USING (pid), unnest(pg_blocking_pids(waiting.pid)) blocker
     WHERE NOT waiting.granted AND waiting.locktype = 'relation' AND blocker = ANY ($1::int[])
       AND application_name IS DISTINCT FROM current_setting('application_name')`,
    [pids],
  );
}
