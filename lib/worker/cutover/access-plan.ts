/**
 * The part of a schema plan that decides who may do what: grants, policies and owners. No I/O.
 *
 * At no moment may a role reach more than it does upstream. So what takes a right away comes first, or in the statement
 * that creates its object, and what row security guards is opened last.
 */
import type { SchemaObject, UpstreamObject, UpstreamSchema } from "../../domain/cutover";
import type { Action, DestinationSchema, Draft, Moment } from "./plan-types";
import { grantStatements, renameRoles, revocationOf } from "./roles";
import { guardOf } from "./row-guards";

const FROM_PUBLIC = /^REVOKE .* FROM PUBLIC;$/s;
const TO_PUBLIC = /^GRANT .* TO PUBLIC;$/s;
const DEFAULT_FROM_PUBLIC = / REVOKE .* FROM PUBLIC;$/m;
const OPEN_TO_PUBLIC = /^ALTER (FUNCTION|PROCEDURE|AGGREGATE|TYPE|DOMAIN) (.*) OWNER TO /s;
const POLICY_NAME = /^CREATE (POLICY (?:"[^"]*"|[^" ])+ ON (?:"[^"]*"|[^" ;])+).*/s;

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

/** Under this key a cutover remembers a grant's statement or an object's label, so that a later one may change it. */
function markOf(what: string): string {
  return `made ${what}`;
}

export class AccessPlanner {
  private readonly closing: Action[] = [];
  private readonly byMissingRole = new Map<string, string[]>();
  private readonly foreignOwners: string[] = [];
  private readonly shutUpstream: Set<number>;
  private readonly shutInDestination: Set<number>;
  private readonly shutsNewObjects: boolean;
  /** The statements of the destination's grants, each with its entry. */
  private readonly held: Map<string, SchemaObject>;
  /** The grants and policies that the destination may have ahead of the pause. */
  private readonly allowed = new Set<string>();
  /** Grants that the destination has. A revocation may take them along. */
  private readonly repeated = new Set<Action>();
  /** By id: tables that get their owner only once that role is subject to row security, and their sequences. */
  private readonly ownedLate = new Set<number>();

  constructor(
    private readonly upstream: UpstreamSchema,
    private readonly destination: DestinationSchema,
    private readonly installed: Readonly<Record<string, string>>,
    private readonly draft: Draft,
  ) {
    const { objects } = destination;
    this.shutUpstream = shutIds(upstream.objects);
    this.shutInDestination = shutIds(objects);
    this.shutsNewObjects = objects.some(({ type, sql }) => type === "DEFAULT ACL" && DEFAULT_FROM_PUBLIC.test(sql));
    this.held = new Map(
      objects.flatMap((entry) => (entry.type === "ACL" ? grantStatements(entry.sql).map((sql) => [sql, entry]) : [])),
    );
  }

  planGrants(object: UpstreamObject, namesakes: readonly SchemaObject[], earliest: Moment): void {
    const wanted = renameRoles(object.sql, (role) => this.standInFor(role));
    const isPresent = namesakes.some(({ sql }) => sql === wanted);
    const guards = object.needs.flatMap((id) => this.draft.guards.get(id) ?? []);
    const moment = guards.length > 0 || object.needs.some((id) => this.ownedLate.has(id)) ? "opening" : earliest;
    for (const sql of shuttingStatements(object)) this.shut(object, object.needs, sql);
    for (const statement of grantStatements(object.sql)) {
      const { sql, missing } = this.forOurRoles(statement);
      if (missing.length > 0) continue;
      const isGrant = sql.startsWith("GRANT ");
      const action: Action = { object, kind: "install", sql, guards: isGrant ? guards : [] };
      if (moment === "early") this.allowed.add(sql);
      if (moment === "early" && isGrant && !this.held.has(sql)) action.mark = markOf(sql);
      if (isPresent) this.repeated.add(action);
      this.draft[moment].push(action);
    }
  }

  planPolicy(object: UpstreamObject, present: SchemaObject | undefined, moment: Moment): void {
    const mark = markOf(object.label);
    if (present && !(mark in this.installed)) return;
    const { sql, roles, missing } = this.forOurRoles(object.sql);
    if (missing.length > 0) {
      if (missing.length < roles.length) this.draft.lacking.add(guardOf("install", object));
      return;
    }
    this.allowed.add(object.label);
    if (present?.sql === sql) return;
    const drop = present ? present.sql.replace(POLICY_NAME, "DROP $1;\n") : "";
    this.draft[moment].push({ object, kind: "install", sql: drop + sql, mark });
  }

