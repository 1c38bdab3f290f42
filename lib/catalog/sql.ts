/** Fragments that the catalog queries share. None takes a lock on a user's table. */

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
