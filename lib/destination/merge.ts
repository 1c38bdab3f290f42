/**
 * Makes a live table equal to its staging copy by writing only the difference.
 *
 * Plain DELETE, UPDATE and INSERT in one transaction are the only way that blocks no reader and shows each of them, at
 * any isolation level, the old rows or the new. The difference is computed once, as pairs of row addresses. Those
 * hold still because the caller has locked out other writers and nobody else knows the staging table.
 */
import type { RowDifference } from "../domain/source/report";
import type { Connection } from "../postgres/connection";
import { ownRowsOf } from "../postgres/own-rows";
import { quoteIdentifier, quoteIdentifiers, quoteName, type QualifiedName } from "../postgres/quote";
import { isUniquenessConflict } from "../postgres/sqlstate";
import { enterSql, executeSurrounded, leaveSql, surroundingsOf } from "../postgres/surroundings";
import type { TargetColumn, TargetTable } from "../schema/read/types";

export interface Merge {
  live: TargetTable;
  staging: TargetTable;
  /** A name for the table that holds the difference meanwhile. */
  difference: QualifiedName;
  /** Rows that only the live table has stay. */
  keepsRows: boolean;
  /** Those that the live table has just gained, whose values therefore say nothing of which row is which. */
  newColumns: readonly string[];
  /** Called before anything is written, with what follows FROM for the live rows `l` that are to be deleted or overwritten. */
  beforeLosing?: (rowsSql: string) => Promise<void>;
}

export interface MergeCounts extends RowDifference {
  /** Rows that only the live table has, and that stay. */
  kept: number;
}

interface StoredColumn {
  name: string;
  /** Computes it from the table's bare column names. */
  expression: string;
}

/** With the stored generated columns that both tables have. */
interface Work extends Merge {
  stored: readonly StoredColumn[];
}

/** Keeps other writers out, and no reader. */
export async function lockForMerge(connection: Connection, live: TargetTable): Promise<void> {
  await connection.execute(`LOCK TABLE ${ownRowsOf(live)} IN SHARE ROW EXCLUSIVE MODE`);
}

function mergedColumns({ live, staging }: Merge): TargetColumn[] {
  return live.columns.filter(
    ({ name, generated }) => !generated && staging.columns.some((column) => column.name === name),
  );
}

function stagedValue({ name, type }: TargetColumn): string {
  return `s.${quoteIdentifier(name)}::${type}`;
}

function readStoredColumns(connection: Connection, { live, staging }: Merge): Promise<StoredColumn[]> {
  if (!live.columns.some(({ generated }) => generated)) return Promise.resolve([]);
  return connection.rows(
    `SELECT attname AS name, format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)) AS expression
     FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
     WHERE attrelid = $1 AND attgenerated = 's' AND attname = ANY ($2::name[]) ORDER BY attnum`,
    [live.oid, staging.columns.map(({ name }) => name)],
  );
}

/**
 * Whether writing the live row `l` again would change a generated value. That its values are not the staged ones does not
 * prove it: a staged row that the stream has changed lacks them, and the upstream's may be those of an earlier function.
 */
function isOutdatedSql({ stored }: Work): string {
  const held = stored.map(({ name }) => `l.${quoteIdentifier(name)}`);
  const computed = stored.map(({ expression }) => `(SELECT ${expression} FROM (SELECT l.*, l.tableoid) own)`);
  return stored.length > 0 ? `record_image_ne(ROW(${held.join(", ")}), ROW(${computed.join(", ")}))` : "false";
}

/** Rows are paired by a key that both tables enforce, or else by their whole image and their number among equals. */
function differenceSql(merge: Work): string {
  const { live, staging } = merge;
  const columns = mergedColumns(merge);
  const rowsOf = (some: readonly TargetColumn[]): [live: string, staged: string] => [
    `ROW(${some.map(({ name }) => `l.${quoteIdentifier(name)}`).join(", ")})`,
    `ROW(${some.map(stagedValue).join(", ")})`,
  ];
  const [liveRow, stagedRow] = rowsOf(columns);
  const generated = live.columns.filter(({ name }) => merge.stored.some((column) => column.name === name));
  const [liveGenerated, stagedGenerated] = rowsOf(generated);
  const stagedKey = (staging.uniqueKeys[0] ?? []).map(({ name }) => name).sort();
  const key = live.uniqueKeys.find(
    (unique) =>
      unique
        .map(({ name }) => name)
        .sort()
        .join("\0") === stagedKey.join("\0"),
  );

  if (key) {
    const match = key.map(({ name, equals }) => {
      const type = live.columns.find((column) => column.name === name)?.baseType ?? "text";
      return `l.${quoteIdentifier(name)}::${type} ${equals} s.${quoteIdentifier(name)}::${type}`;
    });
    const orOutdated = `OR CASE WHEN record_image_ne(${liveGenerated}, ${stagedGenerated}) THEN ${isOutdatedSql(merge)} END`;
    return `SELECT l.tableoid AS heap, l.ctid AS live, s.ctid AS staged
            FROM ${ownRowsOf(live)} l FULL JOIN ${quoteName(staging)} s ON ${match.join(" AND ")}
            WHERE l.ctid IS NULL OR s.ctid IS NULL OR record_image_ne(${liveRow}, ${stagedRow})
              ${generated.length > 0 ? orOutdated : ""}`;
  }
  const isNew = ({ name }: TargetColumn): boolean => merge.newColumns.includes(name);
  const [liveOld, stagedOld] = rowsOf(columns.filter((column) => !isNew(column)));
  const [liveNew, stagedNew] = rowsOf(columns.filter(isNew));
  const hashOf = (row: string, isNeeded = true): string => (isNeeded ? `sha256(textsend(${row}::text))` : "true");
  const numbered = (table: string, alias: "l" | "s", old: string, added: string, computed: string): string =>
    `(SELECT *, row_number() OVER (PARTITION BY image ORDER BY computed) AS number FROM (
        SELECT ${alias}.tableoid AS heap, ${alias}.ctid AS place, ${hashOf(old)} AS image,
          ${hashOf(added, columns.some(isNew))} AS added, ${hashOf(computed, generated.length > 0)} AS computed,
          ${alias === "l" ? isOutdatedSql(merge) : "false"} AS is_outdated FROM ${table} ${alias}) images)`;
  return `SELECT l.heap, l.place AS live, s.place AS staged
          FROM ${numbered(ownRowsOf(live), "l", liveOld, liveNew, liveGenerated)} l
          FULL JOIN ${numbered(quoteName(staging), "s", stagedOld, stagedNew, stagedGenerated)} s USING (image, number)
          WHERE l.added IS DISTINCT FROM s.added OR l.computed <> s.computed AND l.is_outdated`;
}

