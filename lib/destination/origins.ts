/**
 * A source's announcement of origins is the comment of an empty view. Every role may read a comment, and the role with
 * which the next source reads this database has no rights on the `tidemark` schema.
 */
import { parseJson } from "../domain/json";
import { PROGRESS_SCHEMA } from "../domain/names";
import { announcementSchema, Origins, type Announcement, type DatabaseMarks } from "../domain/source/origins";
import type { Connection } from "../postgres/connection";
import { quoteLiteral, quoteName } from "../postgres/quote";
import { withoutDefaultGrants } from "../schema/ddl/default-grants";
import { silenced } from "../schema/dump/event-triggers";
import { fromAscii, toAscii } from "./progress/ascii";

const COMMENTS = `pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  JOIN pg_description d ON (objoid, classoid, objsubid) = (c.oid, c.tableoid, 0)
  WHERE relname LIKE 'origins\\_%' AND nspname = '${PROGRESS_SCHEMA}'`;

function viewOf(sourceId: string): string {
  return quoteName({ schema: PROGRESS_SCHEMA, name: `origins_${sourceId}` });
}

/** In the caller's transaction. */
export async function writeAnnouncement(
  writer: Connection,
  sourceId: string,
  announcement: Announcement,
): Promise<void> {
  const view = viewOf(sourceId);
  await writer.execute(withoutDefaultGrants(writer, `CREATE OR REPLACE VIEW ${view} AS SELECT`));
  await writer.execute(`COMMENT ON VIEW ${view} IS ${quoteLiteral(toAscii(JSON.stringify(announcement)))}`);
}

export async function withdrawAnnouncement(connection: Connection, sourceId: string): Promise<void> {
  await connection.execute(silenced(connection, `DROP VIEW IF EXISTS ${viewOf(sourceId)}`));
}

/** Changes with any announcement in the database. */
export async function readOriginsVersion(connection: Connection): Promise<string> {
  const sql = `SELECT coalesce(string_agg(d.xmin::text, ' ' ORDER BY c.oid), '') AS version FROM ${COMMENTS}`;
  return (await connection.row<{ version: string }>(sql)).version;
}

export async function readOrigins(connection: Connection): Promise<Origins> {
  const rows = await connection.rows<{ description: string }>(`SELECT description FROM ${COMMENTS}`);
  return new Origins(rows.flatMap(({ description }) => parseJson(announcementSchema, fromAscii(description)) ?? []));
}

export async function readDatabaseMarks(connection: Connection): Promise<DatabaseMarks> {
  const { mayIdentify, ...marks } = await connection.row<
    Omit<DatabaseMarks, "systemIdentifier"> & { mayIdentify: boolean }
  >(
    `SELECT oid AS "databaseOid", ARRAY(SELECT slot_name::text FROM pg_replication_slots WHERE datoid = d.oid) AS slots,
       has_function_privilege('pg_control_system()', 'EXECUTE') AS "mayIdentify"
     FROM pg_database d WHERE datname = current_database()`,
  );
  const sql = "SELECT system_identifier::text AS id FROM pg_control_system()";
  return { ...marks, systemIdentifier: mayIdentify ? (await connection.row<{ id: string }>(sql)).id : null };
}
