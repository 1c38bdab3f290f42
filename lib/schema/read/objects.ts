import type { Connection } from "../../postgres/connection";
import { catalogColumnSql } from "../../postgres/features";
import type { Prerequisite } from "./definition-types";
import { MEMBERS_SQL, OPERATOR_CLASS_SQL, OPERATOR_FAMILY_SQL } from "./operator-classes";
import { functionDigestSql, SEARCH_CONFIGURATION_DIGEST_SQL } from "./redefinitions";
import {
  arrayParameterSql,
  collationSql,
  jsonListSql,
  REFERRED_ADDRESS_SQL,
  REFERRED_IS_USERS_SQL,
  SEQUENCE_OPTIONS_SQL,
  userColumnsSql,
} from "./sql";
import type { Address } from "./table-body";

export interface FunctionBody {
  source: string;
  /** The function's own setting. */
  searchPath: string | null;
}

export interface CatalogObject {
  address: Address;
  /** Null for one that comes with another, such as an array type or a member of an extension: it needs only that. */
  prerequisite: Omit<Prerequisite, "optional" | "late"> | null;
  needs: Address[];
  /** Made after it: a domain's checks. */
  followers: Address[];
  /** Where the server keeps it as text, and so knows nothing of what it uses. */
  body: FunctionBody | null;
}

const ATTRIBUTE_TYPE = `format_type(a.atttypid, a.atttypmod) || coalesce(' COLLATE ' || ${collationSql("a.attcollation", "a.atttypid")}, '')`;

export const LABELS_SQL = jsonListSql(
  "json_build_object('oid', oid::int8, 'label', enumlabel)",
  "enumsortorder",
  "pg_enum WHERE enumtypid = t.oid",
);

export const ATTRIBUTES_SQL = jsonListSql(
  `json_build_object('attnum', a.attnum, 'name', a.attname, 'type', ${ATTRIBUTE_TYPE})`,
  "a.attnum",
  `pg_attribute a WHERE ${userColumnsSql("a", "t.typrelid")}`,
);

const typeSql = (major: number): string => `(
  SELECT CASE t.typtype
    WHEN 'e' THEN jsonb_build_object('labels', ${LABELS_SQL}, 'create', ARRAY[format('CREATE TYPE %s AS ENUM (%s)', id.identity,
      (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))])
    WHEN 'c' THEN jsonb_build_object('attributes', ${ATTRIBUTES_SQL}, 'create', ARRAY[format('CREATE TYPE %s AS (%s)', id.identity,
      (SELECT string_agg(format('%I %s', a.attname, ${ATTRIBUTE_TYPE}), ', ' ORDER BY a.attnum)
       FROM pg_attribute a WHERE ${userColumnsSql("a", "t.typrelid")}))])
    WHEN 'd' THEN jsonb_build_object(
      'domain', jsonb_build_object('notNull', t.typnotnull, 'default', pg_get_expr(t.typdefaultbin, 0)),
      'create', ARRAY[concat('CREATE DOMAIN ', id.identity, ' AS ', format_type(t.typbasetype, t.typtypmod),
        ' COLLATE ' || ${collationSql("t.typcollation", "t.typbasetype")},
        ' DEFAULT (' || pg_get_expr(t.typdefaultbin, 0) || ')', CASE WHEN t.typnotnull THEN ' NOT NULL' END)])
    WHEN 'r' THEN jsonb_build_object('create', ARRAY(
      SELECT concat('CREATE TYPE ', id.identity, ' AS RANGE (subtype = ', format_type(rngsubtype, NULL),
        ', multirange_type_name = ' || format_type(${catalogColumnSql(major, "rngmultitypid")}, NULL),
        ', collation = ' || ${collationSql("rngcollation", "rngsubtype")},
        (SELECT format(', subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
        ', subtype_diff = ' || ${functionNameSql("rngsubdiff")}, ')')
      FROM pg_range WHERE rngtypid = t.oid AND rngcanonical = 0))
    ELSE '{}' END || jsonb_build_object('kind', 'type', 'name', t.typname)
  FROM pg_type t WHERE t.oid = o.oid)`;

