import type { PageRange } from "../domain/page-ranges";
import type { Connection } from "../postgres/connection";
import { supports } from "../postgres/features";
import { quoteIdentifiers, quoteName } from "../postgres/quote";
import { findNamingValues, type NamingValue } from "../schema/read/named-objects";
import type { TableShape } from "../schema/read/types";

export interface TableMeasure {
  pages: number;
  heapBytes: number;
  /** With its out-of-line values. */
  bytes: number;
  estimatedRows: number;
  /** Otherwise its rows are guessed from the widths of its columns. */
  isAnalyzed: boolean;
  /** Its types have a binary form that means the same in every database. */
  binarySafe: boolean;
  /** Such as `regclass`: they can only be read once the objects that they name exist. */
  namingValues: NamingValue[];
}

const BINARY_SAFE_TYPES = `{bool,bytea,int2,int4,int8,float4,float8,numeric,text,varchar,bpchar,json,jsonb,uuid,date,
  time,timetz,timestamp,timestamptz,interval,inet,cidr,macaddr,bit,varbit,point}`;

/** A guess for a table that has never been analyzed: a row header and the planner's width for each column. */
const UNANALYZED_ROW_BYTES =
  "28 + (SELECT coalesce(sum(CASE WHEN attlen > 0 THEN attlen ELSE 32 END), 0) FROM columns)";

export async function measureTable(reader: Connection, shape: TableShape): Promise<TableMeasure> {
  const measure = await reader.row<Omit<TableMeasure, "namingValues">>(
    `WITH RECURSIVE columns AS (SELECT * FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped),
     types AS (
       SELECT atttypid AS oid FROM columns
       UNION SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END FROM types JOIN pg_type USING (oid)
       WHERE typtype = 'd' OR typinput = 'array_in'::regproc),
     heaps AS (
       SELECT pg_relation_size(oid) AS heap_bytes, pg_table_size(oid) AS bytes, reltuples, relpages,
         pg_relation_size(oid) / current_setting('block_size')::int AS pages
       FROM pg_class WHERE oid = ANY ($2::oid[]))
     SELECT coalesce(sum(pages), 0)::float8 AS pages, coalesce(sum(bytes), 0)::float8 AS bytes,
       coalesce(sum(heap_bytes), 0)::float8 AS "heapBytes", coalesce(bool_or(relpages > 0 AND reltuples > 0), false) AS "isAnalyzed",
       coalesce(round(sum(CASE WHEN relpages > 0 AND reltuples >= 0 THEN reltuples::float8 * pages / relpages
         ELSE heap_bytes / (${UNANALYZED_ROW_BYTES}) END)), 0)::float8 AS "estimatedRows",
       NOT EXISTS (SELECT FROM types JOIN pg_type USING (oid)
         WHERE typtype NOT IN ('d', 'e') AND typinput <> 'array_in'::regproc AND oid <> ALL ($3::regtype[]::oid[])) AS "binarySafe"
     FROM heaps`,
    [shape.oid, shape.leaves?.map(({ oid }) => oid) ?? [shape.oid], BINARY_SAFE_TYPES],
  );
  // None of the types that name objects is safe in binary.
  return { ...measure, namingValues: measure.binarySafe ? [] : await findNamingValues(reader, shape.oid) };
}

/** A list of this many pages' row addresses has 300,000, which take about 20 MB of the upstream's memory. */
const LISTED_PAGES_MAX = 1024;

/** Every address that a page can have, in an array's text, with `p` for the page. A row takes 28 bytes at the least. */
const PAGE_ADDRESSES_SQL = `(SELECT pg_catalog.string_agg(pg_catalog.format('"(p,%s)"', item), ',')
  FROM pg_catalog.generate_series(1, (pg_catalog.current_setting('block_size')::int - 24) / 28) item)`;

/** The most that `inRangeSql` may be given. */
export function rangePagesMax({ major }: Connection): number {
  return supports(major, "tidRangeScans") ? Infinity : LISTED_PAGES_MAX;
}

/** A server without range scans would read the whole table for each range, so it is given every address in the range. */
export function inRangeSql({ major }: Connection, { first, end }: PageRange): string {
  if (supports(major, "tidRangeScans")) return `ctid >= '(${first},0)' AND ctid < '(${end},0)'`;
  // To parse one text takes half as long as to make each address.
  return `ctid = ANY ((
    SELECT pg_catalog.format('{%s}', pg_catalog.string_agg(pg_catalog.replace(${PAGE_ADDRESSES_SQL}, 'p', page::text), ','))::tid[]
    FROM pg_catalog.generate_series(${first}, ${end - 1}) page)::tid[])`;
}

const SAMPLED_PAGES = 32;

/** A small table is copied before anybody needs an estimate. */
export function isWorthSampling({ leaves }: TableShape, { pages }: TableMeasure): boolean {
  return leaves === null && pages >= SAMPLED_PAGES * SAMPLED_PAGES;
}

/** Estimates a table's rows from some pages that lie far apart. */
export async function sampleRows(reader: Connection, shape: TableShape, pages: number): Promise<number> {
  const counts = Array.from({ length: SAMPLED_PAGES }, (_, place) => {
    const first = Math.floor(((place + 0.5) * pages) / SAMPLED_PAGES);
    return `(SELECT pg_catalog.count(*) FROM ONLY ${quoteName(shape)} WHERE ${inRangeSql(reader, { first, end: first + 1 })})`;
  });
  const { rows } = await reader.row<{ rows: number }>(`SELECT (${counts.join(" + ")})::float8 AS rows`);
  return Math.round((rows * pages) / SAMPLED_PAGES);
}

export interface TableRead {
  shape: TableShape;
  columns: readonly string[];
  /** What to select for each column, where some are masked. */
  values: readonly string[] | null;
  /** A publication's row filter, as the upstream prints it. */
  rowFilter: string | null;
  format: "binary" | "text";
}

/** With a `condition`, of those rows alone. */
export function copyOutSql({ shape, columns, values, rowFilter, format }: TableRead, condition: string | null): string {
  const conditions = [rowFilter, condition].flatMap((one) => (one === null ? [] : `(${one})`));
  const hasGenerated = shape.columns.some(({ name, generated }) => generated !== "no" && columns.includes(name));
  const list = values?.join(", ") ?? quoteIdentifiers(columns);
  // The plain form is a little faster, but takes no condition, partitioned table, generated column or empty list.
  const source =
    conditions.length === 0 && !shape.leaves && !hasGenerated && !values && columns.length > 0
      ? `${quoteName(shape)} (${list})`
      : `(SELECT ${list} FROM ${shape.leaves ? "" : "ONLY "}${quoteName(shape)} WHERE ${conditions.join(" AND ") || "true"})`;
  return `COPY ${source} TO STDOUT (FORMAT ${format})`;
}
