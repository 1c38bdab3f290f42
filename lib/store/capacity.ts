import { sql } from "drizzle-orm";
import { SOURCES_MAX, STORE_CONNECTIONS_PER_SOURCE } from "../domain/limits";
import type { Database } from "./store";

/** For the web server and the supervisor. */
const CONNECTIONS_KEPT = 15;

/** How many sources the store's server has connections for. Past that, running sources would lose theirs. */
export async function readSourceCapacity(db: Database): Promise<number> {
  const { rows } = await db.execute<{ connections: number }>(
    sql`SELECT current_setting('max_connections')::int AS connections`,
  );
  const forSources = (rows[0]?.connections ?? 0) - CONNECTIONS_KEPT;
  return Math.min(SOURCES_MAX, Math.floor(forSources / STORE_CONNECTIONS_PER_SOURCE));
}
