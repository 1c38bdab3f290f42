/** How to make the operator class or family `o`, which `id` identifies. Only a superuser may. */

function familyNameSql(oid: string): string {
  return `(SELECT format('%s.%I', opfnamespace::regnamespace, opfname) FROM pg_opfamily WHERE oid = ${oid})`;
}

/** The operators and support functions that go when `o` does. Those of a family are the ones that no class of it has. */
export const MEMBERS_SQL = `
  SELECT classid, objid FROM pg_depend WHERE o.catalog IN ('pg_opclass'::regclass, 'pg_opfamily'::regclass)
    AND (refclassid, refobjid) = (o.catalog, o.oid) AND classid IN ('pg_amop'::regclass, 'pg_amproc'::regclass)`;

const CLAUSES_SQL = `(
  SELECT string_agg(clause, ', ' ORDER BY clause) FROM (${MEMBERS_SQL}) member, LATERAL (
    SELECT format('OPERATOR %s %s.%s (%s, %s)%s', amopstrategy, oprnamespace::regnamespace, oprname, amoplefttype::regtype,
      amoprighttype::regtype, ' FOR ORDER BY ' || ${familyNameSql("amopsortfamily")})
    FROM pg_amop m JOIN pg_operator p ON p.oid = amopopr WHERE (m.tableoid, m.oid) = (classid, objid)
    UNION ALL SELECT format('FUNCTION %s (%s, %s) %s', amprocnum, amproclefttype::regtype, amprocrighttype::regtype, amproc::regprocedure)
    FROM pg_amproc m WHERE (m.tableoid, m.oid) = (classid, objid)) part (clause))`;

export const OPERATOR_FAMILY_SQL = `(
  SELECT jsonb_build_object('kind', 'operator family', 'name', opfname, 'signature', amname, 'takesSuperuser', true,
    'create', array_remove(ARRAY['CREATE OPERATOR FAMILY ' || id.identity,
      'ALTER OPERATOR FAMILY ' || id.identity || ' ADD ' || ${CLAUSES_SQL}], NULL))
  FROM pg_opfamily f JOIN pg_am a ON a.oid = opfmethod WHERE f.oid = o.oid)`;

// The list may not be empty, and storing the type itself changes nothing.
export const OPERATOR_CLASS_SQL = `(
  SELECT jsonb_build_object('kind', 'operator class', 'name', opcname, 'signature', amname, 'takesSuperuser', true,
    'create', ARRAY[format('CREATE OPERATOR CLASS %s.%I %sFOR TYPE %s USING %I FAMILY %s AS %s', opcnamespace::regnamespace, opcname,
      CASE WHEN opcdefault THEN 'DEFAULT ' END, opcintype::regtype, amname, ${familyNameSql("opcfamily")},
      concat_ws(', ', ${CLAUSES_SQL}, 'STORAGE ' || coalesce(nullif(opckeytype, 0), opcintype)::regtype))])
  FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod WHERE c.oid = o.oid)`;
