/**
 * Compares a table's two sides without moving its rows.
 *
 * Each side sums 64 bits of a hash of every row, which ignores order and counts duplicates. Only where the sums differ
 * are they taken again for buckets of keys, then for the keys of a few differing buckets, and only the keys found to
 * differ are read. All of it runs in one snapshot on each side.
 */
import {
  KEY_COLUMNS_MAX,
  KEY_VALUE_CHARS_MAX,
  KEYS_PER_TABLE_MAX,
  shortKeyValue,
} from "../../../domain/jobs/differing-keys";
import type { DifferingKey } from "../../../domain/jobs/verify";
import type { Connection } from "../../../postgres/connection";
import { quoteIdentifier } from "../../../postgres/quote";
import { columnSql, digestSql, type Form } from "./row-image";

const ROWS_PER_BUCKET = 64;
const BUCKETS_MAX = 65_536;
/** Bounds the hashes that are fetched, where even a bucket is large. */
const HASHES_MAX = 100_000;

export interface ComparedSide {
  connection: Connection;
  /** What follows FROM. */
  relation: string;
  rowFilter: string | null;
  /** The SQL for a column of the comparison on this side. */
  sqlOf(column: string): string;
}

export interface Comparison {
  upstream: ComparedSide;
  destination: ComparedSide;
  /** By their names upstream. */
  columns: readonly string[];
  /** All the columns, for a table with no key. */
  keyColumns: readonly string[];
  forms: ReadonlyMap<string, Form>;
}

/** Of the rows that meet a condition, which is given each side's columns. */
export function narrowed(comparison: Comparison, conditionOn: (side: ComparedSide) => string): Comparison {
  const narrow = (side: ComparedSide): ComparedSide => ({
    ...side,
    rowFilter: `(${side.rowFilter ?? "true"}) AND ${conditionOn(side)}`,
  });
  return { ...comparison, upstream: narrow(comparison.upstream), destination: narrow(comparison.destination) };
}

export interface Totals {
  equal: boolean;
  upstreamRows: number;
  destinationRows: number;
}

interface Sum {
  part: string;
  count: number;
  sum: string | null;
}

export interface Mismatch {
  part: string;
  upstreamRows: number;
  destinationRows: number;
}

export function hashSql(columns: readonly string[], { forms }: Comparison): string {
  return `('x' || pg_catalog.encode(pg_catalog.substr(${digestSql(columns, forms)}, 1, 8), 'hex'))::bit(64)::int8`;
}

/** Both sides' rows under the upstream's names, so that one expression serves for both. */
export function rowsSql({ columns }: Comparison, side: ComparedSide, condition = "true"): string {
  const list = columns.map((name) => `${side.sqlOf(name)} AS ${quoteIdentifier(name)}`);
  return `(SELECT ${list.join(", ")} FROM ${side.relation} WHERE ${side.rowFilter ?? "true"}) compared WHERE ${condition}`;
}

function onBothSides<Result>(
  comparison: Comparison,
  read: (side: ComparedSide) => Promise<Result>,
): Promise<[Result, Result]> {
  return Promise.all([read(comparison.upstream), read(comparison.destination)]);
}

function sumsSql(comparison: Comparison): string {
  return `pg_catalog.count(*)::float8 AS count, pg_catalog.sum(${hashSql(comparison.columns, comparison)}) AS sum`;
}

export async function compareTotals(comparison: Comparison): Promise<Totals> {
  const [up, down] = await onBothSides(comparison, (side) =>
    side.connection.row<Omit<Sum, "part">>(`SELECT ${sumsSql(comparison)} FROM ${rowsSql(comparison, side)}`),
  );
  return { equal: up.count === down.count && up.sum === down.sum, upstreamRows: up.count, destinationRows: down.count };
}

/** Gives the first few values of `partSql` for which the sums differ. */
async function findMismatches(comparison: Comparison, partSql: string, condition?: string): Promise<Mismatch[]> {
  const sides = await onBothSides(comparison, (side) =>
    side.connection.rows<Sum>(
      `SELECT ${partSql} AS part, ${sumsSql(comparison)} FROM ${rowsSql(comparison, side, condition)}
       GROUP BY 1 ORDER BY 1 LIMIT ${HASHES_MAX}`,
    ),
  );
  // Past the end of a list that was cut short, a part would seem to be on the other side alone.
  const ends = sides.flatMap((sums) => sums[HASHES_MAX - 1]?.part ?? []).map(BigInt);
  const [up, down] = sides.map((sums) => new Map(sums.map((sum) => [sum.part, sum])));
  return [...new Set(sides.flat().map(({ part }) => part))]
    .filter((part) => up?.get(part)?.sum !== down?.get(part)?.sum && ends.every((end) => BigInt(part) <= end))
    .slice(0, KEYS_PER_TABLE_MAX)
    .map((part) => ({ part, upstreamRows: up?.get(part)?.count ?? 0, destinationRows: down?.get(part)?.count ?? 0 }));
}

function isAmong(partSql: string, mismatches: readonly Mismatch[]): string {
  return `${partSql} = ANY ('{${mismatches.map(({ part }) => BigInt(part)).join()}}'::int8[])`;
}

export async function findDifferingKeys(comparison: Comparison, totals: Totals): Promise<DifferingKey[]> {
  const rows = Math.max(totals.upstreamRows, totals.destinationRows);
  const keyHash = hashSql(comparison.keyColumns, comparison);
  const bucket = `pg_catalog.abs(${keyHash} % ${Math.min(BUCKETS_MAX, Math.ceil(rows / ROWS_PER_BUCKET))}::int8)`;
  const buckets = await findMismatches(comparison, bucket);
  return readKeys(comparison, await findMismatches(comparison, keyHash, isAmong(bucket, buckets)));
}

/** `keys` are by their hashes. */
export async function readKeys(comparison: Comparison, keys: readonly Mismatch[]): Promise<DifferingKey[]> {
  const keyHash = hashSql(comparison.keyColumns, comparison);
  const shown = comparison.keyColumns.slice(0, KEY_COLUMNS_MAX);
  const moreColumns = comparison.keyColumns.length - shown.length;
  const texts = shown
    .map(columnSql)
    .map(
      (column) =>
        `CASE pg_catalog.num_nulls(${column}) WHEN 0 THEN pg_catalog.left(pg_catalog.format('%s', ${column}), ${KEY_VALUE_CHARS_MAX + 1}) COLLATE "C" END`,
    );
  const found = await onBothSides(comparison, (side) =>
    side.connection.rows<{ part: string; texts: (string | null)[] }>(
      `SELECT DISTINCT ON (1) ${keyHash} AS part, ARRAY[${texts.join(", ")}]::text[] AS texts
       FROM ${rowsSql(comparison, side, isAmong(keyHash, keys))}`,
    ),
  );
  return keys.map(({ part, upstreamRows, destinationRows }) => {
    const values = found
      .flat()
      .find((one) => one.part === part)
      ?.texts.map((text) => text && shortKeyValue(text));
    return {
      key: Object.fromEntries(shown.map((name, place) => [name, values?.[place] ?? null])),
      ...(moreColumns > 0 && { more_columns: moreColumns }),
      difference: upstreamRows === destinationRows ? "changed" : upstreamRows > destinationRows ? "missing" : "extra",
    };
  });
}
