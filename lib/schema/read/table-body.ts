import type { Connection } from "../../postgres/connection";
import { catalogColumnSql } from "../../postgres/features";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import type { CheckDefinition, ColumnDefinition, IndexDefinition, TableBody } from "./definition-types";
import {
  arrayParameterSql,
  collationSql,
  generatedKindSql,
  jsonListSql,
  REFERRED_ADDRESS_SQL,
  REFERRED_IS_USERS_SQL,
  relationNameSql,
  SEQUENCE_OPTIONS_SQL,
  userColumnsSql,
} from "./sql";

/** A catalog's name and an OID, such as `pg_type 16400`. */
export type Address = string;

export interface Needing<Part> {
  part: Part;
  needs: Address[];
}

export interface ReadColumn extends Needing<ColumnDefinition> {
  expressionNeeds: Address[];
  expressionColumns: string[];
}

/** A table with, for each of its parts, the objects outside the table that it needs. */
export interface ReadTable extends Needing<Omit<TableBody, "columns" | "checks" | "indexes">> {
  columns: ReadColumn[];
  checks: Needing<CheckDefinition>[];
  indexes: Needing<IndexDefinition>[];
}

const ON_THIS_TABLE = "(d.refclassid, d.refobjid) = ('pg_class'::regclass, c.oid)";

function dependenciesOf(...objects: [catalog: string, oid: string, subid?: string][]): string {
  const rows = objects.map(
    ([catalog, oid, subid = "0"]) =>
      `SELECT * FROM pg_depend WHERE classid = '${catalog}'::regclass AND objid = ${oid} AND objsubid = ${subid}`,
  );
  return `(${rows.join(" UNION ALL ")}) d`;
}

function needsSql(dependencies: string, condition = "d.deptype = 'n'"): string {
  return `ARRAY(SELECT ${REFERRED_ADDRESS_SQL} FROM ${dependencies}
    WHERE ${REFERRED_IS_USERS_SQL} AND NOT ${ON_THIS_TABLE} AND ${condition} ORDER BY 1)`;
}

function usedColumnsSql(dependencies: string): string {
  return `ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid
    AND attnum = ANY (ARRAY(SELECT refobjsubid FROM ${dependencies} WHERE ${ON_THIS_TABLE})) ORDER BY attnum)`;
}

function optionsSql(options: string, prefix = ""): string {
  return `ARRAY(SELECT format('${prefix}%I=%L', option_name, option_value) FROM pg_options_to_table(${options}))`;
}

/** The sequences tied to column `a`: `i` for that of an identity, `a` for those that it owns. */
function sequencesOfColumn(deptype: "i" | "a"): string {
  return `pg_depend d, LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = d.objid LIMIT 1) s
    WHERE ${ON_THIS_TABLE} AND d.refobjsubid = a.attnum AND d.classid = 'pg_class'::regclass AND d.deptype = '${deptype}'`;
}

// Before 15 PostgreSQL records what a generation expression needs on the column, as automatic dependencies, and later versions
// on the expression.
const COLUMN_DEPENDENCIES = dependenciesOf(["pg_class", "c.oid", "a.attnum"]);
const EXPRESSION_DEPENDENCIES = dependenciesOf(["pg_class", "c.oid", "a.attnum"], ["pg_attrdef", "e.oid"]);

// Before 18 the server does not record this, and pg_dump too goes by the parents.
const INHERITED_NOT_NULL = `a.attnotnull AND NOT c.relispartition AND coalesce(NOT k.conislocal AND k.convalidated, EXISTS (
  SELECT FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent WHERE inhrelid = c.oid AND p.attname = a.attname AND p.attnotnull))`;