  /** What the upstream's role owns, the destination's will. What belongs to a third role there is not ours to give. */
  planOwner(object: UpstreamObject, present: SchemaObject | undefined, earliest: Moment): void {
    const { role, roles } = this.destination;
    const { id, type, owner, needs, forcesRowSecurity } = object;
    if (!owner || [this.upstream.role, role].includes(owner.role) || object.label === "SCHEMA public") return;
    if (present && present.owner?.role !== role) return;
    if (!roles.get(owner.role)) {
      this.draft.lacking.add(guardOf("own", object));
      if (roles.has(owner.role)) this.foreignOwners.push(owner.sql);
      else this.waitForRole(owner.role, owner.sql);
      return;
    }
    const isLate =
      type === "SEQUENCE" ? needs.some((one) => this.ownedLate.has(one)) : type === "TABLE" && forcesRowSecurity;
    if (isLate) this.ownedLate.add(id);
    this.draft[isLate ? "opening" : earliest].push({ object, kind: "own", sql: owner.sql });
  }

  /** What no entry of a dump says: that a function or a type is open to PUBLIC, and whose rows a materialized view holds. */
  planImplied(object: UpstreamObject, present: SchemaObject | undefined, earliest: Moment): void {
    const { id, oid, type, label, relation } = object;
    const isOurs = markOf(label) in this.installed || label in this.installed || this.destination.copied.has(oid);
    if (present && !isOurs) return;
    const creation = this.draft.creations.get(id);
    if (creation) creation.mark = markOf(label);
    const guards = this.draft.guards.get(id);
    if (guards && present && type === "MATERIALIZED VIEW")
      this.closing.push({ object, kind: "close", sql: `REFRESH MATERIALIZED VIEW ${String(relation)} WITH NO DATA;` });
    const target = publicTargetOf(object);
    if (!target || this.shutUpstream.has(id)) return;
    if (guards) this.shut(object, [id], `REVOKE ALL ON ${target} FROM PUBLIC;`);
    else if (!(present ? this.shutInDestination.has(present.id) : this.shutsNewObjects)) return;
    const sql = `GRANT ALL ON ${target} TO PUBLIC;`;
    this.draft[guards ? "opening" : earliest].push({ object, kind: "install", sql, guards });
  }

  finish(): void {
    const { draft } = this;
    const withdrawals = this.withdrawals();
    if (withdrawals.length === 0)
      for (const moment of ["early", "paused", "opening"] as const)
        draft[moment] = draft[moment].filter((action) => !this.repeated.has(action));
    draft.early = [...withdrawals, ...this.closing, ...draft.early];
    for (const [role, statements] of this.byMissingRole)
      draft.notCarried.push({
        code: "missing_role",
        message: `The destination has no role ${role}, so its grants, policies and ownership are left out.`,
        sql: [`CREATE ROLE ${role};`, ...statements].join("\n"),
      });
    if (this.foreignOwners.length > 0)
      draft.notCarried.push({
        code: "owners",
        message: `These objects will belong to ${this.destination.role}, which may not give them to their owners.`,
        sql: this.foreignOwners.join("\n"),
      });
  }

  /** Of what an earlier plan installed, and the upstream has since taken back or put under row security. */
  private withdrawals(): Action[] {
    const isOutdated = (what: string): boolean => markOf(what) in this.installed && !this.allowed.has(what);
    const grants = [...this.held].filter(([sql]) => isOutdated(sql));
    const policies = this.destination.objects.filter(({ type, label }) => type === "POLICY" && isOutdated(label));
    return [
      ...grants.map(([sql, object]): Action => ({ object, kind: "close", sql: revocationOf(sql) })),
      ...policies.map((object): Action => ({
        object,
        kind: "close",
        sql: object.sql.replace(POLICY_NAME, "DROP $1;"),
      })),
    ];
  }

  private shut(object: UpstreamObject, subjects: readonly number[], sql: string): void {
    const [creation] = subjects.flatMap((id) => this.draft.creations.get(id) ?? []);
    if (!creation && !this.held.has(sql)) this.closing.push({ object, kind: "close", sql });
    // The members of an extension may not be ours, and a refusal must not cost the extension.
    else if (creation && creation.object.type !== "EXTENSION") creation.sql += `\n${sql}`;
  }

  private standInFor(role: string): string {
    return role === this.upstream.role && !this.destination.roles.has(role) ? this.destination.role : role;
  }

  /** The statement waits for those of its roles that are missing. */
  private forOurRoles(statement: string): { sql: string; roles: string[]; missing: string[] } {
    const roles: string[] = [];
    const sql = renameRoles(statement, (role) => {
      roles.push(role);
      return this.standInFor(role);
    });
    const missing = roles.filter((role) => !this.destination.roles.has(this.standInFor(role)));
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
