/** Statements that give one relation the grants, policies and comments that were read from another. No I/O. */
import { isDeepStrictEqual } from "node:util";
import { quoteIdentifier, quoteLiteral, quoteName, type QualifiedName } from "../../postgres/quote";
import type { Comment, Grant, TableAccess } from "../read/access";

function granteeSql({ grantee }: Grant): string {
  return grantee === null ? "PUBLIC" : quoteIdentifier(grantee);
}

export function grantSql(relation: QualifiedName, grant: Grant): string {
  const { privileges, column, isGrantable } = grant;
  const list = privileges.map((privilege) =>
    column === null ? privilege : `${privilege} (${quoteIdentifier(column)})`,
  );
  return `GRANT ${list.join(", ")} ON ${quoteName(relation)} TO ${granteeSql(grant)}${isGrantable ? " WITH GRANT OPTION" : ""}`;
}

/** `kind` is TABLE, VIEW or the like. */
export function commentSql(kind: string, relation: QualifiedName, { column, text }: Comment): string {
  const subject =
    column === null ? `${kind} ${quoteName(relation)}` : `COLUMN ${quoteName(relation)}.${quoteIdentifier(column)}`;
  return `COMMENT ON ${subject} IS ${quoteLiteral(text)}`;
}

/** Row security is never turned off or relaxed where the former table had none: it may be all that hides the new one's rows. */
function rowSecuritySql(table: QualifiedName, former: TableAccess, present: TableAccess): string[] {
  if (former.rowSecurity === "off") return [];
  const name = quoteName(table);
  return [
    ...present.policies.map((policy) => `DROP POLICY ${quoteIdentifier(policy.name)} ON ${name}`),
    ...former.policies.map((policy) => `CREATE POLICY ${quoteIdentifier(policy.name)} ON ${name} ${policy.clause}`),
    `ALTER TABLE ${name} ENABLE ROW LEVEL SECURITY`,
    ...(former.rowSecurity === "forced" ? [`ALTER TABLE ${name} FORCE ROW LEVEL SECURITY`] : []),
  ];
}

/** For a table that has taken over the name of `former`. Its own grants go, since the name may have been closed to those roles. */
export function succeedSql(table: QualifiedName, former: TableAccess, present: TableAccess): string[] {
  const fits = ({ column }: Grant | Comment): boolean => column === null || present.columns.includes(column);
  const grants = former.grants.filter(fits);
  const keepsGrants = isDeepStrictEqual(grants, present.grants) && former.owner === present.owner;
  const grantees = [...new Set(present.grants.map(granteeSql))];
  const isNew = ({ column }: Comment): boolean => !present.comments.some((own) => own.column === column);
  return [
    ...(keepsGrants ? [] : grantees).map((grantee) => `REVOKE ALL ON ${quoteName(table)} FROM ${grantee} CASCADE`),
    ...(former.owner === present.owner
      ? []
      : [`ALTER TABLE ${quoteName(table)} OWNER TO ${quoteIdentifier(former.owner)}`]),
    ...rowSecuritySql(table, former, present),
    ...(keepsGrants ? [] : grants).map((grant) => grantSql(table, grant)),
    ...former.comments
      .filter((comment) => fits(comment) && isNew(comment))
      .map((comment) => commentSql("TABLE", table, comment)),
  ];
}
