/** Reads what a database holds beside its replicated rows and its dumped schema. Either side may be asked. */
import type { ContentsSummary, DatabaseProperties } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";

/** The entries of an access list, as a JSON array of `Grant`. */
export function grantsSql(acl: string): string {
  return `(SELECT coalesce(json_agg(json_build_object('grantee', pg_get_userbyid(nullif(grantee, 0)),
    'grantor', pg_get_userbyid(grantor), 'privilege', privilege_type, 'grantable', is_grantable)), '[]') FROM aclexplode(${acl}))`;
}

export function readDatabaseProperties(connection: Connection): Promise<DatabaseProperties> {
  return connection.row<DatabaseProperties>(
    `SELECT datname AS name, pg_get_userbyid(datdba) AS owner, current_user AS reader, datconnlimit AS "connectionLimit",
       ${grantsSql("coalesce(datacl, acldefault('d', datdba))")} AS grants,
       (SELECT coalesce(json_agg(json_build_object('role', pg_get_userbyid(nullif(setrole, 0)), 'name', name,
          'value', substr(setting, length(name) + 2), 'isServerWide', setdatabase = 0)), '[]')
        FROM pg_db_role_setting, unnest(setconfig) setting, split_part(setting, '=', 1) name
        WHERE setdatabase = d.oid OR setdatabase = 0 AND setrole IN (SELECT r.oid FROM pg_roles r
          WHERE rolcanlogin AND (NOT rolsuper OR rolname = current_user) AND has_database_privilege(r.oid, d.oid, 'CONNECT'))) AS settings
     FROM pg_database d WHERE datname = current_database()`,
  );
}

const MAY_SELECT_SQL = "has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')";

/** Of the relation `c`: whether this role may read it past any row security. */
export const IS_READABLE_SQL = `(${MAY_SELECT_SQL} AND NOT row_security_active(c.oid))`;

/** Of the relation `c`: whether row security, if any, lets this role's SELECT (`r`) or UPDATE (`w`) reach every row. */
export function reachesAllRowsSql(command: "r" | "w"): string {
  return `(NOT row_security_active(c.oid) OR (
    SELECT coalesce(bool_and(polpermissive) AND bool_or(polwithcheck IS NULL AND pg_get_expr(polqual, polrelid) = 'true'), false)
    FROM pg_policy WHERE polrelid = c.oid AND polcmd IN ('*', '${command}')
      AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)))`;
}

/** Of the relation `c`: whether `readAllRows` may read it. */
export const SEES_ALL_ROWS_SQL = `(${MAY_SELECT_SQL} AND ${reachesAllRowsSql("r")})`;

/** Our sessions refuse a table with row security, unless it is switched on. Works in a transaction and outside one. */
export async function readAllRows<Row extends object>(connection: Connection, sql: string): Promise<Row[]> {
  await connection.execute("SET row_security = on");
  try {
    return await connection.rows<Row>(sql);
  } finally {
    // In a transaction that has failed, the rollback does it.
    await connection.execute("SET row_security = off").catch(() => 0);
  }
}

function readingGrantsSql(pastRowSecurity: string): string {
  return `concat_ws(E'\\n',
    CASE WHEN NOT has_schema_privilege(c.relnamespace, 'USAGE') THEN format('GRANT USAGE ON SCHEMA %s TO %I;', c.relnamespace::regnamespace, current_user) END,
    CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN format('GRANT SELECT ON %s TO %I;', c.oid::regclass, current_user) END,
    CASE ${pastRowSecurity} END)`;
}

const BYPASS_SQL = `format(E'-- This opens every row to the role. Take it back after the cutover.\\nALTER ROLE %I BYPASSRLS;', current_user)`;

/** Of the user's relation `c`: the statements that make it readable. A policy would be carried with the schema. */
export const READING_GRANTS_SQL = readingGrantsSql(`WHEN row_security_active(c.oid) THEN ${BYPASS_SQL}`);

/** Of an extension's: a policy opens this one table, where BYPASSRLS would open all. It cannot outweigh a restrictive one. */
const EXTENSION_GRANTS_SQL = readingGrantsSql(`WHEN ${reachesAllRowsSql("r")} THEN NULL
  WHEN EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND NOT polpermissive) THEN ${BYPASS_SQL}
  ELSE format('CREATE POLICY %I ON %s FOR SELECT TO %I USING (true);', 'tidemark_reads_' || current_user, c.oid::regclass, current_user)`);

/** Of the relation `c`: the names of the columns that can be written. */
export const STORED_COLUMNS_SQL = `ARRAY(SELECT attname::text FROM pg_attribute
  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum)`;

/** A table or sequence that belongs to an extension, and holds the user's data. */
export interface ExtensionRelation {
  oid: number;
  sqlName: string;
  extension: string;
  isSequence: boolean;
  /** The extension's own WHERE clause for the user's rows, or nothing. */
  condition: string;
  columns: string[];
  isReadable: boolean;
  readingGrants: string;
  isUpdatable: boolean;
  /** Without one it is empty, which is known even to a role that may not read it. */
  hasPages: boolean;
}

export function listExtensionRelations(connection: Connection): Promise<ExtensionRelation[]> {
  return connection.rows<ExtensionRelation>(
    `SELECT c.oid, c.oid::regclass::text AS "sqlName", relkind = 'S' AS "isSequence", coalesce(condition, '') AS condition,
       extname AS extension, ${STORED_COLUMNS_SQL} AS columns, ${SEES_ALL_ROWS_SQL} AS "isReadable", ${EXTENSION_GRANTS_SQL} AS "readingGrants",
       has_table_privilege(c.oid, 'UPDATE') AS "isUpdatable", pg_relation_size(c.oid) > 0 AS "hasPages"
     FROM pg_extension, unnest(extconfig, extcondition) config (relation, condition) JOIN pg_class c ON c.oid = relation
     WHERE relkind IN ('r', 'S') ORDER BY 2`,
  );
}

/** The names of a table's indexes, and with `all` of its constraints, its NOT NULL columns and its domains' checks too. */
export async function listRuleNames(connection: Connection, oid: number, which: "indexes" | "all"): Promise<string[]> {
  const rows = await connection.rows<{ name: string }>(
    `SELECT relname AS name FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = $1
     UNION SELECT attname FROM pg_attribute WHERE $2 AND attrelid = $1 AND attnotnull
     UNION SELECT conname FROM pg_constraint
       WHERE $2 AND (conrelid = $1 OR contypid <> 0 AND contypid IN (SELECT atttypid FROM pg_attribute WHERE attrelid = $1))`,
    [oid, which === "all"],
  );
  return rows.map(({ name }) => name);
}

export async function summarizeContents(upstream: Connection): Promise<ContentsSummary> {
  const extensionTables = [];
  for (const { sqlName, isSequence, hasPages, isReadable, condition } of await listExtensionRelations(upstream)) {
    if (isSequence || !hasPages) continue;
    const anyRow = `SELECT FROM (SELECT FROM ONLY ${sqlName} ${condition}) own LIMIT 1`;
    if (!isReadable || (await readAllRows(upstream, anyRow)).length > 0) extensionTables.push(sqlName);
  }
  const { count } = await upstream.row<{ count: number }>("SELECT count(*)::float8 FROM pg_largeobject_metadata");
  return { database: await readDatabaseProperties(upstream), largeObjects: count, extensionTables };
}