async function findDifference(connection: Connection, merge: Work): Promise<MergeCounts> {
  const difference = quoteName(merge.difference);
  await connection.execute(
    `SET LOCAL enable_mergejoin = on; ${enterSql(surroundingsOf(connection))};
     CREATE UNLOGGED TABLE ${difference} AS ${differenceSql(merge)}; ${leaveSql()}; ANALYZE ${difference}`,
  );
  const counts = await connection.row<RowDifference>(
    `SELECT count(*) FILTER (WHERE live IS NULL)::float8 AS inserted,
       count(*) FILTER (WHERE live IS NOT NULL AND staged IS NOT NULL)::float8 AS updated,
       count(*) FILTER (WHERE staged IS NULL)::float8 AS deleted FROM ${difference}`,
  );
  return merge.keepsRows ? { ...counts, deleted: 0, kept: counts.deleted } : { ...counts, kept: 0 };
}

const IS_PAIRED = "l.ctid = d.live AND l.tableoid = d.heap";

/** Fails, changing nothing, where unique values trade places or a GENERATED ALWAYS identity differs. */
async function tryUpdating(connection: Connection, merge: Work, expectedRows: number): Promise<boolean> {
  const columns = mergedColumns(merge);
  const pair = (column: TargetColumn): string => `${quoteIdentifier(column.name)} = ${stagedValue(column)}`;
  const assignments = [
    ...columns.filter(({ alwaysIdentity }) => !alwaysIdentity).map(pair),
    ...merge.stored.map(({ name }) => `${quoteIdentifier(name)} = DEFAULT`),
  ];
  const sameIdentities = columns
    .filter(({ alwaysIdentity }) => alwaysIdentity)
    .map((column) => ` AND l.${pair(column)}`);
  if (assignments.length === 0) return false;
  await connection.execute("SAVEPOINT merge");
  try {
    const updated = await executeSurrounded(
      connection,
      `UPDATE ${ownRowsOf(merge.live)} l SET ${assignments.join(", ")}
       FROM ${quoteName(merge.difference)} d JOIN ${quoteName(merge.staging)} s ON s.ctid = d.staged
       WHERE ${IS_PAIRED}${sameIdentities.join("")}`,
    );
    if (updated === expectedRows) return true;
  } catch (error) {
    if (!isUniquenessConflict(error)) throw error;
  }
  await connection.execute("ROLLBACK TO merge");
  return false;
}

async function writeDifference(connection: Connection, merge: Work, counts: RowDifference): Promise<void> {
  const difference = `${quoteName(merge.difference)} d`;
  const deleteWhere = (condition: string): Promise<number> =>
    executeSurrounded(
      connection,
      `DELETE FROM ${ownRowsOf(merge.live)} l USING ${difference} WHERE ${IS_PAIRED} AND ${condition}`,
    );

  if (counts.deleted + counts.updated > 0)
    await merge.beforeLosing?.(
      `${ownRowsOf(merge.live)} l JOIN ${difference} ON ${IS_PAIRED}${merge.keepsRows ? " AND d.staged IS NOT NULL" : ""}`,
    );
  if (counts.deleted > 0) await deleteWhere("d.staged IS NULL");
  const replaces = counts.updated > 0 && !(await tryUpdating(connection, merge, counts.updated));
  if (replaces) await deleteWhere("d.staged IS NOT NULL");
  if (counts.inserted === 0 && !replaces) return;
  const columns = mergedColumns(merge);
  const list = columns.length > 0 ? `(${quoteIdentifiers(columns.map(({ name }) => name))})` : "";
  await executeSurrounded(
    connection,
    `INSERT INTO ${quoteName(merge.live)} ${list} OVERRIDING SYSTEM VALUE SELECT ${columns.map(stagedValue).join(", ")}
     FROM ${difference} JOIN ${quoteName(merge.staging)} s ON s.ctid = d.staged WHERE ${replaces ? "true" : "d.live IS NULL"}`,
  );
}

/** Runs in the caller's transaction, after `lockForMerge`. A preview only counts. */
export async function mergeStaging(connection: Connection, merge: Merge, preview: boolean): Promise<MergeCounts> {
  const work = { ...merge, stored: await readStoredColumns(connection, merge) };
  const counts = await findDifference(connection, work);
  if (!preview) await writeDifference(connection, work, counts);
  await connection.execute(`DROP TABLE ${quoteName(merge.difference)}`);
  return counts;
}

export async function countRows(connection: Connection, table: TargetTable): Promise<number> {
  return (await connection.row<{ count: number }>(`SELECT count(*)::float8 AS count FROM ${ownRowsOf(table)}`)).count;
}