function functionNameSql(oid: string): string {
  return `(SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = ${oid})`;
}

function operatorNameSql(oid: string): string {
  return `(SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = ${oid})`;
}

const DOMAIN_CHECK = `(
  SELECT jsonb_build_object('kind', 'domain check', 'name', t.typname, 'signature', k.conname,
    'schema', (SELECT nspname FROM pg_namespace WHERE oid = t.typnamespace),
    'create', ARRAY[format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', t.oid::regtype, k.conname, pg_get_constraintdef(k.oid))])
  FROM pg_constraint k JOIN pg_type t ON t.oid = k.contypid WHERE k.oid = o.oid)`;

const RELATION = `(
  SELECT jsonb_build_object('name', relname,
    'kind', CASE WHEN relkind = 'S' THEN 'sequence' WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END, 'create', ARRAY(
    SELECT format('CREATE SEQUENCE %s AS %s %s', id.identity, s.seqtypid::regtype, array_to_string(${SEQUENCE_OPTIONS_SQL}, ' '))
    FROM pg_sequence s WHERE s.seqrelid = o.oid
    UNION ALL SELECT concat('CREATE ', upper(id.type), ' ', id.identity,
      (SELECT ' WITH (' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(reloptions)),
      ' AS ', rtrim(pg_get_viewdef(o.oid), ';'), CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)
    WHERE relkind IN ('v', 'm')))
  FROM pg_class WHERE oid = o.oid)`;

// Row security is not copied, so a SECURITY DEFINER function would also show the rows that it hides from that function.
const IS_SHUT_TO_PUBLIC = `(NOT has_function_privilege('public', o.oid, 'EXECUTE') OR prosecdef
  AND NOT (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = proowner)
  AND EXISTS (SELECT FROM pg_class WHERE relrowsecurity AND (relforcerowsecurity OR NOT pg_has_role(proowner, relowner, 'USAGE'))))`;

/** Of the `pg_proc` row in scope. */
export const TAKES_SUPERUSER_SQL = `(prokind <> 'a'
  AND (proleakproof OR prosupport <> 0 OR NOT (SELECT lanpltrusted FROM pg_language WHERE oid = prolang)))`;

// An expression that uses a cast depends on the cast's function alone, so the cast is made with the function.
const functionSql = (major: number): string => `(
  SELECT jsonb_build_object('kind', 'function', 'name', proname, 'signature', oidvectortypes(proargtypes),
    'digest', ${functionDigestSql(major)},
    'create', CASE WHEN prokind <> 'a' THEN pg_get_functiondef(o.oid) || ARRAY(
      SELECT format('CREATE CAST (%s AS %s) WITH FUNCTION %s %s', castsource::regtype, casttarget::regtype, o.oid::regprocedure,
                    CASE castcontext WHEN 'i' THEN 'AS IMPLICIT' WHEN 'a' THEN 'AS ASSIGNMENT' END)
      FROM pg_cast WHERE castfunc = o.oid) || ARRAY(
      SELECT format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', o.oid::regprocedure) WHERE ${IS_SHUT_TO_PUBLIC}) ELSE '{}' END)
    || CASE WHEN ${TAKES_SUPERUSER_SQL} THEN '{"takesSuperuser": true}' ELSE '{}' END::jsonb
  FROM pg_proc WHERE oid = o.oid)`;

export const OPERATOR_SIGNATURE_SQL = "concat(oprleft::regtype, ', ', oprright::regtype)";

