/**
 * The destination's default privileges put grants on whatever is created there, and hosted services give them to their
 * web roles. DDL is therefore wrapped in one statement that notes which objects exist, runs it, and takes those grants
 * off the new ones. No other session sees them, and no subtransaction is opened, so COPY FREEZE may follow.
 */
import type { Connection } from "../../postgres/connection";
import { xidNameSql } from "../../postgres/features";
import { quoteLiteral } from "../../postgres/quote";
import { FIRST_USER_OID } from "../read/sql";

/** Whatever is not known to make only objects that take no grants. */
const MAY_CREATE = /\bCREATE\s(?!(UNIQUE )?INDEX |(CONSTRAINT )?TRIGGER |POLICY |RULE )|\bAS IDENTITY\b/i;

/** A column's new identity sequence gets the default privileges of its table's owner. */
const KINDS_SQL = "ARRAY(SELECT defaclobjtype FROM pg_default_acl WHERE pg_has_role(defaclrole, 'USAGE'))";

/** Reads only the catalogs that the kinds in $1 name. Their letters are those of `pg_default_acl`. */
const OBJECTS_SQL = `(
  SELECT tableoid, oid, xmin, CASE relkind WHEN 'S' THEN 'S' ELSE 'r' END::"char", relnamespace, relowner, relacl
    FROM pg_class WHERE $1 && '{r,S}' AND relkind NOT IN ('i', 'I', 't')
  UNION ALL SELECT tableoid, oid, xmin, 'f', pronamespace, proowner, proacl FROM pg_proc
    WHERE $1 && '{f}' AND oid >= ${String(FIRST_USER_OID)}
  UNION ALL SELECT tableoid, oid, xmin, 'T', typnamespace, typowner, typacl FROM pg_type
    WHERE $1 && '{T}' AND typarray <> 0
  UNION ALL SELECT tableoid, oid, xmin, 'n', oid, nspowner, nspacl FROM pg_namespace WHERE $1 && '{n}'
) o (catalog, oid, writer, kind, namespace, owner, acl)`;

const ADDRESS_SQL = "(o.catalog::int8 << 32 | o.oid::int8)";

/** A row that is visible while its writer runs is this transaction's, or a subtransaction's. Its id is the nearest to ours. */
const isOursSql = (major: number): string => `(
  SELECT ${xidNameSql(major, "pg_xact_status")}((ours + ((writer::text::int8 - ours + 2147483648) & 4294967295) - 2147483648)::text::${xidNameSql(major, "xid8")})
  FROM CAST(${xidNameSql(major, "pg_current_xact_id")}()::text AS int8) ours) = 'in progress'`;

/** Leaves what PostgreSQL grants by itself, and what an extension's script or an event trigger has added. */
function revokeSql(condition: string): string {
  const revocations = `
    WITH chosen AS MATERIALIZED (SELECT * FROM ${OBJECTS_SQL} WHERE ${condition})
    SELECT format('REVOKE %s ON %s FROM %s CASCADE', string_agg(privilege_type, ', '),
      CASE kind WHEN 'r' THEN 'TABLE ' || oid::regclass WHEN 'S' THEN 'SEQUENCE ' || oid::regclass
        WHEN 'f' THEN 'ROUTINE ' || oid::regprocedure WHEN 'T' THEN 'TYPE ' || oid::regtype
        ELSE 'SCHEMA ' || oid::regnamespace END,
      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM chosen, aclexplode(acl) held
    WHERE pg_has_role(owner, 'USAGE') AND grantee <> owner AND NOT (grantee = 0 AND kind IN ('f', 'T')) AND EXISTS (
      SELECT FROM pg_default_acl, aclexplode(defaclacl) given
      WHERE (defaclrole, defaclobjtype) = (owner, kind) AND defaclnamespace IN (0, namespace)
        AND (given.grantee, given.privilege_type) = (held.grantee, held.privilege_type))
    GROUP BY kind, oid, grantee`;
  return `FOR revocation IN EXECUTE ${quoteLiteral(revocations)} USING kinds, known LOOP EXECUTE revocation; END LOOP;`;
}

function blockSql(body: string): string {
  return `DO ${quoteLiteral(`DECLARE kinds "char"[]; known int8[]; revocation text; BEGIN ${body} END`)}`;
}

// The long queries are strings, which a destination with no default privileges never parses.
const NOTE_KNOWN_SQL = `EXECUTE ${quoteLiteral(`SELECT ARRAY(SELECT ${ADDRESS_SQL} FROM ${OBJECTS_SQL})`)} INTO known USING kinds;`;
const revokeFromNewSql = (major: number): string =>
  revokeSql(
    `CASE WHEN age(writer) > 0 THEN false WHEN ${ADDRESS_SQL} = ANY ($2) THEN false ELSE ${isOursSql(major)} END`,
  );

/** For Tidemark's own objects. Makes one statement of `ddl`, which may hold several but none that controls a transaction. */
export function withoutDefaultGrants({ major }: Pick<Connection, "major">, ddl: string): string {
  return blockSql(`kinds := ${KINDS_SQL};
    IF kinds <> '{}' THEN ${NOTE_KNOWN_SQL} END IF;
    EXECUTE ${quoteLiteral(ddl)};
    IF kinds <> '{}' THEN ${revokeFromNewSql(major)} END IF;`);
}

/** Takes the grants that match its owner's default privileges off a schema that exists, and off all that is in it. */
export function revokeDefaultGrantsSql(schema: string): string {
  const inSchema = `namespace = (SELECT oid FROM pg_namespace WHERE nspname = ${quoteLiteral(schema)})`;
  return blockSql(`kinds := ${KINDS_SQL}; ${revokeSql(inSchema)}`);
}

const keeping = new WeakSet<Connection>();

/** Gives a connection its source's `default_privileges`. One that was given none revokes. */
export function setGrantPolicy(destination: Connection, policy: "revoke" | "keep"): void {
  if (policy === "keep") keeping.add(destination);
  else keeping.delete(destination);
}

/** For the user's objects: `withoutDefaultGrants`, unless the source keeps them. */
export function underGrantPolicy(destination: Connection, ddl: string): string {
  return keeping.has(destination) || !MAY_CREATE.test(ddl) ? ddl : withoutDefaultGrants(destination, ddl);
}
