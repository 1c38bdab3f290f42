/**
 * Stops a bulk read whose output outgrows `work_mem` and goes to the upstream's temporary files. No bound on WAL or on
 * messages rules that out: a value can print as hundreds of times its size in the WAL, and nothing foretells the next one.
 */
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";

const SAMPLE_SECONDS = 0.005;
const SAMPLES_PER_QUERY = 20;

/** A hard bound, for a role that may set it. By default only a superuser may. */
export async function forbidSpilling(connection: Connection): Promise<void> {
  const isAllowed = supports(connection.major, "parameterGrants")
    ? "has_parameter_privilege('temp_file_limit', 'SET')"
    : "current_setting('is_superuser')::bool";
  await connection.execute(`SELECT set_config('temp_file_limit', '0', false) WHERE ${isAllowed}`);
}

/**
 * Watches the backend of a read for a moment, and cancels the read if it is seen writing a temporary file. Any role may
 * see the wait events of its own sessions. The more a read writes, the more of its time it spends there, so what it gets
 * past the samples depends little on how fast it decodes. The server takes them, since the worker may be busy or far away.
 */
export async function cancelIfSpilling(
  watcher: Connection,
  pid: number,
): Promise<"decoding" | "decoded" | "cancelled"> {
  const [seen] = await watcher.rows<{ cancelled: boolean; has_begun: boolean }>(
    `SELECT CASE WHEN event = 'buffilewrite' THEN pg_cancel_backend(pid) ELSE false END AS cancelled,
       starts_with(query, 'COPY') AS has_begun
     FROM (
       SELECT backend.pid, query, lower(wait_event) AS event
       FROM (SELECT $1::int AS pid, pg_sleep($2) FROM generate_series(1, $3)) sample, pg_stat_get_activity(sample.pid) backend
       WHERE lower(wait_event) IN ('buffilewrite', 'clientwrite', 'clientread') LIMIT 1) seen`,
    [pid, SAMPLE_SECONDS, SAMPLES_PER_QUERY],
  );
  if (seen?.cancelled) return "cancelled";
  return seen?.has_begun ? "decoded" : "decoding";
}
