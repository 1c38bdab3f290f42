/**
 * Tables that hold what a recovery, a refresh or a swap would have destroyed. Each describes itself in its comment, so that it
 * outlasts its source and the `tidemark` schema, and nothing is left to tidy when somebody drops it.
 */
import { randomBytes } from "node:crypto";
import { parseJson } from "../domain/json";
import { formatLsn } from "../domain/lsn";
import { SAVED_ROWS_SCHEMA } from "../domain/names";
import { savedRowsSchema, type SavedRows } from "../domain/source/saved-rows";
import type { Change } from "../pgoutput/messages";
import { textValuesOf, type Tuple } from "../pgoutput/tuple";
import type { Connection } from "../postgres/connection";
import { ownRowsOf } from "../postgres/own-rows";
import { quoteIdentifier, quoteLiteral, quoteName } from "../postgres/quote";
import { databaseErrorOf } from "../postgres/sqlstate";
import { withoutDefaultGrants } from "../schema/ddl/default-grants";
import { FIRST_USER_OID, userColumnsSql } from "../schema/read/sql";
import type { TargetTable } from "../schema/read/types";
import { fromAscii, toAscii } from "./progress/ascii";

export interface SavedFor extends Pick<SavedRows, "table" | "kind"> {
  sourceId: string;
}

const NAME_STEM_CHARS_MAX = 50;
const descriptionSchema = savedRowsSchema
  .pick({ table: true, kind: true, rows: true, saved_at: true })
  .partial({ rows: true });

const PREFACE = "Saved by Tidemark's source ";

function prefaceOf(sourceId: string): string {
  return `${PREFACE}${sourceId}: `;
}

/** Lists a table among a source's saved rows. `name` is in SQL spelling. Without `rows`, they are estimated. */
export async function markAsSaved(
  connection: Connection,
  name: string,
  { sourceId, table, kind }: SavedFor,
  rows?: number,
): Promise<void> {
  const description = toAscii(JSON.stringify({ table, kind, rows, saved_at: new Date().toISOString() }));
  await connection.execute(`COMMENT ON TABLE ${name} IS ${quoteLiteral(prefaceOf(sourceId) + description)}`);
}

/** In the caller's transaction. `fill` gives the number of rows, and an empty table is not kept. */
async function save(
  connection: Connection,
  saved: SavedFor,
  columnsSql: string,
  fill: (name: string) => Promise<number>,
): Promise<void> {
  const stem = saved.table
    .toLowerCase()
    .replace(/^public\./, "")
    .replaceAll('"', "")
    .replace(/[^a-z0-9]+/g, "_");
  const name = quoteName({
    schema: SAVED_ROWS_SCHEMA,
    name: `${stem.slice(0, NAME_STEM_CHARS_MAX)}_${randomBytes(4).toString("hex")}`,
  });
  const lacksSchema = async (): Promise<boolean> =>
    (await connection.execute("SELECT FROM pg_namespace WHERE nspname = $1", [SAVED_ROWS_SCHEMA])) === 0;
  if (await lacksSchema()) await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", [SAVED_ROWS_SCHEMA]);
  const createSchema = (await lacksSchema()) ? `CREATE SCHEMA ${SAVED_ROWS_SCHEMA};` : "";
  await connection.execute(withoutDefaultGrants(connection, `${createSchema} CREATE TABLE ${name} (${columnsSql})`));
  // The destination may itself be published, and a delete there needs an identity.
  await connection.execute(`ALTER TABLE ${name} REPLICA IDENTITY FULL`);
  const rows = await fill(name);
  await (rows === 0 ? connection.execute(`DROP TABLE ${name}`) : markAsSaved(connection, name, saved, rows));
}

/**
 * `rowsSql` follows FROM, and calls the live table `l`. Values of the user's own types are saved as text, so that they
 * neither change with those types nor keep them from changing.
 */
export async function saveRows(
  connection: Connection,
  saved: SavedFor,
  live: TargetTable,
  rowsSql: string,
): Promise<void> {
  const columns = await connection.rows<{ name: string; type: string }>(
    `SELECT quote_ident(attname) AS name,
       CASE WHEN atttypid < ${FIRST_USER_OID} THEN format_type(atttypid, atttypmod) ELSE 'text' END AS type
     FROM pg_attribute a WHERE ${userColumnsSql("a", "$1")} ORDER BY attnum`,
    [live.oid],
  );
  const values = columns.map(({ name, type }) => `l.${name}::${type}`).join(", ");
  await save(connection, saved, columns.map(({ name, type }) => `${name} ${type}`).join(", "), (name) =>
    connection.execute(`INSERT INTO ${name} SELECT ${values} FROM ${rowsSql}`),
  );
}

