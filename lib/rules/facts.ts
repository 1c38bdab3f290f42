/** What resolving rules needs to know of tables. It is read with no lock on them, since the stream waits for it. */
import type { Connection } from "../postgres/connection";
import { decideIdentity, IDENTITY_FACTS_SQL, type IdentityFacts } from "../schema/read/identity";
import { arrayParameterSql, jsonListSql, userColumnsSql } from "../schema/read/sql";

export interface Relative {
  oid: number;
  sqlName: string;
}

export interface ColumnFacts {
  attnum: number;
  name: string;
  typeOid: number;
  /** As `format_type` prints it. That of a domain is its base type, with no modifier. */
  type: string;
  /** With no modifier. */
  baseType: string;
  /** Null where its length has no bound. */
  charsMax: number | null;
  /** Null unless it is generated. */
  reads: string[] | null;
  isInPartitionKey: boolean;
}

export interface TableFacts {
  columns: ColumnFacts[];
  /** How many it has ever had. */
  columnSlots: number;
  keyColumns: string[];
}

const LINEAGES_SQL = `
  WITH RECURSIVE lineage (root, oid, depth) AS (
    SELECT oid, oid, 0 FROM unnest(${arrayParameterSql(1, "oid")}) oid
    UNION ALL SELECT root, inhparent, depth + 1 FROM lineage JOIN pg_inherits ON inhrelid = oid)
  SELECT root AS oid, json_agg(json_build_object('oid', c.oid::int8, 'sqlName', format('%I.%I', nspname, relname)) ORDER BY depth) AS lineage
  FROM lineage JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace GROUP BY root`;

/** Each table, and then those that it is a partition of or inherits from, nearest first. A dropped one is absent. */
export async function readLineages(connection: Connection, oids: readonly number[]): Promise<Map<number, Relative[]>> {
  const rows = await connection.rows<{ oid: number; lineage: Relative[] }>(LINEAGES_SQL, [oids]);
  return new Map(rows.map(({ oid, lineage }) => [oid, lineage]));
}

/** A table and all that are partitions of it or inherit from it. */
export async function readDescendants(connection: Connection, oid: number): Promise<number[]> {
  const rows = await connection.rows<{ oid: number }>(
    `WITH RECURSIVE below (oid) AS (SELECT $1::oid UNION SELECT inhrelid FROM below JOIN pg_inherits ON inhparent = oid)
     TABLE below`,
    [oid],
  );
  return rows.map((row) => row.oid);
}

// A column of a partition key depends on its table.
const COLUMNS_SQL = jsonListSql(
  `json_build_object('attnum', a.attnum, 'name', a.attname, 'typeOid', a.atttypid::int8,
     'type', format_type(base.oid, a.atttypmod), 'baseType', format_type(base.oid, -1),
     'charsMax', CASE WHEN base.oid IN ('varchar'::regtype, 'bpchar'::regtype) THEN nullif(a.atttypmod, -1) - 4 END,
     'reads', CASE WHEN a.attgenerated <> '' THEN ARRAY(
       SELECT s.attname FROM pg_attrdef JOIN pg_attribute s ON s.attrelid = adrelid
       WHERE adrelid = c.oid AND adnum = a.attnum AND strpos(adbin::text, ':varattno ' || s.attnum || ' ') > 0) END,
     'isInPartitionKey', c.relkind = 'p' AND EXISTS (SELECT FROM pg_depend
       WHERE (classid, objid, objsubid, refobjid, deptype) = ('pg_class'::regclass, c.oid, a.attnum::int, c.oid, 'i')))`,
  "a.attnum",
  `pg_attribute a, LATERAL (
     WITH RECURSIVE layer (oid, under) AS (
       SELECT oid, typbasetype FROM pg_type WHERE oid = a.atttypid
       UNION ALL SELECT t.oid, t.typbasetype FROM layer, LATERAL (SELECT * FROM pg_type WHERE oid = under LIMIT 1) t)
     SELECT oid FROM layer WHERE under = 0) base
   WHERE ${userColumnsSql("a", "c.oid")}`,
);

export async function readTableFacts(
  connection: Connection,
  oids: readonly number[],
): Promise<Map<number, TableFacts>> {
  if (oids.length === 0) return new Map();
  const rows = await connection.rows<{
    oid: number;
    columns: ColumnFacts[];
    columnSlots: number;
    identity: IdentityFacts;
  }>(
    `SELECT c.oid, ${COLUMNS_SQL} AS columns, c.relnatts AS "columnSlots", ${IDENTITY_FACTS_SQL} AS identity FROM pg_class c WHERE c.oid = ANY ($1::oid[])`,
    [oids],
  );
  return new Map(
    rows.map(({ oid, identity, ...table }) => [
      oid,
      { ...table, keyColumns: decideIdentity(identity, connection.major).keyColumns },
    ]),
  );
}
