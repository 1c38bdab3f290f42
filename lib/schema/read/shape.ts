/**
 * Everything here comes from plain scans of the catalogs. Functions such as `pg_get_expr`, `format_type` and
 * `pg_partition_tree` are avoided: they lock tables, or describe the present even under an old snapshot.
 */
import { createHash } from "node:crypto";
import type { Connection } from "../../postgres/connection";
import { catalogColumnSql } from "../../postgres/features";
import { decideIdentity, IDENTITY_FACTS_SQL, type IdentityFacts } from "./identity";
import { generatedKindSql, jsonListSql, userColumnsSql } from "./sql";
import { readUsedTypes } from "./type-shapes";
import type { LeafShape, TableShape } from "./types";

type LeafRow = Omit<LeafShape, "identity" | "keyColumns"> & { facts: IdentityFacts };

type ShapeRow = Omit<TableShape, "identity" | "keyColumns" | "types" | "leaves"> & {
  facts: IdentityFacts;
  leaves: LeafRow[] | null;
};

const SQL_NAME = "format('%I.%I', (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname)";

/**
 * ATTACH PARTITION writes every column's catalog row. So a column whose row still stems from the command that wrote the
 * system columns proves that the table was created as a partition.
 */
const CREATED_AS_PARTITION = `EXISTS (
  SELECT FROM pg_attribute a, pg_attribute system
  WHERE ${userColumnsSql("a", "h.inhrelid")} AND system.attrelid = h.inhrelid AND system.attnum = -1
    AND a.xmin = system.xmin AND a.cmin = system.cmin)`;

// A table that was never truncated or rewritten has the file that is named after its OID.
const LEAVES = `(
  WITH RECURSIVE below (oid, attachment, in_place) AS (
    SELECT c.oid, '', true
    UNION ALL SELECT h.inhrelid, concat(attachment, '/', h.xmin), in_place AND ${CREATED_AS_PARTITION}
    FROM below JOIN pg_inherits h ON h.inhparent = below.oid)
  SELECT ${jsonListSql(
    `json_build_object('oid', c.oid::int8, 'sqlName', ${SQL_NAME}, 'relfilenode', c.relfilenode::int8,
       'attachment', attachment, 'createdInPlace', in_place AND c.relfilenode = c.oid, 'facts', ${IDENTITY_FACTS_SQL})`,
    "c.oid",
    "below JOIN pg_class c USING (oid) WHERE c.relkind = 'r'",
  )})`;

// Indexes count by name and content, not by OID, which REINDEX CONCURRENTLY changes.
const definitionSql = (major: number): string => `ROW(c.relnatts, c.relpartbound, c.relreplident, c.reloptions,
  ARRAY(SELECT ROW(attnum, attname, atttypid, atttypmod, attnotnull, attidentity, attgenerated, attcollation,
                   attstorage, ${catalogColumnSql(major, "attcompression")}, attstattarget, attoptions)
        FROM pg_attribute a WHERE ${userColumnsSql("a", "c.oid")} ORDER BY attnum),
  ARRAY(SELECT ROW(objid, refobjsubid) FROM pg_depend WHERE (refclassid, refobjid, classid) = (c.tableoid, c.oid, c.tableoid)
        AND refobjsubid > 0 AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = objid) ORDER BY objid),
  ARRAY(SELECT ROW(adnum, adbin) FROM pg_attrdef WHERE adrelid = c.oid ORDER BY adnum),
  ARRAY(SELECT ROW(conname, contype, condeferrable, condeferred, convalidated, connoinherit, conkey, conexclop, conbin)
        FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'p', 'u', 'x', 'n') ORDER BY conname),
  ARRAY(SELECT ROW((SELECT ROW(relname, relam, reloptions, relispartition) FROM pg_class WHERE oid = indexrelid), indisunique, indisreplident, indisclustered,
                   indnkeyatts, indkey, indclass, indcollation, indoption, indexprs, indpred)::text COLLATE "C"
        FROM pg_index WHERE indrelid = c.oid AND indisvalid ORDER BY 1))`;

