/** Who may use a table or a view of the destination, and what its users have noted on it. */
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import { jsonListSql, userColumnsSql } from "./sql";

export interface Grant {
  /** Null for PUBLIC. */
  grantee: string | null;
  /** Null for the whole relation. */
  column: string | null;
  privileges: string[];
  isGrantable: boolean;
}

export interface Comment {
  /** Null for the whole relation. */
  column: string | null;
  text: string;
}

export interface Access {
  owner: string;
  /** Without the owner's own. */
  grants: Grant[];
  comments: Comment[];
}

export interface TableAccess extends Access {
  oid: number;
  columns: string[];
  rowSecurity: "off" | "on" | "forced";
  /** `clause` follows the table's name in CREATE POLICY. */
  policies: { name: string; clause: string }[];
}

const GRANTS = jsonListSql(
  "to_json(one)",
  `"column" NULLS FIRST, grantee NULLS FIRST, "isGrantable"`,
  `(SELECT pg_get_userbyid(nullif(grantee, 0)) AS grantee, attname AS "column", is_grantable AS "isGrantable",
      array_agg(DISTINCT privilege_type) AS privileges
    FROM (SELECT NULL::name, c.relacl UNION ALL SELECT attname, attacl FROM pg_attribute a WHERE ${userColumnsSql("a", "c.oid")})
      lists (attname, acl), aclexplode(acl)
    WHERE grantee <> c.relowner GROUP BY 1, 2, 3) one`,
);

const COMMENTS = jsonListSql(
  "json_build_object('column', attname, 'text', description)",
  "objsubid",
  `pg_description LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid) WHERE (classoid, objoid) = (c.tableoid, c.oid)`,
);

/** The fields of `Access`, for the `pg_class` row named `c`. */
export const ACCESS_SQL = `pg_get_userbyid(c.relowner) AS owner, ${GRANTS} AS grants, ${COMMENTS} AS comments`;

const POLICIES = jsonListSql(
  `json_build_object('name', polname, 'clause', concat_ws(' ', CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE' END,
     'FOR', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
     'TO', (SELECT string_agg(CASE one WHEN 0 THEN 'PUBLIC' ELSE one::regrole::text END, ', ') FROM unnest(polroles) one),
     'USING (' || pg_get_expr(polqual, c.oid) || ')', 'WITH CHECK (' || pg_get_expr(polwithcheck, c.oid) || ')'))`,
  "polname",
  "pg_policy WHERE polrelid = c.oid",
);

const TABLE_ACCESS_SQL = `
  SELECT c.oid, ${ACCESS_SQL}, ${POLICIES} AS policies,
    ARRAY(SELECT attname::text FROM pg_attribute a WHERE ${userColumnsSql("a", "c.oid")}) AS columns,
    CASE WHEN NOT relrowsecurity THEN 'off' WHEN relforcerowsecurity THEN 'forced' ELSE 'on' END AS "rowSecurity"
  FROM pg_class c WHERE c.oid = to_regclass($1) AND relkind IN ('r', 'p')`;

export async function readTableAccess(connection: Connection, table: QualifiedName): Promise<TableAccess | undefined> {
  return (await connection.rows<TableAccess>(TABLE_ACCESS_SQL, [quoteName(table)]))[0];
}