const OPERATOR = `(
  SELECT jsonb_build_object('kind', 'operator', 'name', oprname, 'signature', ${OPERATOR_SIGNATURE_SQL},
    'create', ARRAY[concat('CREATE OPERATOR ', oprnamespace::regnamespace, '.', oprname, ' (FUNCTION = ', ${functionNameSql("p.oprcode")},
      ', LEFTARG = ' || nullif(oprleft, 0)::regtype, ', RIGHTARG = ' || oprright::regtype,
      ', COMMUTATOR = ' || ${operatorNameSql("p.oprcom")}, ', NEGATOR = ' || ${operatorNameSql("p.oprnegate")},
      ', RESTRICT = ' || ${functionNameSql("p.oprrest")}, ', JOIN = ' || ${functionNameSql("p.oprjoin")},
      CASE WHEN oprcanhash THEN ', HASHES' END, CASE WHEN oprcanmerge THEN ', MERGES' END, ')')])
  FROM pg_operator p WHERE p.oid = o.oid)`;

// The column that holds a collation's locale has had three names.
const COLLATION = `(
  SELECT jsonb_build_object('kind', 'collation', 'name', collname, 'create', ARRAY[concat('CREATE COLLATION ', id.identity,
    ' (provider = ', CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
    CASE collprovider WHEN 'c' THEN format(', lc_collate = %L, lc_ctype = %L', collcollate, collctype)
      ELSE format(', locale = %L', coalesce(fields ->> 'colllocale', fields ->> 'colliculocale', collcollate)) END,
    ', rules = ' || quote_literal(fields ->> 'collicurules'), CASE WHEN NOT collisdeterministic THEN ', deterministic = false' END, ')')])
  FROM pg_collation l, to_jsonb(l) fields WHERE l.oid = o.oid)`;

const SEARCH_DICTIONARY = `(
  SELECT jsonb_build_object('kind', 'text search dictionary', 'name', dictname,
    'create', ARRAY[format('CREATE TEXT SEARCH DICTIONARY %s (TEMPLATE = %s.%I%s)', id.identity,
                           tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption)])
  FROM pg_ts_dict d JOIN pg_ts_template t ON t.oid = dicttemplate WHERE d.oid = o.oid)`;

const SEARCH_CONFIGURATION = `(
  SELECT jsonb_build_object('kind', 'text search configuration', 'name', cfgname, 'digest', ${SEARCH_CONFIGURATION_DIGEST_SQL},
    'create', format('CREATE TEXT SEARCH CONFIGURATION %s (PARSER = %s.%I)', id.identity, prsnamespace::regnamespace, prsname) || ARRAY(
      SELECT format('ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s', id.identity, alias,
                    string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno))
      FROM pg_ts_config_map JOIN ts_token_type(cfgparser) ON tokid = maptokentype WHERE mapcfg = o.oid GROUP BY alias ORDER BY alias))
  FROM pg_ts_config g JOIN pg_ts_parser p ON p.oid = cfgparser WHERE g.oid = o.oid)`;

const EXTENSION = `(
  SELECT jsonb_build_object('kind', 'extension', 'name', extname, 'schema', nspname,
    'create', ARRAY[format('CREATE EXTENSION %I SCHEMA %I', extname, nspname)])
  FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace WHERE e.oid = o.oid)`;

const SCHEMA = `(
  SELECT jsonb_build_object('kind', 'schema', 'name', nspname, 'schema', nspname, 'create', ARRAY[format('CREATE SCHEMA %I', nspname)])
  FROM pg_namespace WHERE oid = o.oid)`;

const descriptions = (major: number): Record<string, string> => ({
  pg_namespace: SCHEMA,
  pg_extension: EXTENSION,
  pg_collation: COLLATION,
  pg_type: typeSql(major),
  pg_constraint: DOMAIN_CHECK,
  pg_class: RELATION,
  pg_proc: functionSql(major),
  pg_operator: OPERATOR,
  pg_opclass: OPERATOR_CLASS_SQL,
  pg_opfamily: OPERATOR_FAMILY_SQL,
  pg_ts_dict: SEARCH_DICTIONARY,
  pg_ts_config: SEARCH_CONFIGURATION,
});

