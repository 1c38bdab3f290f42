/**
 * The part of a schema plan that decides who may do what: grants, policies and owners. No I/O.
 *
 * At no moment may a role reach more than it does upstream. So what takes a right away comes first, or in the statement
 * that creates its object, and what row security guards is opened last.
 */
import type { SchemaObject, UpstreamObject } from "../../domain/jobs/cutover";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";
import { dropSql, GRANTS, groupBy, nameOf, ROUTINES, tagOf } from "./dump-text";
import { exceeds, parseGrant, withoutMaintain, type Grant } from "./excess-grants";
import {
  markOf,
  type Action,
  type DestinationSchema,
  type Draft,
  type Moment,
  type PresentObject,
  type WantedSchema,
} from "./plan-types";
import { grantStatements, renameRoles, revocationOf, substituteRole } from "./roles";
import { guardOf } from "./row-guards";

const FROM_PUBLIC = /^REVOKE .* FROM PUBLIC;$/s;
const TO_PUBLIC = /^GRANT .* TO PUBLIC;$/s;
const DEFAULT_FROM_PUBLIC = / REVOKE .* FROM PUBLIC;$/m;
const OPEN_TO_PUBLIC = /^ALTER (FUNCTION|PROCEDURE|AGGREGATE|TYPE|DOMAIN) (.*) OWNER TO /s;
const PUBLIC_SCHEMA_GRANTS = "ACL SCHEMA public";
/** Only a superuser can own these, and which one makes no difference. */
const SUPERUSERS_OWN = ["EVENT TRIGGER", "FOREIGN DATA WRAPPER"];

/** As GRANT names it, if it is of a kind that PostgreSQL opens to PUBLIC by itself. */
function publicTargetOf({ owner }: SchemaObject): string | null {
  const [, kind, name] = OPEN_TO_PUBLIC.exec(owner?.sql ?? "") ?? [];
  if (!name) return null;
  if (kind === "TYPE" || kind === "DOMAIN") return `TYPE ${name}`;
  if (kind !== "AGGREGATE") return `${String(kind)} ${name}`;
  return `FUNCTION ${name
    .replace(/\(\*\)$/, "()")
    .replace("(ORDER BY ", "(")
    .replace(" ORDER BY ", ", ")}`;
}

/** Those of an entry's statements that shut PUBLIC out for good. */
function shuttingStatements({ type, sql }: SchemaObject): string[] {
  const statements = type === "ACL" ? grantStatements(sql) : [];
  return statements.some((one) => TO_PUBLIC.test(one)) ? [] : statements.filter((one) => FROM_PUBLIC.test(one));
}

function shutIds(objects: readonly SchemaObject[]): Set<number> {
  return new Set(objects.flatMap((object) => (shuttingStatements(object).length > 0 ? object.needs : [])));
}

function grantsOf({ sql }: SchemaObject): Grant[] {
  return grantStatements(sql).flatMap(parseGrant);
}

/** A new owner must be able to create in the object's schema, so it is let for the length of the statement. */
function givingSql(object: SchemaObject, role: string, sql: string): string {
  const { schema } = nameOf(object);
  if (schema === undefined) return sql;
  const privilege = `CREATE ON SCHEMA ${quoteIdentifier(schema)}`;
  return `DO ${quoteLiteral(`DECLARE
  lacks boolean := NOT has_schema_privilege(${quoteLiteral(role)}::regrole, ${quoteLiteral(schema)}, 'CREATE');
BEGIN
  IF lacks THEN GRANT ${privilege} TO ${role}; END IF;
  ${sql}
  IF lacks THEN REVOKE ${privilege} FROM ${role}; END IF;
END`)};`;
}

export class AccessPlanner {
  /** For people: the destination's own default privileges, and the grants from them that the source keeps. */
  readonly keptGrants: string[] = [];
  private readonly closing: Action[] = [];
  private readonly byMissingRole = new Map<string, string[]>();
  /** The missing roles that are to own something. */
  private readonly missingOwners = new Set<string>();
  /** The statements that give objects to or take them from a role that ours is no member of, by that role. */
  private readonly foreignOwners = new Map<string, string[]>();
  private readonly shutUpstream: Set<number>;
  private readonly shutInDestination: Set<number>;
  private readonly shutsNewObjects: boolean;
  private readonly byId: Map<number, PresentObject>;
  private readonly entries: Map<string, PresentObject[]>;
  /** The statements of the destination's grants and default privileges. */
  private readonly held: Set<string>;
  /** By their entry's label: the upstream's statements for our roles, and what guards them. */
  private readonly wanted = new Map<string, { statements: string[]; guards: readonly string[] }>();
  /** Grants that the destination has. A revocation may take them along. */
  private readonly repeated = new Set<Action>();
  /** By id: the routines that the destination has, and that did not come with a table. */
  private readonly usersRoutines = new Set<number>();
  /** By id: tables that get their owner only once that role is subject to row security, and their sequences. */
  private readonly ownedLate = new Set<number>();

