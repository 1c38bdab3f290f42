import type { NotCarried } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";

const FINDINGS_SQL = `
  SELECT 'publications' AS code, 'Publications, whose subscribers must start again from the destination: ' || string_agg(quote_ident(pubname), ', ') || '.' AS message,
    string_agg(format('CREATE PUBLICATION %I%s;', pubname, CASE WHEN puballtables
      THEN concat(' FOR ALL TABLES', ' EXCEPT (TABLE ' || listed || ')') ELSE ' FOR TABLE ' || listed END), E'\\n') AS sql
  FROM pg_publication p, LATERAL (SELECT string_agg(prrelid::regclass::text, ', ') AS listed FROM pg_publication_rel WHERE prpubid = p.oid) tables
  WHERE pubname !~ '^tidemark_.*_(inserts|updates)$' AND pubname <> ALL ($1) HAVING count(*) > 0
  UNION ALL
  SELECT 'subscriptions', 'Subscriptions: ' || string_agg(quote_ident(subname), ', ') || '.',
    string_agg(format('CREATE SUBSCRIPTION %I CONNECTION ''...'' PUBLICATION %s WITH (copy_data = false);', subname,
      (SELECT string_agg(quote_ident(name), ', ') FROM unnest(subpublications) name)), E'\\n')
  FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database() HAVING count(*) > 0`;

/** The upstream's other replication, which is in no dump of its schema. */
export function listNotCarried(upstream: Connection, publications: readonly string[]): Promise<NotCarried[]> {
  return upstream.rows<NotCarried>(FINDINGS_SQL, [publications]);
}
