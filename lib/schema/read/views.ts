/** The destination's views and materialized views that rest on a table, with all that it takes to make them again. */
import type { Connection } from "../../postgres/connection";
import { catalogColumnSql, supports } from "../../postgres/features";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import { ACCESS_SQL, type Access } from "./access";
import { userColumnsSql } from "./sql";

/** What is about to be taken from under a table's views. */
export interface Footing {
  table: QualifiedName;
  /** Null for the table as a whole. Otherwise these count in all tables that share their columns with it. */
  columns: readonly string[] | null;
  /** A view may group by the key alone, and select the other columns. */
  primaryKey: boolean;
}

export interface DependentView extends QualifiedName {
  oid: number;
  kind: "VIEW" | "MATERIALIZED VIEW";
  owner: string;
  /** The relations that its query needs. */
  reads: number[];
  /** Statements that would let the connection's role drop it, and give it back to its owner. Empty where it may. */
  missingGrants: string[];
}

export interface ViewDefinition extends Access {
  oid: number;
  /** What follows its name in CREATE. */
  clause: string;
  /** The server prints some uses of an operator without its schema. */
  operatorSchemas: string[];
  isOwnedByUs: boolean;
  isPopulated: boolean;
  rules: string[];
  /** Statements that add its defaults, indexes, triggers, rules and the like. */
  attachments: string[];
  /** What its owner has revoked from itself. */
  renounced: string[];
}

/** The relation that the `pg_depend` row named `d` refers to, itself or by its row type. */
const REFERRED_RELATION = `CASE d.refclassid WHEN 'pg_class'::regclass THEN d.refobjid WHEN 'pg_type'::regclass THEN
  (SELECT coalesce(e.typrelid, t.typrelid) FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem WHERE t.oid = d.refobjid) END`;

function rowTypesSql(relation: string): string {
  return `SELECT 'pg_type'::regclass::oid, unnest(ARRAY[t.oid, t.typarray]), NULL::int
    FROM pg_class r JOIN pg_type t ON t.oid = r.reltype WHERE r.oid = ${relation}`;
}

/** The views that depend on `used`, whose null `part` stands for any. A temporary one is its session's alone. */
const USERS_SQL = `pg_depend d ON (d.refclassid, d.refobjid) = (used.catalog, used.object) AND coalesce(d.refobjsubid = used.part, true)
  LEFT JOIN pg_rewrite rule ON d.classid = 'pg_rewrite'::regclass AND rule.oid = d.objid
  JOIN pg_class v ON v.oid = CASE d.classid WHEN 'pg_class'::regclass THEN d.objid ELSE rule.ev_class END
    AND v.relkind IN ('v', 'm') AND v.relpersistence <> 't'`;