  constructor(
    private readonly upstream: WantedSchema,
    private readonly destination: DestinationSchema,
    private readonly draft: Draft,
  ) {
    const { objects } = destination;
    this.shutUpstream = shutIds(upstream.objects);
    this.shutInDestination = shutIds(objects);
    this.shutsNewObjects = objects.some(({ type, sql }) => type === "DEFAULT ACL" && DEFAULT_FROM_PUBLIC.test(sql));
    this.byId = new Map(objects.map((object) => [object.id, object]));
    this.entries = groupBy(objects, ({ type, label }) => (GRANTS.includes(type) ? [label] : []));
    this.held = new Set([...this.entries.values()].flat().flatMap(({ sql }) => grantStatements(sql)));
  }

  planGrants(object: UpstreamObject, earliest: Moment): void {
    const { label, needs } = object;
    const guards = needs.flatMap((id) => this.draft.guards.get(id) ?? []);
    const moment = guards.length > 0 || needs.some((id) => this.ownedLate.has(id)) ? "opening" : earliest;
    for (const sql of shuttingStatements(object)) this.shut(object, needs, sql);
    const isLeftOpen =
      shuttingStatements(object).some((sql) => !this.held.has(sql)) && needs.some((id) => this.usersRoutines.has(id));
    if (isLeftOpen)
      this.draft.differences.push({ message: `Only the destination lets PUBLIC run ${tagOf(object)}.`, serious: true });
    const ours = grantStatements(object.sql)
      .flatMap((sql) => (!supports(this.destination.major, "maintainPrivilege") ? (withoutMaintain(sql) ?? []) : sql))
      .map((sql) => this.forOurRoles(sql));
    const statements = ours.filter(({ missing }) => missing.length === 0).map(({ sql }) => sql);
    this.wanted.set(label, { statements: [...(this.wanted.get(label)?.statements ?? []), ...statements], guards });
    const isPresent = statements.every((sql) => this.held.has(sql));
    const isOpen = !this.shutUpstream.has(needs[0] ?? 0) && shuttingStatements(object).length === 0;
    for (const sql of statements) {
      const action: Action = { object, kind: "install", sql, guards: sql.startsWith("GRANT ") ? guards : [] };
      // PUBLIC may run the routine anyway, or this is only how 14 and later versions differ in the schema.
      action.isHarmless =
        isOpen &&
        (/^ACL (FUNCTION|PROCEDURE|TYPE) /.test(label) || (label === PUBLIC_SCHEMA_GRANTS && sql.endsWith(" PUBLIC;")));
      if (isPresent) this.repeated.add(action);
      this.draft[moment].push(action);
    }
  }

  /** For one that is missing or differs. */
  planPolicy(object: UpstreamObject, present: PresentObject | undefined, moment: Moment): void {
    const { sql, roles, missing } = this.forOurRoles(object.sql);
    const drop = present ? `${dropSql(present)}\n` : "";
    if (missing.length === 0)
      this.draft[moment].push({ object, kind: "install", sql: drop + sql, mark: markOf(object) });
    else if (missing.length < roles.length || present) this.draft.lacking.add(guardOf("install", object));
  }

