/**
 * The common table expression `used (class, id)`. It walks from the tables in $1 to what they use, and down to the parts
 * that are copied with them: not triggers or foreign keys.
 */
export const USED_OBJECTS_SQL = `
  WITH RECURSIVE used (class, id) AS (
    SELECT 'pg_class'::regclass::oid, unnest($1::oid[])
    UNION
    SELECT next.* FROM used, LATERAL (
      SELECT refclassid, refobjid FROM pg_depend
      WHERE (classid, objid) = (class, id) AND refclassid <> 'pg_namespace'::regclass
      UNION ALL
      SELECT classid, objid FROM pg_depend
      WHERE (refclassid, refobjid) = (class, id) AND deptype IN ('a', 'i') AND CASE classid
        WHEN 'pg_attrdef'::regclass THEN true
        WHEN 'pg_constraint'::regclass THEN (SELECT contype <> 'f' FROM pg_constraint WHERE oid = objid)
        WHEN 'pg_class'::regclass THEN (SELECT relkind IN ('i', 'I', 'c') FROM pg_class WHERE oid = objid) END) next)`;