const columnsSql = (major: number): string =>
  jsonListSql(
    `json_build_object('part', json_build_object(
     'attnum', a.attnum, 'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
     'collation', ${collationSql("a.attcollation", "a.atttypid")}, 'generated', ${generatedKindSql("a")},
     'expression', pg_get_expr(e.adbin, c.oid), 'expressionOid', e.oid::int8, 'lateDefault', false,
     'inherited', NOT a.attislocal AND NOT c.relispartition, 'inheritedNotNull', ${INHERITED_NOT_NULL},
     'notNull', a.attnotnull AND k.convalidated IS NOT FALSE,
     'notNullConstraint', CASE WHEN k.convalidated THEN json_build_object('name', k.conname, 'noInherit', k.connoinherit) END,
     'identity', (SELECT json_build_object('always', a.attidentity = 'a', 'sequence', ${relationNameSql("s.seqrelid")},
                    'options', ${SEQUENCE_OPTIONS_SQL}) FROM ${sequencesOfColumn("i")} LIMIT 1),
     'ownedSequences', ${jsonListSql(relationNameSql("s.seqrelid"), "s.seqrelid", sequencesOfColumn("a"))},
     'tuning', array_remove(ARRAY[
       'SET STORAGE ' || CASE nullif(a.attstorage, (SELECT typstorage FROM pg_type WHERE oid = a.atttypid))
         WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
       'SET COMPRESSION ' || CASE ${catalogColumnSql(major, "attcompression")} WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
       'SET STATISTICS ' || nullif(a.attstattarget, -1),
       'SET (' || nullif(array_to_string(${optionsSql("a.attoptions")}, ', '), '') || ')'], NULL)),
   'needs', ${needsSql(COLUMN_DEPENDENCIES, "d.deptype IN ('n', 'a')")} || ARRAY(SELECT 'pg_class ' || s.seqrelid FROM ${sequencesOfColumn("a")} ORDER BY 1),
   'expressionNeeds', ${needsSql(dependenciesOf(["pg_attrdef", "e.oid"]))},
   'expressionColumns', ${usedColumnsSql(EXPRESSION_DEPENDENCIES)})`,
    "a.attnum",
    `pg_attribute a
   LEFT JOIN LATERAL (SELECT * FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum LIMIT 1) e ON true
   LEFT JOIN LATERAL (SELECT * FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND conkey[1] = a.attnum LIMIT 1) k ON true
   WHERE ${userColumnsSql("a", "c.oid")}`,
  );

const CHECKS = jsonListSql(
  `json_build_object('needs', ${needsSql(dependenciesOf(["pg_constraint", "k.oid"]))}, 'part', json_build_object(
     'oid', k.oid::int8, 'name', k.conname, 'clause', pg_get_constraintdef(k.oid), 'validated', k.convalidated,
     'inherited', NOT k.conislocal AND NOT c.relispartition,
     'needs18', k.contype = 'n' OR to_jsonb(k) @> '{"conenforced": false}',
     'columns', ${usedColumnsSql(dependenciesOf(["pg_constraint", "k.oid"]))}))`,
  "k.conname",
  "pg_constraint k WHERE k.conrelid = c.oid AND (k.contype = 'c' OR k.contype = 'n' AND NOT k.convalidated)",
);

/** Joins each `pg_index` row `i` to its `pg_class` row `x` and to its constraint `k`, if it has one. */
export const INDEXES_FROM_SQL = `pg_index i CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = i.indexrelid LIMIT 1) x
  LEFT JOIN LATERAL (SELECT * FROM pg_constraint WHERE conrelid = i.indrelid AND conindid = i.indexrelid
                     AND contype IN ('p', 'u', 'x') LIMIT 1) k ON true`;

export const INDEX_KIND_SQL = `CASE k.contype WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique constraint'
  WHEN 'x' THEN 'exclusion constraint' ELSE CASE WHEN i.indisunique THEN 'unique index' ELSE 'index' END END`;

// Skips the index's and the table's names, whose quotes may hold anything, up to the first USING.
export const INDEX_CLAUSE_SQL = `coalesce(pg_get_constraintdef(k.oid),
  regexp_replace(pg_get_indexdef(i.indexrelid), '^([^"U]|"[^"]*"|U(?!SING ))*', ''))`;

const INDEX_DEPENDENCIES = dependenciesOf(["pg_class", "x.oid"], ["pg_constraint", "k.oid"]);

