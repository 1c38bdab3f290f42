import type { Connection } from "../../postgres/connection";
import { catalogColumnSql, supports } from "../../postgres/features";
import { FIRST_USER_OID, jsonListSql } from "./sql";
import type { Publication } from "./types";

/**
 * Works out what `pg_publication_tables` shows, since that view locks each table. Only a row filter's text needs a lock.
 * Only a narrowed table's entry is looked up: a plan that was kept from when the publication was empty scans them all.
 */
function publicationSql(major: number): string {
  const hasFilters = supports(major, "publicationFilters");
  const isException = catalogColumnSql(major, "prexcept");
  const schemas = hasFilters
    ? "SELECT oid, pnnspid FROM pg_publication_namespace WHERE pnpubid = (SELECT oid FROM publication)"
    : "SELECT 0::oid, 0::oid WHERE false";
  const columns = `CASE WHEN own.prattrs IS NOT NULL THEN ARRAY(
    SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (own.prattrs) ORDER BY attnum) END`;
  const rowFilter = `CASE WHEN own.prqual IS NOT NULL AND asked.with_filters AND c.relnamespace NOT IN (SELECT namespace FROM schemas)
    THEN pg_get_expr(own.prqual, c.oid) END`;
  return `
    WITH RECURSIVE publication AS (SELECT * FROM pg_publication WHERE pubname = $1),
    schemas (entry, namespace) AS (${schemas}),
    excepted (oid) AS (
      SELECT prrelid FROM pg_publication_rel WHERE prpubid = (SELECT oid FROM publication) AND ${isException}
      UNION ALL SELECT h.inhrelid FROM excepted JOIN pg_inherits h ON h.inhparent = excepted.oid
        JOIN pg_class child ON child.oid = h.inhrelid AND child.relispartition),
    covered (oid, entry, through_parent, is_named, is_narrowed) AS (
      SELECT prrelid, oid, false, true, ${hasFilters ? "prattrs IS NOT NULL OR prqual IS NOT NULL" : "false"}
        FROM pg_publication_rel WHERE prpubid = (SELECT oid FROM publication) AND NOT ${isException}
      UNION ALL SELECT c.oid, entry, false, false, false FROM schemas JOIN pg_class c ON c.relnamespace = namespace AND c.relkind IN ('r', 'p')
      UNION ALL SELECT c.oid, p.oid, false, false, false FROM publication p, pg_class c
        WHERE p.puballtables AND c.relkind IN ('r', 'p') AND c.oid >= ${String(FIRST_USER_OID)} AND c.oid NOT IN (TABLE excepted)
      UNION ALL SELECT h.inhrelid, entry, true, false, false FROM covered JOIN pg_inherits h ON h.inhparent = covered.oid
        JOIN pg_class child ON child.oid = h.inhrelid AND child.relispartition),
    member AS (
      SELECT oid, string_agg(DISTINCT entry::text, ' ' ORDER BY entry::text) AS membership, bool_or(through_parent) AS through_parent,
        bool_or(is_narrowed) AS is_narrowed, bool_or(is_named) AS is_named
      FROM covered WHERE $2::oid[] IS NULL OR oid IN (SELECT unnest($2::oid[])) GROUP BY oid)
    SELECT p.oid, (SELECT xmin::text FROM pg_publication WHERE oid = p.oid) AS version, puballtables AS "allTables",
      pubinsert AS insert, pubupdate AS update, pubdelete AS delete, pubtruncate AS truncate,
      ${catalogColumnSql(major, "pubviaroot")} AS "viaRoot", ${supports(major, "publishedGeneratedColumns") ? "pubgencols = 's'" : "false"} AS "generatedColumns",
      ${jsonListSql(
        `json_build_object('oid', c.oid::int8, 'membership', membership, 'isNamed', is_named,
           'columns', ${hasFilters ? columns : "NULL"}, 'rowFilter', ${hasFilters ? rowFilter : "NULL"})`,
        "c.oid",
        `member JOIN pg_class c USING (oid)
         LEFT JOIN LATERAL (SELECT * FROM pg_publication_rel WHERE is_narrowed AND prrelid = c.oid AND prpubid = p.oid LIMIT 1) own ON true
         WHERE c.relpersistence = 'p' AND c.relkind IN ('r', 'p')
           AND CASE WHEN ${catalogColumnSql(major, "pubviaroot")} THEN NOT through_parent ELSE c.relkind = 'r' END`,
      )} AS tables
    FROM publication p, (SELECT $3::boolean AS with_filters) asked`;
}

/** `only` narrows the tables that are listed. Without `withFilters` their row filters are left null, and none is locked. */
export async function readPublication(
  connection: Connection,
  name: string,
  { only, withFilters = true }: { only?: readonly number[]; withFilters?: boolean } = {},
): Promise<Publication | null> {
  const [publication] = await connection.rows<Publication>(publicationSql(connection.major), [
    name,
    only ?? null,
    withFilters,
  ]);
  return publication ?? null;
}
