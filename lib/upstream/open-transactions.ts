import type { Connection } from "../postgres/connection";

/** The server's transactions that have written and not ended, in any database. A new slot waits for them all. */
export function listOpenTransactions(upstream: Connection): Promise<{ xid: string; holder: string }[]> {
  return upstream.rows(
    `SELECT transactionid::text AS xid, coalesce('process ' || pid, 'a prepared transaction') AS holder
     FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted AND NOT pg_is_in_recovery()`,
  );
}