const DEPENDENT_VIEWS_SQL = `
  WITH RECURSIVE family (oid) AS (
    SELECT coalesce(pg_partition_root(to_regclass($1)), to_regclass($1))::oid WHERE $2::name[] IS NOT NULL
    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid),
  footing (catalog, object, part) AS (
    SELECT 'pg_class'::regclass::oid, to_regclass($1)::oid, NULL::int WHERE $2 IS NULL
    UNION ALL ${rowTypesSql("to_regclass($1)")} AND $2 IS NULL
    UNION ALL SELECT 'pg_class'::regclass, attrelid, attnum FROM family JOIN pg_attribute ON attrelid = oid AND attname = ANY ($2)
    UNION ALL SELECT types.* FROM family, LATERAL (${rowTypesSql("family.oid")}) types WHERE $2 <> '{}'
    UNION ALL SELECT k.tableoid, k.oid, NULL FROM family JOIN pg_constraint k ON conrelid = family.oid AND contype = 'p' WHERE $3),
  dependent (oid) AS (
    SELECT v.oid FROM footing used JOIN ${USERS_SQL}
    UNION SELECT v.oid FROM dependent
      CROSS JOIN LATERAL (SELECT 'pg_class'::regclass::oid, dependent.oid, NULL::int UNION ALL ${rowTypesSql("dependent.oid")})
        used (catalog, object, part) JOIN ${USERS_SQL})
  SELECT c.oid, nspname AS schema, relname AS name, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END AS kind,
    pg_get_userbyid(relowner) AS owner,
    ARRAY(SELECT DISTINCT coalesce(${REFERRED_RELATION}, 0) FROM pg_rewrite r JOIN pg_depend d ON (d.classid, d.objid) = (r.tableoid, r.oid)
          WHERE r.ev_class = c.oid AND r.ev_type = '1') AS reads,
    array_remove(ARRAY[
      CASE WHEN NOT (pg_has_role(relowner, 'USAGE') AND pg_has_role(relowner, $4))
        THEN format('GRANT %s TO %I', relowner::regrole, current_user) END,
      CASE WHEN NOT (has_schema_privilege(relowner, n.oid, 'CREATE') AND has_schema_privilege(relowner, n.oid, 'USAGE')
          OR current_setting('is_superuser')::bool)
        THEN format('GRANT USAGE, CREATE ON SCHEMA %I TO %s', nspname, relowner::regrole) END], NULL) AS "missingGrants"
  FROM dependent JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace`;

/** With those that are stacked on them. */
export function findDependentViews(connection: Connection, footing: Footing): Promise<DependentView[]> {
  const { table, columns, primaryKey } = footing;
  const mayBecomeOwner = supports(connection.major, "membershipOptions") ? "SET" : "MEMBER";
  return connection.rows<DependentView>(DEPENDENT_VIEWS_SQL, [quoteName(table), columns, primaryKey, mayBecomeOwner]);
}

/** Each after those that it reads, and otherwise oldest first: what a function reads is not recorded. */
export function inOrderOfCreation<View extends Pick<DependentView, "oid" | "reads">>(views: readonly View[]): View[] {
  const left = new Map(views.map((view) => [view.oid, view]));
  const withItsNeeds = (oid: number): View[] => {
    const view = left.get(oid);
    left.delete(oid);
    return view ? [...view.reads.toSorted((a, b) => a - b).flatMap(withItsNeeds), view] : [];
  };
  return [...left.keys()].sort((a, b) => a - b).flatMap(withItsNeeds);
}

function optionsSql(options: string, prefix = ""): string {
  return `(SELECT string_agg(format('${prefix}%I=%L', option_name, option_value), ', ') FROM pg_options_to_table(${options}))`;
}

function tablespaceSql(relation: string): string {
  return `(SELECT 'TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = ${relation}.reltablespace)`;
}

function commentSql(subject: string, row: string): string {
  return `'COMMENT ON ' || ${subject} || ' IS ' || quote_literal(obj_description(${row}.oid, ${row}.tableoid::regclass::name))`;
}

const CLAUSE = `concat_ws(' ',
  (SELECT 'USING ' || quote_ident(amname) FROM pg_am WHERE oid = c.relam AND amname <> current_setting('default_table_access_method')),
  'WITH (' || nullif(concat_ws(', ', ${optionsSql("c.reloptions")},
    ${optionsSql("(SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid)", "toast.")}), '') || ')',
  ${tablespaceSql("c")}, 'AS', btrim(pg_get_viewdef(c.oid), '; '))`;

