import { PROGRESS_SCHEMA } from "../../domain/names";
import type { Definition } from "../../domain/source/definition";
import { destinationNameOf, type SourceRules } from "../../domain/source/rules";
import { parseSqlName } from "../../domain/sql-text";
import type { PreflightCheck } from "../../domain/views/view";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { check } from "./check";

// An entry for all schemas repeats what PUBLIC has on any function and type.
const GRANTEES_SQL = `
  SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS name,
    bool_or(defaclobjtype = 'r' AND privilege_type = 'SELECT') AS reads
  FROM pg_default_acl LEFT JOIN pg_namespace n ON n.oid = defaclnamespace, aclexplode(defaclacl)
  WHERE defaclrole = (SELECT oid FROM pg_roles WHERE rolname = current_user) AND grantee <> defaclrole
    AND defaclobjtype <> 'L'
    AND CASE defaclnamespace WHEN 0 THEN NOT (grantee = 0 AND defaclobjtype IN ('f', 'T')) ELSE nspname = ANY ($1) END
  GROUP BY 1 ORDER BY 1`;

/** Names the roles that the destination's default privileges would give rights on what Tidemark creates. */
export async function checkDefaultPrivileges(
  { connection, sqlRole }: Server,
  tables: readonly TableSummary[],
  rules: SourceRules,
  setting: Definition["default_privileges"],
): Promise<PreflightCheck> {
  const schemas = new Set(
    tables.flatMap((table) =>
      [table, ...table.ancestors].map(({ sqlName }) => destinationNameOf(rules, parseSqlName(sqlName)).schema),
    ),
  );
  const grantees = await connection.rows<{ name: string; reads: boolean }>(GRANTEES_SQL, [
    [PROGRESS_SCHEMA, ...schemas],
  ]);
  const roles = grantees.map(({ name }) => name).join(", ");
  const readers = grantees.flatMap(({ name, reads }) => (reads ? name : [])).join(", ");
  const cause = `The destination's default privileges give ${roles} rights on what the role ${sqlRole} creates.`;
  const exposure = `So ${readers} will be able to read the new tables, with no row security, whatever the upstream allows.`;
  return check(
    "default_privileges",
    "The destination's default privileges give no other role rights on what Tidemark creates.",
    grantees.length > 0 &&
      (setting === "keep"
        ? {
            level: "warning",
            message: readers ? `${cause} ${exposure}` : cause,
            fix: 'Unless that is meant, set default_privileges to "revoke".',
          }
        : {
            level: "warning",
            message: `${cause} Tidemark takes those grants off, so they will get no access.`,
            fix: `If ${roles} should have access, grant it once the tables exist, or set default_privileges to "keep".`,
          }),
  );
}