  /** What the upstream's role owns, the destination's will, unless a role of that name has it there already. */
  planOwner(object: UpstreamObject, present: SchemaObject | undefined, earliest: Moment): void {
    const { role, roles } = this.destination;
    const { id, type, label, owner, needs, forcesRowSecurity } = object;
    if (!owner || label === "SCHEMA public" || SUPERUSERS_OWN.includes(type)) return;
    const [from, to] = [present?.owner?.role ?? role, owner.role === this.upstream.role ? role : owner.role];
    const sql = `${owner.sql.slice(0, -owner.role.length - 1)}${to};`;
    if (roles.has(to)) this.draft.ownerships.set(id, sql);
    if (from === to || from === owner.role) return;
    if (from !== role)
      this.draft.differences.push({
        message: `${label} belongs to ${from} in the destination, and to ${owner.role} upstream.`,
        serious: true,
      });
    const stranger = [to, from].find((one) => !roles.get(one));
    if (stranger !== undefined) {
      this.draft.lacking.add(guardOf("own", object));
      if (roles.has(stranger)) this.foreignOwners.set(stranger, [...(this.foreignOwners.get(stranger) ?? []), sql]);
      else this.waitForRole(stranger, sql);
      if (!roles.has(stranger)) this.missingOwners.add(stranger);
      return;
    }
    const isLate =
      type === "SEQUENCE" ? needs.some((one) => this.ownedLate.has(one)) : type === "TABLE" && forcesRowSecurity;
    if (isLate) this.ownedLate.add(id);
    this.draft[isLate ? "opening" : earliest].push({ object, kind: "own", sql: givingSql(object, to, sql) });
  }

  /** What no entry of a dump says: that a function or a type is open to PUBLIC, and whose rows a materialized view holds. */
  planImplied(object: UpstreamObject, present: SchemaObject | undefined, earliest: Moment): void {
    const { id, oid, type, relation, populated } = object;
    if (present && ROUTINES.includes(type) && !this.destination.copied.has(oid)) this.usersRoutines.add(id);
    const guards = this.draft.guards.get(id);
    if (present && type === "MATERIALIZED VIEW" && (guards || !populated)) {
      const sql = `REFRESH MATERIALIZED VIEW ${String(relation)} WITH NO DATA;`;
      if (populated) this.closing.push({ object, kind: "close", sql, guards });
      else this.draft.paused.push({ object, kind: "close", sql, isHarmless: true });
    }
    const target = publicTargetOf(object);
    if (!target || this.shutUpstream.has(id)) return;
    if (guards) this.shut(object, [id], `REVOKE ALL ON ${target} FROM PUBLIC;`, guards);
    else if (!(present ? this.shutInDestination.has(present.id) : this.shutsNewObjects)) return;
    const sql = `GRANT ALL ON ${target} TO PUBLIC;`;
    this.draft[guards ? "opening" : earliest].push({ object, kind: "install", sql, guards });
  }

  /** `shared`: by id, the destination's objects that stand for carried ones. Gives what must run before all else. */
  finish(shared: ReadonlySet<number>): Action[] {
    const { draft } = this;
    const planned = [...draft.early, ...draft.paused, ...draft.opening].filter(({ kind }) => kind !== "remove");
    const pending = new Set([...draft.lacking, ...planned.map(({ kind, object }) => guardOf(kind, object))]);
    const isUnguarded = (guards: readonly string[] = []): boolean => guards.some((guard) => pending.has(guard));
    const withdrawals = [...this.entries.values()].flat().flatMap((entry) => this.withdraw(entry, shared, isUnguarded));
    // Revoking a table's privilege takes those on its columns along.
    const targets = new Set(withdrawals.flatMap(({ object }) => grantsOf(object).map(({ target }) => target)));
    const isNeedless = (action: Action): boolean =>
      this.repeated.has(action) && !parseGrant(action.sql).some(({ target }) => targets.has(target));
    for (const moment of ["early", "paused", "opening"] as const)
      draft[moment] = draft[moment].filter((one) => !isNeedless(one));
    this.noteRoles();
    const closing = this.closing.filter(({ guards }) => !guards || isUnguarded(guards));
    return [...withdrawals, ...closing.map((action) => ({ ...action, guards: [] }))];
  }

