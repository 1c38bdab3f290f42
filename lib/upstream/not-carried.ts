import type { NotCarried } from "../domain/cutover";
import type { Connection } from "../postgres/connection";

/** Their values are stored as SQL lists already. */
const LIST_SETTINGS = "'search_path', 'temp_tablespaces', 'session_preload_libraries', 'local_preload_libraries'";

const FINDINGS_SQL = `
  SELECT 'large_objects' AS code,
    format('Large objects are not replicated, and the upstream has %s.', count(*)) AS message,
    E'-- Run this upstream, and the statements that it gives in the destination:\\n' ||
      'SELECT format(''SELECT lo_from_bytea(%s, %L);'', oid, lo_get(oid)) FROM pg_largeobject_metadata;' AS sql
  FROM pg_largeobject_metadata HAVING count(*) > 0
  UNION ALL
  SELECT 'database_settings', 'Settings made on the database: ' || string_agg(DISTINCT name, ', ') || '.',
    string_agg(format('ALTER %s %I SET %s = %s;', CASE setrole WHEN 0 THEN 'DATABASE' ELSE format('ROLE %s IN DATABASE', setrole::regrole) END,
      $1::text, name, CASE WHEN name IN (${LIST_SETTINGS}) THEN value ELSE quote_literal(value) END), E'\\n')
  FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) setting, split_part(setting, '=', 1) name,
    substr(setting, length(name) + 2) value
  WHERE datname = current_database() AND name <> 'default_transaction_read_only' HAVING count(*) > 0
  UNION ALL
  SELECT 'database_grants', 'Privileges granted on the database itself.',
    string_agg(format('GRANT %s ON DATABASE %I TO %s;', privilege_type, $1::text, grantee::regrole), E'\\n')
  FROM pg_database, aclexplode(datacl) WHERE datname = current_database() AND grantee NOT IN (0, datdba) HAVING count(*) > 0
  UNION ALL
  SELECT 'publications', 'Publications, whose subscribers must start again from the destination: ' || string_agg(quote_ident(pubname), ', ') || '.',
    string_agg(format('CREATE PUBLICATION %I%s;', pubname, CASE WHEN puballtables THEN ' FOR ALL TABLES' ELSE
      (SELECT ' FOR TABLE ' || string_agg(prrelid::regclass::text, ', ') FROM pg_publication_rel WHERE prpubid = p.oid) END), E'\\n')
  FROM pg_publication p WHERE pubname !~ '^tidemark_.*_(inserts|updates)$' AND pubname <> ALL ($2) HAVING count(*) > 0
  UNION ALL
  SELECT 'subscriptions', 'Subscriptions: ' || string_agg(quote_ident(subname), ', ') || '.',
    string_agg(format('CREATE SUBSCRIPTION %I CONNECTION ''...'' PUBLICATION %s WITH (copy_data = false);', subname,
      (SELECT string_agg(quote_ident(name), ', ') FROM unnest(subpublications) name)), E'\\n')
  FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database() HAVING count(*) > 0`;

/** What belongs to the database and is in no dump of its schema. */
export function listNotCarried(
  upstream: Connection,
  destinationDatabase: string,
  publications: readonly string[],
): Promise<NotCarried[]> {
  return upstream.rows<NotCarried>(FINDINGS_SQL, [destinationDatabase, publications]);
}
