import { sql } from "drizzle-orm";
import { SOURCES_MAX, STORE_CONNECTIONS_PER_SOURCE } from "../../domain/limits";
import type { Database } from "../store";

/** One server's: the web server's pool of 10 and its 16 locks, and the supervisor's pool of 4, listener and lock. */
const CONNECTIONS_KEPT = 32;

/** How many sources the store's server has connections for. Past that, running sources would lose theirs. */
export async function readSourceCapacity(db: Database): Promise<number> {
  const { rows } = await db.execute<{ connections: number }>(
    sql`SELECT current_setting('max_connections')::int AS connections`,
  );
  const forSources = (rows[0]?.connections ?? 0) - CONNECTIONS_KEPT;
  return Math.min(SOURCES_MAX, Math.floor(forSources / STORE_CONNECTIONS_PER_SOURCE));
}