  /** Takes back what the upstream does not grant, and until the pause what row security does not guard yet. */
  private withdraw(
    entry: PresentObject,
    shared: ReadonlySet<number>,
    isUnguarded: (guards?: readonly string[]) => boolean,
  ): Action[] {
    const { role, keepsDefaultGrants } = this.destination;
    const { type, label, needs } = entry;
    const { statements = [], guards } = this.wanted.get(label) ?? {};
    if (type === "DEFAULT ACL") {
      if (grantStatements(entry.sql).some((sql) => !statements.includes(sql))) this.keptGrants.push(label);
      return [];
    }
    const subject = needs
      .flatMap((id) => this.byId.get(id) ?? [])
      .find(({ id, type }) => shared.has(id) && type !== "EXTENSION");
    const isPublicSchema = label === PUBLIC_SCHEMA_GRANTS;
    if (!this.upstream.readAt || (!subject && !isPublicSchema && statements.length === 0)) return [];
    const wanted = statements.flatMap(parseGrant);
    const add = (sql: string, isHarmless = false): void => {
      this.draft.opening.push({ object: entry, kind: sql.startsWith("GRANT ") ? "install" : "close", sql, isHarmless });
    };
    return grantsOf(entry).flatMap((grant): Action[] => {
      const isOwners = grant.role === subject?.owner?.role;
      if (grant.isRevocation) {
        const isUndone = !wanted.some(
          (one) => one.isRevocation && (one.role === grant.role || (isOwners && one.role !== "PUBLIC")),
        );
        const isShut = isPublicSchema && shuttingStatements(entry).length > 0;
        if (isUndone && (isOwners || isShut)) add(grant.sql.replace(/^REVOKE (.*) FROM /s, "GRANT $1 TO "));
        return [];
      }
      if (isOwners || grant.role === role) return [];
      const isExcess = exceeds(grant, wanted, this.upstream.major ?? 0);
      if (isExcess && isPublicSchema && grant.role === "PUBLIC") {
        // Up to 14 it is the default, and our role may need it until the end.
        add("REVOKE CREATE ON SCHEMA public FROM PUBLIC;", true);
        return [];
      }
      if (isExcess && keepsDefaultGrants && this.isDefaultGrantee(grant.role)) {
        this.keptGrants.push(grant.sql.slice(0, -1));
        return [];
      }
      if (isExcess)
        this.draft.differences.push({ message: `Only the destination has ${grant.sql.slice(0, -1)}.`, serious: true });
      return isExcess || isUnguarded(guards) ? [{ object: entry, kind: "close", sql: revocationOf(grant.sql) }] : [];
    });
  }

  private isDefaultGrantee(role: string): boolean {
    return [...this.held].some(
      (sql) =>
        sql.startsWith("ALTER ") && [";", " WITH GRANT OPTION;"].some((end) => sql.endsWith(` TO ${role}${end}`)),
    );
  }

  /** Before the cutover its objects may not exist, and a grant would come ahead of row security. So it does the rest itself. */
  private noteRoles(): void {
    const { role: ours } = this.destination;
    for (const [role, statements] of this.byMissingRole) {
      const create = `CREATE ROLE ${role};`;
      this.draft.notCarried.push({
        code: "missing_role",
        message: `The destination has no role ${role}, so its grants, policies and ownership are left out.`,
        sql: this.missingOwners.has(role) ? `${create}\nGRANT ${role} TO ${ours};` : create,
        afterwards: [create, ...statements].join("\n"),
        blocks: statements.some((sql) => !sql.startsWith("ALTER DEFAULT PRIVILEGES ")),
      });
    }
    for (const [role, statements] of this.foreignOwners)
      this.draft.notCarried.push({
        code: "owners",
        message: `Objects will not have their upstream owners, since ${ours} is no member of ${role}.`,
        sql: `-- This can be revoked after the cutover.\nGRANT ${role} TO ${ours};`,
        afterwards: statements.join("\n"),
      });
  }

  /** With `guards`, an object that is there is shut only while one of those is not in place. */
  private shut(object: UpstreamObject, subjects: readonly number[], sql: string, guards?: readonly string[]): void {
    const [creation] = subjects.flatMap((id) => this.draft.creations.get(id) ?? []);
    if (!creation && !this.held.has(sql)) this.closing.push({ object, kind: "close", sql, guards });
    // The members of an extension may not be ours, and a refusal must not cost the extension.
    else if (creation && creation.object.type !== "EXTENSION") creation.sql += `\n${sql}`;
  }

  /** The statement waits for those of its roles that are missing. */
  private forOurRoles(statement: string): { sql: string; roles: string[]; missing: string[] } {
    const roles: string[] = [];
    const sql = renameRoles(statement, (role) => {
      roles.push(substituteRole(role, this.upstream, this.destination));
      return substituteRole(role, this.upstream, this.destination);
    });
    const missing = roles.filter((role) => !this.destination.roles.has(role));
    for (const role of missing) this.waitForRole(role, sql);
    return { sql, roles, missing };
  }

  private waitForRole(role: string, sql: string): void {
    this.byMissingRole
      .set(role, this.byMissingRole.get(role) ?? [])
      .get(role)
      ?.push(sql);
  }
}
