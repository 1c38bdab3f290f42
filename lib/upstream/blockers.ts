/** Whom Tidemark waits for in the upstream, and who waits for Tidemark. */
import type { Connection } from "../postgres/connection";

/** The server's transactions that have written and not ended, in any database. A new slot waits for them all. */
export function listOpenTransactions(upstream: Connection): Promise<{ xid: string; holder: string }[]> {
  return upstream.rows(
    `SELECT transactionid::text AS xid, coalesce('process ' || pid, 'a prepared transaction') AS holder
     FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted AND NOT pg_is_in_recovery()`,
  );
}

/** Names the transactions that a backend waits for. Their queries are left out: those may hold secrets. */
export async function describeBlockers(connection: Connection, pid: number): Promise<string[]> {
  const rows = await connection.rows<{ blocker: string }>(
    `SELECT CASE WHEN blocker = 0 THEN 'a prepared transaction (see pg_prepared_xacts)'
         ELSE concat('process ', blocker, ' (', concat_ws(', ', 'role ' || usename, 'database ' || datname,
           'application ' || nullif(application_name, '')), ')') END AS blocker
     FROM unnest(pg_blocking_pids($1)) blocker LEFT JOIN pg_stat_activity ON pid = blocker`,
    [pid],
  );
  return rows.map(({ blocker }) => blocker);
}

/** Which of the given backends hold a lock that a session outside their application waits for. */
export async function findBlockingBackends(connection: Connection, pids: number[]): Promise<number[]> {
  const rows = await connection.rows<{ pid: number }>(
    `SELECT DISTINCT blocker AS pid
     FROM pg_locks waiting LEFT JOIN pg_stat_activity waiter USING (pid), unnest(pg_blocking_pids(waiting.pid)) blocker
     WHERE NOT waiting.granted AND waiting.locktype = 'relation' AND blocker = ANY ($1::int[])
       AND waiter.application_name IS DISTINCT FROM current_setting('application_name')`,
    [pids],
  );
  return rows.map(({ pid }) => pid);
}
