/** Reads the user's rows of an extension's table, and decides what makes the destination's the upstream's. */
import { createHash } from "node:crypto";
import { chunksOf } from "../../../../domain/chunks";
import { shellWord } from "../../../../domain/jobs/remedy";
import { MIB } from "../../../../domain/limits";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../../../postgres/quote";
import { readAllRows, type ExtensionRelation } from "../../../../upstream/cutover/contents";

/** They are compared in memory. */
const ROWS_MAX = 100_000;
const BYTES_MAX = 32 * MIB;
const ROWS_PER_STATEMENT = 500;
/** The two databases may print and read values differently. */
const COPY_OPTIONS = "-c DateStyle=ISO -c IntervalStyle=postgres -c extra_float_digits=3 -c client_encoding=UTF8";

/** Each column's text. */
export type Row = (string | null)[];

export interface RowChanges {
  missing: Row[];
  surplus: Row[];
}

function rowSql(columns: readonly string[]): string {
  return `ARRAY[${columns.map((column) => `${quoteIdentifier(column)}::text`).join(", ")}]::text[]`;
}

/** Null where there are too many. */
export async function readRows(
  connection: Connection,
  { sqlName, condition }: ExtensionRelation,
  columns: readonly string[],
): Promise<Row[] | null> {
  const query = `SELECT ${rowSql(columns)} AS texts FROM ONLY ${sqlName} ${condition}`;
  const [size] = await readAllRows<{ fits: boolean }>(
    connection,
    `SELECT count(*) <= ${ROWS_MAX} AND coalesce(sum(octet_length(texts::text)), 0) <= ${BYTES_MAX} AS fits
     FROM (SELECT * FROM (${query}) own LIMIT ${ROWS_MAX + 1}) few`,
  );
  return size?.fits ? (await readAllRows<{ texts: Row }>(connection, query)).map(({ texts }) => texts) : null;
}

/** For a table that is too large to read. It is the same for the same rows, in any order and encoding. */
export async function digestRows(
  connection: Connection,
  { sqlName, condition }: ExtensionRelation,
  columns: readonly string[],
): Promise<{ count: string; sum: string | null } | undefined> {
  const hash = "('x' || encode(substr(sha256(convert_to(texts::text, 'UTF8')), 1, 8), 'hex'))::bit(64)::int8";
  const [digest] = await readAllRows<{ count: string; sum: string | null }>(
    connection,
    `SELECT count(*), sum(${hash}) FROM (SELECT ${rowSql(columns)} AS texts FROM ONLY ${sqlName} ${condition}) own`,
  );
  return digest;
}

/** What copies the user's rows from a shell. */
export function copyCommand({ sqlName, condition, columns }: ExtensionRelation): string {
  const names = quoteIdentifiers(columns);
  const reading = `COPY (SELECT ${names} FROM ONLY ${sqlName} ${condition}) TO STDOUT`;
  const psql = (url: string, sql: string): string =>
    `PGOPTIONS='${COPY_OPTIONS}' psql -X "$${url}" -c ${shellWord(sql)}`;
  return `${psql("UPSTREAM_URL", reading)} | ${psql("DESTINATION_URL", `COPY ${sqlName} (${names}) FROM STDIN`)}`;
}

export function keyOf(row: Row): string {
  return createHash("sha256").update(JSON.stringify(row)).digest("base64");
}

/** Equal rows cannot be told apart, so where their numbers differ all of them are replaced. */
export function diffRows(wanted: readonly Row[], present: readonly Row[], asCopied: (row: Row) => Row): RowChanges {
  const balance = new Map<string, number>();
  const count = (key: string, step: number): unknown => balance.set(key, (balance.get(key) ?? 0) + step);
  for (const row of wanted) count(keyOf(row), 1);
  for (const row of present) count(keyOf(asCopied(row)), -1);
  return {
    missing: wanted.filter((row) => balance.get(keyOf(row)) !== 0),
    surplus: present.filter((row) => balance.get(keyOf(asCopied(row))) !== 0),
  };
}

export function changesSql({ sqlName, columns }: ExtensionRelation, { missing, surplus }: RowChanges): string {
  const values = (row: Row): string => row.map((text) => (text === null ? "NULL" : quoteLiteral(text))).join(", ");
  const deletions = chunksOf(surplus, ROWS_PER_STATEMENT).map(
    (rows) =>
      `DELETE FROM ONLY ${sqlName} WHERE ${rowSql(columns)} IN (\n${rows.map((row) => `ARRAY[${values(row)}]::text[]`).join(",\n")});`,
  );
  const insertions = chunksOf(missing, ROWS_PER_STATEMENT).map(
    (rows) =>
      `INSERT INTO ${sqlName} (${quoteIdentifiers(columns)}) OVERRIDING SYSTEM VALUE VALUES\n${rows.map((row) => `(${values(row)})`).join(",\n")};`,
  );
  return [...deletions, ...insertions].join("\n");
}
