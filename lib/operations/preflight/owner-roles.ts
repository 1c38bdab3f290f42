/** How Tidemark's role can come by an owner's rights without the owner losing any. */
import { supports } from "../../postgres/features";
import type { Server } from "../sources/connections/request-connections";

export interface OwnerRole {
  oid: number;
  sqlName: string;
  /** Why Tidemark's role cannot be made a member of it; null where it can. */
  bar: "superuser" | "circular" | "predefined" | null;
  /** Before 16 a role inherits from all of its groups or from none. */
  canInherit: boolean;
  /** The group through which it could share tables with Tidemark's role. It may exist from an earlier fix. */
  sqlGroup: string;
}

// Any other role under the group's name must not be given the tables.
const OWNERS_SQL = `
  SELECT owner.oid, quote_ident(owner.rolname) AS "sqlName", owner.rolinherit OR $2 AS "canInherit",
    CASE WHEN starts_with(owner.rolname, 'pg_') THEN 'predefined'
      WHEN EXISTS (SELECT FROM pg_roles WHERE rolsuper AND pg_has_role(owner.oid, oid, 'MEMBER')) THEN 'superuser'
      WHEN pg_has_role(owner.oid, me.oid, 'MEMBER') THEN 'circular' END AS bar,
    quote_ident(CASE WHEN plain = plain::name::text AND NOT EXISTS (
        SELECT FROM pg_roles other WHERE rolname = plain AND (rolcanlogin OR NOT EXISTS (
          SELECT FROM pg_auth_members WHERE roleid = other.oid
          HAVING bool_and(member IN (owner.oid, me.oid) OR admin_option) AND bool_or(member = me.oid))))
      THEN plain ELSE format('table_owners_%s_%s', owner.oid, me.oid) END) AS "sqlGroup"
  FROM pg_roles owner, pg_roles me, concat(owner.rolname, '_with_', me.rolname) plain
  WHERE me.rolname = current_user AND owner.oid = ANY ($1::oid[]) ORDER BY owner.rolname`;

const UNOWNED_SQL = `
  SELECT c.oid, format('%I.%I', nspname, relname) AS "sqlName", relowner AS owner
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE c.oid = ANY ($1::oid[]) AND NOT pg_has_role(relowner, 'USAGE') ORDER BY 2`;

export interface Holding {
  owner: OwnerRole;
  relations: { oid: number; sqlName: string }[];
}

/** Those of the relations on which Tidemark's role lacks the owner's rights, by owner. */
export async function readHoldingsOfOthers({ connection }: Server, oids: readonly number[]): Promise<Holding[]> {
  const unowned = await connection.rows<{ oid: number; sqlName: string; owner: number }>(UNOWNED_SQL, [oids]);
  if (unowned.length === 0) return [];
  const owners = await connection.rows<OwnerRole>(OWNERS_SQL, [
    [...new Set(unowned.map(({ owner }) => owner))],
    supports(connection.major, "membershipOptions"),
  ]);
  return owners.map((owner) => ({ owner, relations: unowned.filter((relation) => relation.owner === owner.oid) }));
}

/** Has Tidemark's role, and `others`, inherit from a role. Before 16, `others` must be INHERIT already. */
export async function inheritSql(server: Server, sqlGroup: string, others: readonly string[] = []): Promise<string[]> {
  const { connection, sqlRole } = server;
  const grant = `GRANT ${sqlGroup} TO ${[...others, sqlRole].join(", ")}`;
  if (supports(connection.major, "membershipOptions")) return [`${grant} WITH INHERIT TRUE;`];
  const inherits = await connection.execute("SELECT FROM pg_roles WHERE rolname = current_user AND rolinherit");
  return [...(inherits ? [] : [`ALTER ROLE ${sqlRole} INHERIT;`]), `${grant};`];
}