/** In ASCII, which every encoding takes. A value that the change left as it was is absent. */
function rowJson({ relation }: Change, tuple: Tuple | null): string | null {
  if (!tuple) return null;
  const row = Object.fromEntries(
    textValuesOf(tuple).map((value, place) => [relation.columns[place]?.name ?? "", value]),
  );
  return JSON.stringify(row).replace(
    /[\x7f-\uffff]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** A table, and the columns by which its rows are told apart. */
export interface KnownRows {
  table: TargetTable;
  columns: readonly string[];
}

/** Gives the number of changes that it took out. Values are compared as the stream prints them. */
async function deleteKnown(connection: Connection, name: string, { table, columns }: KnownRows): Promise<number> {
  const live = columns.map((column) => `format('%s', l.${quoteIdentifier(column)})`);
  const changed = columns.map((column) => `coalesce(new_row ->> ${quoteLiteral(column)}, '')`);
  // Two statements: under an OR the EXISTS is no join, and reads a large table once for each change.
  const rowless = await connection.execute(`DELETE FROM ${name} WHERE new_row IS NULL`);
  const known = await connection.execute(
    `DELETE FROM ${name} WHERE EXISTS (
       SELECT FROM ${ownRowsOf(table)} l WHERE ARRAY[${live.join()}]::text[] COLLATE "C" = ARRAY[${changed.join()}]::text[])`,
  );
  return rowless + known;
}

/** With `except`, only the inserts and updates of rows that its table lacks. */
export function saveChanges(
  connection: Connection,
  saved: SavedFor,
  batches: AsyncIterable<Change[]>,
  except?: KnownRows,
): Promise<void> {
  const columnsSql = "number bigint, commit_lsn pg_lsn, operation text, old_row json, new_row json";
  return save(connection, saved, columnsSql, async (name) => {
    let count = 0;
    for await (const changes of batches)
      count += await connection.execute(
        `INSERT INTO ${name} SELECT $1 + place, lsn, operation, old_row, new_row
         FROM unnest($2::pg_lsn[], $3::text[], $4::json[], $5::json[]) WITH ORDINALITY given (lsn, operation, old_row, new_row, place)`,
        [
          count,
          changes.map(({ commitLsn }) => formatLsn(commitLsn)),
          changes.map(({ kind }) => kind),
          changes.map((change) => (change.kind === "truncate" ? null : rowJson(change, change.before))),
          changes.map((change) => (change.kind === "truncate" ? null : rowJson(change, change.after))),
        ],
      );
    return except ? count - (await deleteKnown(connection, name, except)) : count;
  });
}

interface Candidate {
  name: string;
  description: string | null;
  /** Its name without the suffix of a dropped table's copy. */
  formerName: string;
  bytes: number;
  estimatedRows: number;
}

// Asking for a table's size waits for its lock, so one that is locked is measured by the planner's figures.
const SIZE_SQL = `
  SELECT sum(CASE WHEN part.oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock')
      THEN greatest(relpages, 0) * current_setting('block_size')::int8 ELSE pg_total_relation_size(part.oid) END)::float8 AS bytes,
    sum(CASE relkind WHEN 'p' THEN 0 ELSE greatest(nullif(pg_stat_get_live_tuples(part.oid), 0), reltuples, 0) END)::float8 AS rows
  FROM pg_class part WHERE part.oid = ANY (ARRAY(
    WITH RECURSIVE tree (oid) AS (
      SELECT c.oid UNION ALL SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid WHERE c.relkind = 'p')
    SELECT oid FROM tree))`;

// The release before this one left no comment on the copy of a dropped table. Each source of the database lists those.
const CANDIDATES_SQL = `
  WITH named AS MATERIALIZED (
    SELECT c.oid, relkind, relname, relowner, nspname, obj_description(c.oid, 'pg_class') AS comment
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND (nspname = $1 OR relname LIKE '%\\_dropped\\_%'))
  SELECT format('%I.%I', nspname, relname) AS name, CASE WHEN comment ^@ $2 THEN substr(comment, length($2) + 1) END AS description,
    format('%I.%I', nspname, regexp_replace(relname, '_dropped_[0-9]+$', '')) AS "formerName",
    coalesce(size.bytes, 0) AS bytes, round(coalesce(size.rows, 0)) AS "estimatedRows"
  FROM named c, LATERAL (${SIZE_SQL}) size
  WHERE comment ^@ $2 OR nspname <> $1 AND relname LIKE '%\\_dropped\\_' || c.oid
    AND NOT coalesce(comment ^@ $3, false) AND pg_has_role(c.relowner, 'USAGE')
  ORDER BY c.oid`;

/** Oldest first. */
export async function readSavedRows(connection: Connection, sourceId: string): Promise<SavedRows[]> {
  const tables = await connection.rows<Candidate>(CANDIDATES_SQL, [SAVED_ROWS_SCHEMA, prefaceOf(sourceId), PREFACE]);
  return tables.flatMap(({ name, description, formerName, bytes, estimatedRows }) => {
    const described =
      description === null
        ? ({ table: formerName, kind: "dropped_table", saved_at: null, rows: undefined } as const)
        : parseJson(descriptionSchema, fromAscii(description));
    if (!described) return [];
    return { name, ...described, rows: described.rows ?? estimatedRows, bytes, query: `SELECT * FROM ${name};` };
  });
}

/** `saved` must come from `readSavedRows`. The schema goes with its last table. */
export async function dropSavedRows(connection: Connection, saved: readonly SavedRows[]): Promise<void> {
  // All or none.
  if (saved.length > 0) await connection.execute(`DROP TABLE IF EXISTS ${saved.map(({ name }) => name).join(", ")}`);
  // It is refused while the schema holds anything.
  await connection.execute(`DROP SCHEMA IF EXISTS ${SAVED_ROWS_SCHEMA}`).catch((error: unknown) => {
    if (!databaseErrorOf(error)) throw error;
  });
}