// Each part gives a name to sort by, and statements of which any may be null.
const attachmentsSql = (major: number): string[] =>
  [
    `SELECT attname, ARRAY(SELECT format('ALTER %s %s ALTER %I ', kind, c.oid::regclass, attname) || clause FROM unnest(ARRAY[
     'SET DEFAULT ' || (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)),
     'SET STORAGE ' || CASE nullif(attstorage, (SELECT typstorage FROM pg_type WHERE oid = atttypid))
       WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
     'SET COMPRESSION ' || CASE ${catalogColumnSql(major, "attcompression")} WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
     'SET STATISTICS ' || nullif(attstattarget, -1), 'SET (' || ${optionsSql("attoptions")} || ')']) clause)
   FROM pg_attribute a WHERE ${userColumnsSql("a", "c.oid")}`,
    `SELECT x.relname, ARRAY[pg_get_indexdef(x.oid), format('ALTER INDEX %s SET ', x.oid::regclass) || ${tablespaceSql("x")},
     CASE WHEN indisclustered THEN format('ALTER %s %s CLUSTER ON %I', kind, c.oid::regclass, x.relname) END,
     ${commentSql("'INDEX ' || x.oid::regclass", "x")}]
   FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid AND indisvalid`,
    `SELECT stxname, ARRAY[pg_get_statisticsobjdef(s.oid), format('ALTER %s OWNER TO %s', subject, stxowner::regrole),
     format('ALTER %s SET STATISTICS ', subject) || nullif(${catalogColumnSql(major, "stxstattarget")}, -1), ${commentSql("subject", "s")}]
   FROM pg_statistic_ext s, format('STATISTICS %s.%I', stxnamespace::regnamespace, stxname) subject WHERE stxrelid = c.oid`,
    `SELECT tgname, ARRAY[pg_get_triggerdef(t.oid), ${commentSql("format('TRIGGER %I ON %s', tgname, c.oid::regclass)", "t")}]
   FROM pg_trigger t WHERE tgrelid = c.oid AND NOT tgisinternal`,
    `SELECT rulename, ARRAY[rtrim(pg_get_ruledef(r.oid), ';'), ${commentSql("format('RULE %I ON %s', rulename, c.oid::regclass)", "r")}]
   FROM pg_rewrite r WHERE ev_class = c.oid AND ev_type <> '1'`,
    `SELECT provider::name, ARRAY[format('SECURITY LABEL FOR %I ON %s %s IS %L', provider,
     CASE objsubid WHEN 0 THEN kind ELSE 'COLUMN' END, (pg_identify_object(classoid, objoid, objsubid)).identity, label)]
   FROM pg_seclabel WHERE (classoid, objoid) = (c.tableoid, c.oid)`,
  ].map(
    (part) =>
      `ARRAY(SELECT sql FROM (${part}) part (name, list), unnest(list) WITH ORDINALITY one (sql, place) WHERE sql IS NOT NULL ORDER BY name, place)`,
  );

const definitionsSql = (major: number): string => `
  SELECT c.oid, ${CLAUSE} AS clause, ${ACCESS_SQL}, ${attachmentsSql(major).join(" || ")} AS attachments,
    pg_get_userbyid(c.relowner) = current_user AS "isOwnedByUs", c.relkind = 'm' AND c.relispopulated AS "isPopulated",
    ARRAY(SELECT rulename::text FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1' ORDER BY 1) AS rules,
    ARRAY(SELECT DISTINCT nspname::text FROM pg_rewrite r JOIN pg_depend d ON (d.classid, d.objid) = (r.tableoid, r.oid)
          JOIN pg_operator o ON (o.tableoid, o.oid) = (d.refclassid, d.refobjid) JOIN pg_namespace n ON n.oid = oprnamespace
          WHERE r.ev_class = c.oid ORDER BY 1) AS "operatorSchemas",
    ARRAY(SELECT privilege_type FROM aclexplode(acldefault('r', c.relowner)) WHERE c.relacl IS NOT NULL
          EXCEPT SELECT privilege_type FROM aclexplode(c.relacl) WHERE grantee = c.relowner ORDER BY 1) AS renounced
  FROM pg_class c, LATERAL (SELECT CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END) named (kind)
  WHERE c.oid = ANY ($1::oid[])`;

/** By OID. One that has been dropped is absent. */
export async function readViews(connection: Connection, oids: readonly number[]): Promise<Map<number, ViewDefinition>> {
  const views = await connection.rows<ViewDefinition>(definitionsSql(connection.major), [oids]);
  return new Map(views.map((view) => [view.oid, view]));
}
