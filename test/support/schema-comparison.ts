import { expect } from "vitest";
import type { Pair, Side } from "./rig";
import { sequencesOf } from "./sequence-positions";

/** Each table by name: its columns, rules, indexes and place, in forms that print alike on every version. */
async function tablesOf(side: Side): Promise<Record<string, unknown>> {
  const rows = await side.query(`
    SELECT c.oid::regclass::text AS name, pg_get_expr(relpartbound, c.oid) AS bound,
      ARRAY(SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid) AS parents,
      ARRAY(SELECT inhrelid::regclass::text COLLATE "C" FROM pg_inherits WHERE inhparent = c.oid ORDER BY 1) AS children,
      ARRAY(SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))
            FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attname) AS columns,
      ARRAY(SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = c.oid AND contype <> 'n' ORDER BY conname) AS constraints,
      ARRAY(SELECT pg_get_indexdef(indexrelid) COLLATE "C" FROM pg_index WHERE indrelid = c.oid ORDER BY 1) AS indexes
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND nspname !~ '^(pg_|tidemark$|information_schema$)'`);
  return Object.fromEntries(rows.map(({ name, ...table }) => [name, table]));
}

/** Rows, definitions and sequences. The destination may have more tables, as it keeps dropped ones. */
export async function expectSameDatabase(pair: Pair): Promise<void> {
  await pair.wait();
  await pair.expectEqual();
  expect(await tablesOf(pair.down)).toMatchObject(await tablesOf(pair.up));
  const labels = "SELECT enumtypid::regtype::text, enumlabel FROM pg_enum JOIN pg_attribute ON atttypid = enumtypid";
  expect(await pair.down.query(labels)).toEqual(expect.arrayContaining(await pair.up.query(labels)));
  expect(await sequencesOf(pair.down)).toMatchObject(await sequencesOf(pair.up));
}
