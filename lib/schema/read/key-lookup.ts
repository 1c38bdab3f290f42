/** Finds rows by a list of keys, through an index. */
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import type { TargetTable } from "./types";

/** As a `text[]` prints. `values` have one character for each byte. */
export function textArrayOf(values: readonly string[]): Buffer {
  return Buffer.from(`{${values.map((value) => `"${value.replace(/["\\]/g, "\\$&")}"`).join()}}`, "latin1");
}

/**
 * A condition on the table's rows. `arrays` is the SQL of a `text[]` for each column of the key. A row matches only if its
 * key also prints the same, so that two servers agree on it whatever their collations. Null without an index on the key.
 */
export function hasKeyAmongSql(table: TargetTable, key: readonly string[], arrays: readonly string[]): string | null {
  const isKey = (unique: readonly { name: string }[]): boolean => unique.every(({ name }) => key.includes(name));
  const indexed = [...(table.uniqueKeys.find(isKey) ?? []), ...table.indexedColumns];
  const matches = key.flatMap((name, place) => {
    const column = table.columns.find((one) => one.name === name);
    const index = indexed.find((one) => one.name === name);
    if (!column || !index) return [];
    const [held, wanted] = [`t.${quoteIdentifier(name)}::${column.baseType}`, `wanted.c${place}::${column.baseType}`];
    return `${held} ${index.equals} ${wanted} AND ${held}::text COLLATE "C" OPERATOR(pg_catalog.=) ${wanted}::text`;
  });
  if (matches.length < key.length) return null;
  const lists = arrays.map((array, place) => `pg_catalog.unnest(${array}) AS c${place}`);
  return `ctid = ANY (ARRAY(SELECT found.ctid FROM (SELECT ${lists.join(", ")}) wanted,
    LATERAL (SELECT t.ctid FROM ONLY ${quoteName(table)} t WHERE ${matches.join(" AND ")} OFFSET 0) found))`;
}
