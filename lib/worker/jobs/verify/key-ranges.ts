/**
 * Cuts a table that is too large for one snapshot into ranges of its key, each compared at one position on both sides.
 *
 * Each side goes by its own order, so that it can use its index. The ranges cover all keys in any order, so a table that is
 * equal in each is equal. A difference proves as much only where the two orders are the same.
 */
import { isDeepStrictEqual } from "node:util";
import type { Baseline } from "../../../export/record";
import { hasTemporalKey } from "../../../export/stored-copy";
import { quoteLiteral } from "../../../postgres/quote";
import { treatmentOf } from "../../../rules/restriction";
import { narrowed, type ComparedSide, type Comparison } from "./checksums";

/** As the upstream prints it. */
export type KeyBound = readonly string[];

/** A masked key has no order that an index knows. */
export function hasOrderedKey(baseline: Baseline): boolean {
  const { shape, restriction, mapping, definition } = baseline;
  const arrives = (name: string): boolean =>
    mapping.columns.has(name) &&
    treatmentOf(restriction, name).kind === "copy" &&
    definition.columns.some((column) => column.name === name && column.generated !== "virtual");
  return shape.keyColumns.length > 0 && shape.keyColumns.every(arrives) && !hasTemporalKey(baseline);
}

function keySql({ keyColumns }: Comparison, side: ComparedSide): string {
  return keyColumns.map((name) => side.sqlOf(name)).join(", ");
}

/** Null stands for the first key, or for the last. */
export function inKeyRange(comparison: Comparison, after: KeyBound | null, upTo: KeyBound | null): Comparison {
  const compare = (side: ComparedSide, operator: string, bound: KeyBound | null): string =>
    bound ? `(${keySql(comparison, side)}) ${operator} (${bound.map(quoteLiteral).join(", ")})` : "true";
  return narrowed(comparison, (side) => `${compare(side, ">", after)} AND ${compare(side, "<=", upTo)}`);
}

/** The key that ends a range of so many rows. Null where fewer are left. It is of a row that passes the table's filter. */
export async function findBound(
  comparison: Comparison,
  after: KeyBound | null,
  rows: number,
): Promise<KeyBound | null> {
  const { upstream } = inKeyRange(comparison, after, null);
  const key = keySql(comparison, upstream);
  const texts = comparison.keyColumns.map((name) => `pg_catalog.format('%s', ${upstream.sqlOf(name)}) COLLATE "C"`);
  const [found] = await upstream.connection.rows<{ bound: string[] }>(
    `SELECT ARRAY[${texts.join(", ")}] AS bound FROM (
       SELECT ${key} FROM ${upstream.relation} WHERE ${upstream.rowFilter ?? "true"} ORDER BY ${key} OFFSET $1 LIMIT 1) last`,
    [rows - 1],
  );
  // Bytes that are no UTF-8 do not survive the way here, and the ranges might then stand still.
  return found && !found.bound.some((text) => text.includes("\uFFFD")) ? found.bound : null;
}

const ORDER_SQL = `
  SELECT format_type(atttypid, NULL) AS type, to_jsonb(l) - '{oid,collowner,collnamespace}'::text[] AS collation,
    CASE WHEN attcollation <> 0 THEN d.encoding END AS encoding, attnotnull AS "isNotNull",
    CASE collprovider WHEN 'd' THEN to_jsonb(d) - '{oid,datname,datdba,datacl,datfrozenxid,datminmxid,dathasloginevt}'::text[] END AS database
  FROM unnest($2::text[]) WITH ORDINALITY key (name, place) JOIN pg_attribute ON attrelid = $1::regclass AND attname = name
    LEFT JOIN pg_collation l ON l.oid = attcollation, pg_database d WHERE datname = current_database() ORDER BY place`;

interface ColumnOrder {
  database: object | null;
  isNotNull: boolean;
}

function readOrder({ connection, relation }: ComparedSide, key: readonly string[]): Promise<ColumnOrder[]> {
  return connection.rows(ORDER_SQL, [relation.replace(/^ONLY /, ""), key]);
}

/** A row with NULL in its key would lie in no range. */
export async function mayHaveNullKeys({ destination, keyColumns }: Comparison): Promise<boolean> {
  return (await readOrder(destination, keyColumns)).some(({ isNotNull }) => !isNotNull);
}

/** Whether the key has the same types and collations on both sides. Before 15 a database's collation has no version. */
export async function hasSameOrder({ upstream, destination, keyColumns }: Comparison): Promise<boolean> {
  const [up, down] = await Promise.all([readOrder(upstream, keyColumns), readOrder(destination, keyColumns)]);
  return isDeepStrictEqual(up, down) && up.every(({ database }) => database === null || "datcollversion" in database);
}
