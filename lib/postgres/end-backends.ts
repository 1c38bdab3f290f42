import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "./connection";

const ENDING_MS_MAX = 10_000;
const POLL_MS = 20;

// A backend leaves pg_stat_activity a moment before it lets go of its slots.
const REMAINING_SQL = `
  SELECT FROM pg_stat_activity WHERE pid = ANY ($1::int[])
  UNION ALL SELECT FROM pg_replication_slots WHERE active_pid = ANY ($1::int[])`;

/**
 * Ends the backends whose `pid` a query gives, and waits a while for them to go. `pg_terminate_backend` can wait by itself
 * only from PostgreSQL 14 on.
 */
export async function endBackends(connection: Connection, pidsSql: string, values: readonly unknown[]): Promise<void> {
  const ended = await connection.rows<{ pid: number }>(
    `SELECT pid, pg_terminate_backend(pid) FROM (${pidsSql}) doomed WHERE pid IS NOT NULL`,
    values,
  );
  if (ended.length === 0) return;
  const deadlineMs = performance.now() + ENDING_MS_MAX;
  do {
    await sleep(POLL_MS);
    // A transaction would go on seeing the activity that it saw first.
    await connection.execute("SELECT pg_stat_clear_snapshot()");
  } while (
    (await connection.execute(REMAINING_SQL, [ended.map(({ pid }) => pid)])) > 0 &&
    performance.now() < deadlineMs
  );
}
