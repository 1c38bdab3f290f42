import { listEvents } from "../../lib/operations/monitoring/list-events";
import { updateSource } from "../../lib/operations/sources/update-source";
import type { Pair, Side } from "../support/rig";
import { until } from "../support/until";

export const ROWS = 20_000;

/** About 5 MB. */
export const wide = (name: string, key = "PRIMARY KEY") => `CREATE TABLE ${name} (id int ${key}, n int, pad text);
  INSERT INTO ${name} SELECT g, g, repeat('x', 200) FROM generate_series(1, ${ROWS}) g;`;

/** A copy of a `wide` table then lasts for half a minute, unless the test lets it go. */
export const SLOWLY = { copy_bytes_per_second_max: 150_000 };

export const letGo = (pair: Pair) => updateSource(pair.store, pair.name, { copy_bytes_per_second_max: null });

/** Waits until a table's copy has stored more than so many rows, and gives their number. */
export function stagedPast(pair: Pair, table: string, rows: number): Promise<number> {
  return until(`${table} has more than ${rows} rows staged`, async () => {
    const { snapshot_records_staged: staged, phase } = await pair.table(table);
    return phase === "copy" && staged > rows && staged < ROWS && staged;
  });
}

export async function restartsOf(pair: Pair): Promise<string[]> {
  const { events } = await listEvents(pair.store, pair.name, { limit: 200 });
  return events.filter(({ code }) => code === "copy_restarted").map(({ table, message }) => `${table}: ${message}`);
}

/** On a busy machine a snapshot of a few seconds may expire before a table has stored anything. That is told as a restart. */
export const isExpiry = (restart: string) => restart.includes("did not end within snapshot_seconds_max");

/** A scratch table that is made again has another. */
export const scratchOids = (side: Side) =>
  side.value(`SELECT coalesce(array_agg(oid::int8::int ORDER BY oid), '{}') FROM pg_class
    WHERE relkind = 'r' AND relname ~ '[0-9a-f]{8}-[0-9a-f]{4}-'`);

export async function expectNoLeftovers({ down }: Pair): Promise<void> {
  const rows =
    "SELECT FROM tidemark.copies UNION ALL SELECT FROM tidemark.key_notes UNION ALL SELECT FROM tidemark.parked";
  await until("nothing is left", async () => (await scratchOids(down)).length + (await down.query(rows)).length === 0);
}

export const endCopies = (side: Side) =>
  side.query(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'tidemark%' AND xact_start IS NOT NULL AND backend_type = 'client backend'",
  );