const ancestrySql = (major: number): string => `
  WITH RECURSIVE above (oid, link, depth) AS (
    SELECT inhparent, xmin::text, inhseqno FROM pg_inherits WHERE inhrelid = c.oid
    UNION ALL SELECT h.inhparent, h.xmin::text, depth + 1 FROM above,
      LATERAL (SELECT inhparent, xmin FROM pg_inherits WHERE inhrelid = above.oid LIMIT 1) h WHERE c.relispartition)
  SELECT coalesce(string_agg(concat(above.oid, ':', link), ' ' ORDER BY depth) FILTER (WHERE c.relispartition), '') AS attachment,
    array_agg(CASE WHEN c.relispartition THEN (
        SELECT ROW(c.relname, pn.nspname, ${definitionSql(major)})::text FROM pg_class c
        JOIN pg_namespace pn ON pn.oid = c.relnamespace WHERE c.oid = above.oid)
      ELSE (SELECT concat(relnamespace, ' ', relname) FROM pg_class WHERE oid = above.oid) END ORDER BY depth) AS parents
  FROM above`;

const shapesSql = (major: number): string => `
  SELECT c.oid, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    c.relnatts AS "columnSlots", c.relfilenode, c.reltoastrelid AS "toastOid", c.relpersistence = 'u' AS unlogged, ancestry.attachment,
    ${jsonListSql(
      `json_build_object('attnum', a.attnum, 'name', a.attname, 'typeOid', a.atttypid::int8, 'typeModifier', a.atttypmod,
         'generated', ${generatedKindSql("a")}, 'catalogXmin', a.xmin::text,
         'expressionOid', CASE WHEN a.atthasdef THEN (
           SELECT oid::int8 FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum) END,
         'generationDigest', CASE WHEN a.attgenerated <> '' THEN (
           SELECT hashtextextended(adbin::text COLLATE "C", 0)::text FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum) END)`,
      "a.attnum",
      `pg_attribute a WHERE ${userColumnsSql("a", "c.oid")}`,
    )} AS columns,
    ${IDENTITY_FACTS_SQL} AS facts,
    CASE c.relkind WHEN 'p' THEN ${LEAVES} END AS leaves,
    hashtextextended(ROW(${definitionSql(major)}, ancestry.parents)::text COLLATE "C", 0)::text AS "definitionDigest"
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (${ancestrySql(major)}) ancestry
  WHERE c.oid = ANY ($1::oid[]) AND c.relkind IN ('r', 'p')`;

/** Describes tables as of the connection's snapshot. A dropped one is absent. */
export async function readShapes(connection: Connection, oids: readonly number[]): Promise<Map<number, TableShape>> {
  const rows = await connection.rows<ShapeRow>(shapesSql(connection.major), [oids]);
  const typeOidsOf = (row: ShapeRow): number[] => row.columns.map((column) => column.typeOid);
  const typesFrom = await readUsedTypes(connection, rows.flatMap(typeOidsOf));
  const identified = <Row extends { facts: IdentityFacts }>({
    facts,
    ...rest
  }: Row): Omit<Row, "facts"> & Pick<TableShape, "identity" | "keyColumns"> => ({
    ...rest,
    ...decideIdentity(facts, connection.major),
  });

  return new Map(
    rows.map((row) => {
      const types = typesFrom(typeOidsOf(row));
      const holdersOf = (oid: number): number[] =>
        row.columns.flatMap(({ attnum, typeOid }) =>
          typesFrom([typeOid]).some((type) => type.oid === oid) ? attnum : [],
        );
      const shape: TableShape = {
        ...identified(row),
        leaves: row.leaves?.map(identified) ?? null,
        types: types
          .filter((type) => type.hasMembers)
          .map(({ oid, name, labels, attributes }) => ({ oid, name, labels, attributes, heldBy: holdersOf(oid) })),
        definitionDigest: createHash("sha256")
          .update(JSON.stringify([row.definitionDigest, types]))
          .digest("base64url"),
      };
      return [row.oid, shape];
    }),
  );
}
