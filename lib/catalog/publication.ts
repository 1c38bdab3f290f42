import type { Connection } from "../postgres/connection";
import { FIRST_USER_OID, jsonListSql } from "./sql";
import type { Publication } from "./types";

/** Works out what `pg_publication_tables` shows, since that view locks each table. Only a row filter's text needs a lock. */
function publicationSql(major: number): string {
  const hasFilters = major >= 15;
  const schemas = hasFilters
    ? "SELECT oid, pnnspid FROM pg_publication_namespace WHERE pnpubid = (SELECT oid FROM publication)"
    : "SELECT 0::oid, 0::oid WHERE false";
  const columns = `CASE WHEN own.prattrs IS NOT NULL THEN ARRAY(
    SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (own.prattrs) ORDER BY attnum) END`;
  const rowFilter = `CASE WHEN own.prqual IS NOT NULL AND coalesce(c.oid = ANY (filtered.oids), true) AND c.relnamespace NOT IN (SELECT namespace FROM schemas)
    THEN pg_get_expr(own.prqual, c.oid) END`;
  return `
    WITH RECURSIVE publication AS (SELECT * FROM pg_publication WHERE pubname = $1),
    schemas (entry, namespace) AS (${schemas}),
    covered (oid, entry, through_parent) AS (
      SELECT prrelid, oid, false FROM pg_publication_rel WHERE prpubid = (SELECT oid FROM publication)
      UNION ALL SELECT c.oid, entry, false FROM schemas JOIN pg_class c ON c.relnamespace = namespace AND c.relkind IN ('r', 'p')
      UNION ALL SELECT c.oid, p.oid, false FROM publication p, pg_class c
        WHERE p.puballtables AND c.relkind IN ('r', 'p') AND c.oid >= ${String(FIRST_USER_OID)}
      UNION ALL SELECT h.inhrelid, entry, true FROM covered JOIN pg_inherits h ON h.inhparent = covered.oid
        JOIN pg_class child ON child.oid = h.inhrelid AND child.relispartition),
    member AS (
      SELECT oid, string_agg(DISTINCT entry::text, ' ' ORDER BY entry::text) AS membership, bool_or(through_parent) AS through_parent
      FROM covered GROUP BY oid)
    SELECT p.oid, (SELECT xmin::text FROM pg_publication WHERE oid = p.oid) AS version, pubinsert AS insert, pubupdate AS update, pubdelete AS delete, pubtruncate AS truncate,
      pubviaroot AS "viaRoot", ${major >= 18 ? "pubgencols = 's'" : "false"} AS "generatedColumns",
      ${jsonListSql(
        `json_build_object('oid', c.oid::int8, 'membership', membership,
           'columns', ${hasFilters ? columns : "NULL"}, 'rowFilter', ${hasFilters ? rowFilter : "NULL"})`,
        "c.oid",
        `member JOIN pg_class c USING (oid)
         LEFT JOIN LATERAL (SELECT * FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = p.oid LIMIT 1) own ON true
         WHERE c.relpersistence = 'p' AND c.relkind IN ('r', 'p')
           AND CASE WHEN p.pubviaroot THEN NOT through_parent ELSE c.relkind = 'r' END`,
      )} AS tables
    FROM publication p, (SELECT $2::oid[] AS oids) filtered`;
}

/** With `filtersOf`, the row filters of other tables are left null, and those tables are not locked. */
export async function readPublication(
  connection: Connection,
  name: string,
  filtersOf: readonly number[] | null = null,
): Promise<Publication | null> {
  const [publication] = await connection.rows<Publication>(publicationSql(connection.major), [name, filtersOf]);
  return publication ?? null;
}
