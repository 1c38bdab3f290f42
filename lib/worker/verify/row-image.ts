/**
 * SQL for the text by which a row is compared. With pinned settings a value prints the same in every version, under
 * every collation and in each wider type that a destination column may have. Columns are named, so their order is free.
 */
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier } from "../../postgres/quote";

/** A function takes a hundred arguments. */
const VALUES_PER_CALL = 99;

/** Types that print their members in the order of their stored bytes, which depends on the database's encoding. */
export type ByteOrdered = "document" | "tsvector";

export async function findByteOrderedColumns(upstream: Connection, oid: number): Promise<Map<string, ByteOrdered>> {
  const rows = await upstream.rows<{ name: string; kind: ByteOrdered }>(
    `WITH RECURSIVE held (name, type, is_whole) AS (
       SELECT attname, atttypid, true FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
       UNION SELECT name, part, is_whole AND typtype = 'd' FROM held JOIN pg_type t ON t.oid = type,
         unnest(ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)) part)
     SELECT name, CASE typname WHEN 'tsvector' THEN 'tsvector' ELSE 'document' END AS kind
     FROM held JOIN pg_type t ON t.oid = type WHERE typname IN ('jsonb', 'hstore') OR (typname = 'tsvector' AND is_whole)`,
    [oid],
  );
  return new Map(rows.map(({ name, kind }) => [name, kind]));
}

/** Every member with its path, in one order whatever the encoding. */
function sortedMembersSql(value: string): string {
  return `(WITH RECURSIVE member (path, value) AS (
      SELECT '' COLLATE "C", to_jsonb(${value})
      UNION ALL SELECT path || '/' || step, child FROM member, LATERAL (
        SELECT quote_literal(key), e.value FROM jsonb_each(CASE jsonb_typeof(member.value) WHEN 'object' THEN member.value END) e
        UNION ALL SELECT place::text, item
        FROM jsonb_array_elements(CASE jsonb_typeof(member.value) WHEN 'array' THEN member.value END) WITH ORDINALITY a (item, place)
      ) children (step, child))
    SELECT string_agg(path || '=' || CASE WHEN jsonb_typeof(value) IN ('object', 'array') THEN jsonb_typeof(value) ELSE value::text END,
      ',' ORDER BY convert_to(path, 'UTF8')) FROM member)`;
}

export function columnSql(name: string): string {
  return `compared.${quoteIdentifier(name)}`;
}

function valueSql(name: string, order: ByteOrdered | undefined): string {
  const column = columnSql(name);
  if (order === "document") return sortedMembersSql(column);
  if (order === undefined) return column;
  return `length(${column}) || ARRAY(SELECT word::text FROM unnest(${column}) word ORDER BY convert_to(lexeme, 'UTF8'))::text`;
}

/** A SHA-256 of the columns of a table that has the alias `compared`. */
export function digestSql(columns: readonly string[], byteOrdered: ReadonlyMap<string, ByteOrdered>): string {
  const values = columns.map((name) => valueSql(name, byteOrdered.get(name)));
  const calls: string[] = [];
  for (let first = 0; first < values.length; first += VALUES_PER_CALL) {
    const some = values.slice(first, first + VALUES_PER_CALL);
    calls.push(`format('${"%L,".repeat(some.length)}', ${some.join(", ")}) COLLATE "C"`);
  }
  return `sha256(convert_to(${calls.join(" || ") || "''"}, 'UTF8'))`;
}