// An object also needs what its parts do: a composite's attributes, a range's multirange, a view's query, and the
// members of an operator class or family, whose dependencies are automatic ones.
const NEEDS = `ARRAY(
  SELECT DISTINCT ${REFERRED_ADDRESS_SQL} FROM (
    SELECT o.catalog, o.oid
    UNION ALL SELECT classid, objid FROM pg_depend WHERE o.catalog = 'pg_type'::regclass
      AND (refclassid, refobjid, deptype) = (o.catalog, o.oid, 'i') AND classid IN ('pg_type'::regclass, 'pg_class'::regclass)
    UNION ALL SELECT tableoid, oid FROM pg_rewrite WHERE o.catalog = 'pg_class'::regclass AND ev_class = o.oid AND ev_type = '1'
    UNION ALL ${MEMBERS_SQL}) part,
    LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (part.catalog, part.oid) OFFSET 0) d
  WHERE (d.deptype = 'n' OR d.deptype = 'a' AND o.catalog IN ('pg_opclass'::regclass, 'pg_opfamily'::regclass))
    AND ${REFERRED_IS_USERS_SQL} AND (d.refclassid, d.refobjid) <> (o.catalog, o.oid) ORDER BY 1)`;

// A domain check that is NOT VALID would refuse rows that the upstream holds.
const objectsSql = (major: number): string => `
  SELECT address,
    CASE WHEN owner.address_of IS NULL THEN
      jsonb_build_object('kind', 'other', 'oid', o.oid::int8, 'name', id.identity, 'signature', '', 'create', '[]'::jsonb,
        'schema', coalesce((parse_ident(id.schema))[1], ''), 'description', concat(id.type, ' ', id.identity))
      || CASE o.catalog ${Object.entries(descriptions(major))
        .map(([catalog, sql]) => `WHEN '${catalog}'::regclass THEN ${sql}`)
        .join("\n")} ELSE '{}' END END AS prerequisite,
    CASE WHEN owner.address_of IS NULL THEN ${NEEDS} ELSE ARRAY[owner.address_of] END AS needs,
    ARRAY(SELECT 'pg_constraint ' || oid FROM pg_constraint WHERE owner.address_of IS NULL AND o.catalog = 'pg_type'::regclass
          AND contypid = o.oid AND contype = 'c' AND convalidated ORDER BY conname) AS followers,
    (SELECT json_build_object('source', prosrc,
       'searchPath', (SELECT option_value FROM pg_options_to_table(proconfig) WHERE option_name = 'search_path'))
     FROM pg_proc WHERE owner.address_of IS NULL AND o.catalog = 'pg_proc'::regclass AND oid = o.oid AND ${catalogColumnSql(major, "prosqlbody")} IS NULL
       AND (SELECT lanname FROM pg_language WHERE oid = prolang) NOT IN ('c', 'internal')) AS body
  FROM unnest(${arrayParameterSql(1, "text")}) address
  CROSS JOIN LATERAL (SELECT split_part(address, ' ', 1)::regclass::oid AS catalog, split_part(address, ' ', 2)::oid AS oid OFFSET 0) o
  CROSS JOIN LATERAL pg_identify_object(o.catalog, o.oid, 0) id
  LEFT JOIN LATERAL (SELECT ${REFERRED_ADDRESS_SQL} AS address_of FROM pg_depend d
    WHERE (classid, objid, objsubid) = (o.catalog, o.oid, 0) AND deptype IN ('e', 'i') ORDER BY deptype LIMIT 1) owner ON true
  WHERE id.identity IS NOT NULL`;

/** Says how to make each object and what it needs. One that has been dropped is left out. */
export function readObjects(connection: Connection, addresses: readonly Address[]): Promise<CatalogObject[]> {
  return connection.rows(objectsSql(connection.major), [addresses]);
}
