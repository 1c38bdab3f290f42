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

/** Of the relation `c`: whether this role sees all of its rows. */
export const IS_READABLE_SQL = `(has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
  AND NOT row_security_active(c.oid))`;

/** Of the relation `c`: the statements that let this role see all of its rows. */
export const READING_GRANTS_SQL = `concat_ws(E'\\n',
  CASE WHEN NOT has_schema_privilege(c.relnamespace, 'USAGE') THEN format('GRANT USAGE ON SCHEMA %s TO %I;', c.relnamespace::regnamespace, current_user) END,
  CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN format('GRANT SELECT ON %s TO %I;', c.oid::regclass, current_user) END,
  CASE WHEN row_security_active(c.oid) THEN format('ALTER ROLE %I BYPASSRLS;', current_user) END)`;

/** Of the relation `c`: the names of the columns that can be written. */
export const STORED_COLUMNS_SQL = `ARRAY(SELECT attname::text FROM pg_attribute
  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum)`;

/** A table or sequence that belongs to an extension, and holds the user's data. */
export interface ExtensionRelation {
  oid: number;
  sqlName: string;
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
       ${STORED_COLUMNS_SQL} AS columns, ${IS_READABLE_SQL} AS "isReadable", ${READING_GRANTS_SQL} AS "readingGrants",
       has_table_privilege(c.oid, 'UPDATE') AS "isUpdatable", pg_relation_size(c.oid) > 0 AS "hasPages"
     FROM pg_extension, unnest(extconfig, extcondition) config (relation, condition) JOIN pg_class c ON c.oid = relation
     WHERE relkind IN ('r', 'S') ORDER BY 2`,
  );
}

export async function summarizeContents(upstream: Connection): Promise<ContentsSummary> {
  const extensionTables = [];
  for (const { sqlName, isSequence, hasPages, isReadable, condition } of await listExtensionRelations(upstream)) {
    if (isSequence || !hasPages) continue;
    if (!isReadable || (await upstream.execute(`SELECT FROM (SELECT FROM ONLY ${sqlName} ${condition}) own LIMIT 1`)))
      extensionTables.push(sqlName);
  }
  const { count } = await upstream.row<{ count: number }>("SELECT count(*)::float8 FROM pg_largeobject_metadata");
  return { database: await readDatabaseProperties(upstream), largeObjects: count, extensionTables };
}
