/** Rows and columns that a query of a replicated table finds upstream, and that the source does not carry. */
import { someNames } from "../../domain/format";
import type { NotCarried } from "../../domain/jobs/cutover";
import { addTables } from "../../domain/jobs/remedy";
import type { Connection } from "../../postgres/connection";
import { readPublication } from "../../schema/read/publication";

export interface ChildTable {
  parent: string;
  child: string;
}

/** Tables that inherit from one of `chosen` and are not among them. A foreign table has no rows here. */
export function findUnchosenChildren(upstream: Connection, chosen: readonly number[]): Promise<ChildTable[]> {
  return upstream.rows<ChildTable>(
    `SELECT inhparent::regclass::text AS parent, inhrelid::regclass::text AS child
     FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
     WHERE inhparent IN (SELECT unnest($1::oid[])) AND inhrelid NOT IN (SELECT unnest($1::oid[]))
       AND relkind = 'r' AND NOT relispartition AND relpersistence <> 't' ORDER BY 1, 2`,
    [chosen],
  );
}

export function describeUnchosenChildren(children: readonly ChildTable[]): string {
  const parents = someNames([...new Set(children.map(({ parent }) => parent))]);
  return `Rows of ${parents} lie in inheriting tables that the source does not replicate: ${someNames(children.map(({ child }) => child))}.`;
}

export function noteUnchosenChildren(source: string, children: readonly ChildTable[]): NotCarried[] {
  if (children.length === 0) return [];
  const remedy = addTables(source, [...new Set(children.map(({ child }) => child))]);
  return [{ code: "children_not_chosen", message: describeUnchosenChildren(children), sql: null, remedy }];
}

export function noteUnchosenTables(names: readonly string[]): NotCarried[] {
  if (names.length === 0) return [];
  const message = `Tables that the source does not replicate: ${someNames(names)}.`;
  const sql = names.map((name) => `-- Add ${JSON.stringify(name)} to the source, or copy it with pg_dump.`).join("\n");
  return [{ code: "tables_not_chosen", message, sql }];
}

/** What the user's own publication leaves out of the tables `oids`. */
export async function listUnpublished(
  upstream: Connection,
  publication: string | null,
  oids: readonly number[],
): Promise<NotCarried[]> {
  const tables = publication === null ? [] : (await readPublication(upstream, publication, { only: oids }))?.tables;
  const narrowed = tables?.filter(({ columns, rowFilter }) => columns !== null || rowFilter !== null) ?? [];
  return upstream.rows<NotCarried>(
    `SELECT code, message, NULL AS sql
     FROM json_to_recordset($1) t (oid oid, columns text[], "rowFilter" text), LATERAL (
       SELECT 'rows_not_published' AS code, format('Of %s, the publication has only the rows where %s.', oid::regclass, "rowFilter") AS message
       WHERE "rowFilter" IS NOT NULL
       UNION ALL
       SELECT 'columns_not_published', format('Of %s, the publication leaves out the columns %s.', oid::regclass,
         string_agg(quote_ident(attname), ', ' ORDER BY attnum))
       FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attname <> ALL (columns)
       HAVING count(*) > 0) found`,
    [JSON.stringify(narrowed)],
  );
}
