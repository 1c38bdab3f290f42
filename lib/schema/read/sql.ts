/** Objects below this OID come with the server. */
export const FIRST_USER_OID = 16384;

export function generatedKindSql(attribute: string): string {
  return `CASE ${attribute}.attgenerated WHEN 's' THEN 'stored' WHEN 'v' THEN 'virtual' ELSE 'no' END`;
}

export function userColumnsSql(attribute: string, relation: string): string {
  return `${attribute}.attrelid = ${relation} AND ${attribute}.attnum > 0 AND NOT ${attribute}.attisdropped`;
}

/** A JSON array of `element` over `from`, empty where there are no rows. */
export function jsonListSql(element: string, orderBy: string, from: string): string {
  return `(SELECT coalesce(json_agg(${element} ORDER BY ${orderBy}), '[]') FROM ${from})`;
}

/** A relation's `QualifiedName` as JSON. `more` adds fields, from the `pg_class` row named `r`. */
export function relationNameSql(oid: string, more = ""): string {
  return `(SELECT jsonb_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace), 'name', r.relname ${more})
    FROM pg_class r WHERE r.oid = ${oid})`;
}

/** An array parameter whose length the planner cannot see. Otherwise it plans a prepared query anew each time. */
export function arrayParameterSql(place: number, type: string): string {
  return `(SELECT $${String(place)}::${type}[])`;
}

/** An object's address, for the `pg_depend` row named `d` that refers to it. */
export const REFERRED_ADDRESS_SQL = "concat(d.refclassid::regclass, ' ', d.refobjid)";

/** Whether the object that `d` refers to may be absent from another database. 2200 is the schema `public`. */
export const REFERRED_IS_USERS_SQL = `(d.refobjid >= ${String(FIRST_USER_OID)} OR d.refobjid = 2200)`;

/** The options of the `pg_sequence` row named `s`, as an array of clauses. */
export const SEQUENCE_OPTIONS_SQL = `ARRAY['INCREMENT BY ' || s.seqincrement, 'MINVALUE ' || s.seqmin, 'MAXVALUE ' || s.seqmax,
  'START WITH ' || s.seqstart, 'CACHE ' || s.seqcache, CASE WHEN s.seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END]`;

/** As `regcollation` prints it, which PostgreSQL 12 lacks. */
export function collationNameSql(oid: string): string {
  return `(SELECT concat(CASE WHEN NOT pg_collation_is_visible(named.oid) THEN named.collnamespace::regnamespace || '.' END,
    quote_ident(named.collname)) FROM pg_collation named WHERE named.oid = ${oid})`;
}

/** The collation's name, where it is not the type's own. */
export function collationSql(collation: string, type: string): string {
  return collationNameSql(`nullif(${collation}, (SELECT typcollation FROM pg_type WHERE oid = ${type}))`);
}
