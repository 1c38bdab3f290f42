/**
 * Which replica identities a table may be given. PostgreSQL checks the identity against each publication of the table only
 * when the table is written, so an ALTER that succeeds can make every later UPDATE and DELETE fail.
 */
import type { Connection } from "../../postgres/connection";
import { catalogColumnSql, supports } from "../../postgres/features";
import { quoteIdentifier, type QualifiedName } from "../../postgres/quote";
import { decideIdentity, IDENTITY_FACTS_SQL, identityChoices, type IdentityFacts } from "./identity";
import { jsonListSql, userColumnsSql } from "./sql";

/** A publication, as it concerns one table. */
export interface TablePublication {
  name: string;
  publishesUpdatesOrDeletes: boolean;
  columnList: string[] | null;
  hasFilter: boolean;
  filterColumns: string[];
  /** From PostgreSQL 18 on: the table's stored generated columns that it leaves out. */
  omittedGenerated: string[];
}

export interface IdentityLimits extends QualifiedName {
  oid: number;
  sqlName: string;
  facts: IdentityFacts;
  /** Those that have the table, or would have it if it were logged. */
  publications: TablePublication[];
}

function limitsSql(major: number): string {
  const hasFilters = supports(major, "publicationFilters");
  const names = (relation: string, condition: string): string =>
    `ARRAY(SELECT attname FROM pg_attribute a WHERE ${userColumnsSql("a", relation)} AND ${condition})`;
  const columnList = `CASE WHEN r.prattrs IS NOT NULL THEN ${names("r.prrelid", "attnum = ANY (r.prattrs)")} END`;
  const filterColumns = names("r.prrelid", "strpos(r.prqual::text, ':varattno ' || attnum || ' ') > 0");
  const omitted = names(
    "c.oid",
    `attgenerated = 's' AND NOT coalesce(attname = ANY (${columnList}), p.pubgencols = 's')`,
  );
  const bySchema = `EXISTS (SELECT FROM pg_publication_namespace JOIN pg_class member ON member.relnamespace = pnnspid
    WHERE pnpubid = p.oid AND member.oid = ANY (lineage.oids))`;
  return `
    SELECT c.oid, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
      ${IDENTITY_FACTS_SQL} AS facts,
      ${jsonListSql(
        `json_build_object('name', p.pubname, 'publishesUpdatesOrDeletes', p.pubupdate OR p.pubdelete,
          'columnList', ${hasFilters ? columnList : "NULL"},
          'hasFilter', ${hasFilters ? "r.prqual IS NOT NULL" : "false"},
          'filterColumns', ${hasFilters ? filterColumns : "'{}'::name[]"},
          'omittedGenerated', ${supports(major, "publishedGeneratedColumns") ? omitted : "'{}'::name[]"})`,
        "p.pubname",
        `pg_publication p LEFT JOIN LATERAL (
           SELECT * FROM pg_publication_rel WHERE prrelid = ANY (lineage.oids) AND prpubid = p.oid OFFSET 0) r ON true
         WHERE ${catalogColumnSql(major, "prexcept")} IS NOT TRUE
           AND (p.puballtables OR r.oid IS NOT NULL OR ${hasFilters ? bySchema : "false"})`,
      )} AS publications
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
      LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)) AS oids) lineage
    WHERE c.oid = ANY ($1::oid[]) AND c.relkind IN ('r', 'p') ORDER BY c.oid`;
}

/** Takes no lock. A table that has been dropped is absent. */
export function readIdentityLimits(connection: Connection, oids: readonly number[]): Promise<IdentityLimits[]> {
  return connection.rows<IdentityLimits>(limitsSql(connection.major), [oids]);
}

/**
 * Why the table must not have REPLICA IDENTITY FULL, as a clause; null where it may. A publication of inserts alone counts
 * too: it is one ALTER away from the failure, which its owner would have no reason to expect.
 */
export function obstacleToFull({ facts, publications }: Pick<IdentityLimits, "facts" | "publications">): string | null {
  if (facts.hasVirtualColumn) return "it has a virtual generated column";
  for (const { name, columnList, omittedGenerated } of publications) {
    if (columnList) return `publication ${quoteIdentifier(name)} has a column list for it`;
    if (omittedGenerated.length > 0) return `publication ${quoteIdentifier(name)} leaves out its generated columns`;
  }
  return null;
}

/** Whether one of these publications makes PostgreSQL refuse updates or deletes of a table with these facts. */
export function refusesWrites(
  { facts, publications }: Pick<IdentityLimits, "facts" | "publications">,
  major: number,
): boolean {
  const { identity, keyColumns } = decideIdentity(facts, major);
  const refuses = ({ columnList, filterColumns, omittedGenerated }: TablePublication): boolean => {
    if (identity !== "key") return identity === "none" || columnList !== null || omittedGenerated.length > 0;
    return (
      filterColumns.some((column) => !keyColumns.includes(column)) ||
      keyColumns.some((column) => omittedGenerated.includes(column) || columnList?.includes(column) === false)
    );
  };
  return publications.some((publication) => publication.publishesUpdatesOrDeletes && refuses(publication));
}

/**
 * The statement that gives a table its first identity, or null where none suits all of its publications. An identity that
 * it has is never replaced, since other subscribers find their rows by it.
 */
export function safeIdentitySql(table: IdentityLimits, major: number): string | null {
  if (decideIdentity(table.facts, major).identity !== "none") return null;
  const publications = table.publications.map((one) => ({ ...one, publishesUpdatesOrDeletes: true }));
  const choice = identityChoices(table.facts, major).find(
    ({ facts }) => !refusesWrites({ facts, publications }, major) && (facts.setting !== "f" || !obstacleToFull(table)),
  );
  return choice ? `ALTER TABLE ${table.sqlName} REPLICA IDENTITY ${choice.clause};` : null;
}
