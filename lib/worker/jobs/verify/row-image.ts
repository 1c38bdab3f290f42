/**
 * SQL for the text by which a row is compared. With pinned settings a value prints the same in every version, under
 * every collation and in each wider type that a destination column may have. Columns are named, so their order is free.
 * It runs under the upstream's search path, as do the checksums: see `postgres/surroundings.ts`.
 */
import { chunksOf } from "../../../domain/chunks";
import { MIB } from "../../../domain/limits";
import type { Connection } from "../../../postgres/connection";
import { quoteIdentifier } from "../../../postgres/quote";

/** A function takes a hundred arguments. */
const VALUES_PER_CALL = 99;

/** Types that print their members in the order of their stored bytes, which depends on the database's encoding. */
type ByteOrdered = "document" | "tsvector";

/** How a column is printed, where that is not as it stands. */
export type Form = ByteOrdered | "long_bytes" | "long_text";

/** Quoting doubles a value, and no text may pass 1 GB. So from this size on its hash stands in for it. */
const LONG_VALUE_BYTES = 4 * MIB;
/** At most, from any encoding to UTF-8. */
const CONVERSION_GROWTH = 4;

export async function findLongColumns(upstream: Connection, oid: number): Promise<Map<string, Form>> {
  const rows = await upstream.rows<{ name: string; form: Form }>(
    `SELECT attname AS name, CASE atttypid WHEN 'bytea'::regtype THEN 'long_bytes' ELSE 'long_text' END AS form
     FROM pg_attribute WHERE attrelid = $1 AND atttypid = ANY ('{bytea,text,varchar}'::regtype[]) AND atttypmod = -1`,
    [oid],
  );
  return new Map(rows.map(({ name, form }) => [name, form]));
}

/** Whether a text is long must not depend on the encoding, and most are seen to be short without converting them. */
function longTextSql(text: string): string {
  const utf8 = `pg_catalog.convert_to(${text}, 'UTF8')`;
  return `CASE WHEN pg_catalog.octet_length(${text}) < ${LONG_VALUE_BYTES / CONVERSION_GROWTH} THEN ${text}
    WHEN pg_catalog.length(${utf8}) < ${LONG_VALUE_BYTES} THEN ${text} ELSE pg_catalog.encode(pg_catalog.sha256(${utf8}), 'hex') END`;
}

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
      SELECT '' COLLATE "C", pg_catalog.to_jsonb(${value})
      UNION ALL SELECT path || '/' || step, child FROM member, LATERAL (
        SELECT pg_catalog.quote_literal(key), e.value FROM pg_catalog.jsonb_each(CASE pg_catalog.jsonb_typeof(member.value) WHEN 'object' THEN member.value END) e
        UNION ALL SELECT place::text, item
        FROM pg_catalog.jsonb_array_elements(CASE pg_catalog.jsonb_typeof(member.value) WHEN 'array' THEN member.value END) WITH ORDINALITY a (item, place)
      ) children (step, child))
    SELECT pg_catalog.string_agg(path || '=' || CASE WHEN pg_catalog.jsonb_typeof(value) IN ('object', 'array') THEN pg_catalog.jsonb_typeof(value) ELSE value::text END,
      ',' ORDER BY pg_catalog.convert_to(path, 'UTF8')) FROM member)`;
}

export function columnSql(name: string): string {
  return `compared.${quoteIdentifier(name)}`;
}

function valueSql(name: string, form: Form | undefined): string {
  const column = columnSql(name);
  if (form === "long_text") return longTextSql(`${column}::text`);
  if (form === "long_bytes")
    return `CASE WHEN pg_catalog.length(${column}::bytea) < ${LONG_VALUE_BYTES} THEN ${column}::bytea ELSE pg_catalog.sha256(${column}::bytea) END`;
  if (form === "document") return sortedMembersSql(column);
  if (form === undefined) return column;
  return `pg_catalog.length(${column})::text || ARRAY(SELECT word::text FROM pg_catalog.unnest(${column}) word ORDER BY pg_catalog.convert_to(lexeme, 'UTF8'))::text`;
}

/** A SHA-256 of the columns of a table that has the alias `compared`. */
export function digestSql(columns: readonly string[], forms: ReadonlyMap<string, Form>): string {
  const values = columns.map((name) => valueSql(name, forms.get(name)));
  const calls = chunksOf(values, VALUES_PER_CALL).map(
    (some) => `pg_catalog.format('${"%L,".repeat(some.length)}', ${some.join(", ")}) COLLATE "C"`,
  );
  return `pg_catalog.sha256(pg_catalog.convert_to(${calls.join(" || ") || "''"}, 'UTF8'))`;
}