const INDEXES = jsonListSql(
  `json_build_object('needs', ${needsSql(INDEX_DEPENDENCIES)}, 'part', json_build_object(
     'oid', x.oid::int8, 'name', x.relname, 'kind', ${INDEX_KIND_SQL}, 'clause', ${INDEX_CLAUSE_SQL},
     'options', ${optionsSql("x.reloptions")},
     'statistics', ARRAY(SELECT format('ALTER %s SET STATISTICS %s', attnum, attstattarget) FROM pg_attribute
                         WHERE i.indexprs IS NOT NULL AND attrelid = x.oid AND attstattarget >= 0 ORDER BY attnum),
     'clustered', i.indisclustered, 'adoptable', NOT i.indisexclusion,
     'parentIndex', ${relationNameSql("(SELECT inhparent FROM pg_inherits WHERE inhrelid = x.oid)")} ->> 'name',
     'columns', ${usedColumnsSql(INDEX_DEPENDENCIES)}))`,
  "NOT i.indisprimary, x.relname",
  `${INDEXES_FROM_SQL} WHERE i.indrelid = c.oid AND i.indisvalid`,
);

const REPLICA_IDENTITY = `CASE c.relreplident WHEN 'd' THEN 'DEFAULT' WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' ELSE coalesce(
  (SELECT format('USING INDEX %I', x.relname) FROM ${INDEXES_FROM_SQL} WHERE i.indrelid = c.oid AND i.indisreplident AND i.indisvalid),
  'NOTHING') END`;

// The table's own dependencies are its schema and those of its partition key, besides parents and a type that are not kept.
const TABLE_NEEDS = needsSql(
  dependenciesOf(["pg_class", "c.oid"]),
  "d.deptype = 'n' AND d.refclassid <> 'pg_class'::regclass AND d.refobjid NOT IN (c.reloftype, c.relam)",
);

const tableSql = (major: number): string => `
  SELECT ${relationNameSql("c.oid")} || jsonb_build_object('oid', c.oid::int8,
      'options', ${optionsSql("c.reloptions")} || ${optionsSql("(SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid)", "toast.")},
      'replicaIdentity', ${REPLICA_IDENTITY}, 'partitionKey', CASE c.relkind WHEN 'p' THEN pg_get_partkeydef(c.oid) END,
      'partitionOf', ${relationNameSql(
        "(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition)",
        ", 'oid', r.oid::int8, 'bound', pg_get_expr(c.relpartbound, c.oid)",
      )},
      'inheritanceParents', ${jsonListSql(relationNameSql("inhparent"), "inhseqno", "pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition")},
      'inheritanceChildren', ${jsonListSql(relationNameSql("inhrelid"), "inhrelid", "pg_inherits WHERE inhparent = c.oid AND c.relkind = 'r'")}
    ) AS part,
    ${TABLE_NEEDS} AS needs, ${columnsSql(major)} AS columns, ${CHECKS} AS checks, ${INDEXES} AS indexes
  FROM pg_class c WHERE c.relkind IN ('r', 'p') AND c.oid =`;

// OFFSET keeps it one look-up by index for each table, however many there are.
const tablesSql = (major: number): string =>
  `SELECT found.* FROM unnest(${arrayParameterSql(1, "oid")}) wanted, LATERAL (${tableSql(major)} wanted OFFSET 0) found`;

/** By OID. A dropped table is absent. */
export async function readTables(connection: Connection, oids: readonly number[]): Promise<Map<number, ReadTable>> {
  const tables = oids.length > 0 ? await connection.rows<ReadTable>(tablesSql(connection.major), [oids]) : [];
  return new Map(tables.map((table) => [table.part.oid, table]));
}

export function bodyOf({ part, columns, checks, indexes }: ReadTable): TableBody {
  const parts = <Part>(list: Needing<Part>[]): Part[] => list.map((item) => item.part);
  return { ...part, columns: parts(columns), checks: parts(checks), indexes: parts(indexes) };
}

export async function findBody(connection: Connection, name: QualifiedName): Promise<TableBody | undefined> {
  const [table] = await connection.rows<ReadTable>(`${tableSql(connection.major)} to_regclass($1)`, [quoteName(name)]);
  return table && bodyOf(table);
}
