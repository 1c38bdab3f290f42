import type { Side } from "./rig";

/** Each of the user's sequences by name, with its options and position. */
export async function sequencesOf(side: Side): Promise<Record<string, object>> {
  const rows = await side.query(`
    SELECT format('%I.%I', schemaname, sequencename) AS name, data_type, start_value, min_value, max_value,
      increment_by, cycle, cache_size,
      query_to_xml(format('SELECT last_value, is_called FROM %I.%I', schemaname, sequencename), false, true, '')::text AS position
    FROM pg_sequences WHERE schemaname <> 'tidemark' AND schemaname !~ '^pg_temp'`);
  return Object.fromEntries(rows.map(({ name, ...sequence }) => [name, sequence]));
}
