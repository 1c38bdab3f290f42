/**
 * Decides what of the upstream's schema the destination lacks, and when each part may be installed. No I/O.
 *
 * Objects are matched by label, so planning again after an interruption leaves out what is done. An object is installed
 * `early` unless it would act on replicated rows, or needs one that would: a plain owner cannot write past triggers,
 * rules, foreign keys or forced row security. Those are `paused`, and whatever reads a whole table comes `after`.
 */
import { createHash } from "node:crypto";
import type { SchemaObject, UpstreamObject, UpstreamSchema } from "../../domain/cutover";
import { AccessPlanner } from "./access-plan";
import { MOMENTS, type Action, type DestinationSchema, type Draft, type Moment, type SchemaPlan } from "./plan-types";
import { findRowGuards, guardOf, ROUTINES } from "./row-guards";

const GUARDS_ROWS = ["FK CONSTRAINT", "TRIGGER", "RULE", "POLICY", "ROW SECURITY"];
const ACTS_ON_WRITES = ["FK CONSTRAINT", "TRIGGER", "RULE", "ROW SECURITY", "CHECK CONSTRAINT"];
/** These would act on the statements that follow them. */
const ACTS_ON_DDL = ["EVENT TRIGGER", "DEFAULT ACL"];
const GRANTS = ["ACL", "DEFAULT ACL"];
const REPLACEABLE = [...ROUTINES, "AGGREGATE", "VIEW"];
const ALTERED_TABLE = /^ALTER TABLE (?:"[^"]*"|[^"\n])+/;
const TYPE_OF_TABLE = /^CREATE TABLE (?:"[^"]*"|[^" ])+ OF ((?:"[^"]*"|[^"\s;])+)/;
const INHERITS = /^INHERITS \(/m;
const ATTACHMENTS = ["TABLE ATTACH", "INDEX ATTACH"];
const NOT_VALID = / NOT (VALID|ENFORCED);$/;
const INDEXES = ["INDEX", "CONSTRAINT"];
/** From this version on, maintenance runs functions with a search path of its own. */
const SAFE_SEARCH_PATH_MAJOR = 17;
const SEARCH_PATH_CLAUSE = /^ {4}SET search_path TO .*$/m;

export function digestOf({ sql }: SchemaObject): string {
  return createHash("sha256").update(sql).digest("base64url");
}

function orReplace({ sql }: SchemaObject): string {
  return sql.replace(/^CREATE /, "CREATE OR REPLACE ");
}

function momentOf({ type, sql }: UpstreamObject): Moment {
  // pg_dump calls it a rule when it defines a view in two steps.
  if (type === "RULE" && sql.startsWith("CREATE OR REPLACE VIEW")) return "early";
  // It may take from the owner a privilege that replication needs.
  if (type === "ACL" && /^REVOKE .* FROM (?!PUBLIC;)/m.test(sql)) return "paused";
  if (ACTS_ON_DDL.includes(type)) return "opening";
  return ACTS_ON_WRITES.includes(type) ? "paused" : "early";
}

class Planner {
  private readonly plan: Draft;
  private readonly access: AccessPlanner;
  private readonly present = new Map<string, SchemaObject[]>();
  private readonly leftOut = new Set<number>();
  private readonly moments = new Map<number, Moment>();
  /** Would get in the way of the other statements of the pause. */
  private readonly last: Action[] = [];
  /** By id. The tables that the destination has, and the SQL names of those that it will get. */
  private readonly presentTables = new Set<number>();
  private readonly newTables = new Map<number, string>();
  /** Made in the dump's order, before the new partition has its indexes, these would build others under other names. */
  private readonly attachments: Action[] = [];

  constructor(
    private readonly upstream: UpstreamSchema,
    private readonly destination: DestinationSchema,
    private readonly installed: Readonly<Record<string, string>>,
  ) {
    this.plan = {
      early: [],
      paused: [],
      opening: [],
      after: [],
      carried: [],
      notCarried: [],
      guards: findRowGuards(upstream.objects, destination.bypassesRowSecurity),
      lacking: new Set(),
      creations: new Map(),
    };
    this.access = new AccessPlanner(upstream, destination, installed, this.plan);
    for (const object of destination.objects)
      this.present.set(object.label, [...(this.present.get(object.label) ?? []), object]);
  }

  run(): SchemaPlan {
    for (const object of this.upstream.objects) this.consider(object);
    this.access.finish();
    this.plan.early.push(...this.attachments);
    this.plan.paused = [...this.plan.paused, ...this.last, ...this.plan.opening];
    return this.plan;
  }

  private note(code: string, message: string, sql: string): void {
    this.plan.notCarried.push({ code, message, sql });
  }

  private consider(object: UpstreamObject): void {
    const namesakes = this.present.get(object.label) ?? [];
    // An operator's label lacks its operands.
    const present = object.type === "OPERATOR" ? namesakes.find(({ sql }) => sql === object.sql) : namesakes[0];
    if (this.isLeftOut(object, present)) {
      this.leftOut.add(object.id);
      this.plan.lacking.add(guardOf("install", object));
      return;
    }
    this.plan.carried.push(object);
    const needed = [momentOf(object), ...object.needs.flatMap((id) => this.moments.get(id) ?? [])];
    const moment = MOMENTS.findLast((one) => needed.includes(one)) ?? "early";
    if (!present) this.moments.set(object.id, moment);
    if (object.type === "TABLE" && present) this.presentTables.add(object.id);
    else if (object.type === "TABLE") this.newTables.set(object.id, String(object.relation));

    if (object.foreignKey) this.planForeignKey(object, object.foreignKey, present);
    else if (GRANTS.includes(object.type)) this.access.planGrants(object, namesakes, moment);
    else if (object.type === "POLICY") this.access.planPolicy(object, present, moment);
    else if (present) this.planPresent(object, present, moment);
    else if (ATTACHMENTS.includes(object.type) && object.needs.some((id) => this.presentTables.has(id)))
      this.attachments.push({ object, kind: "install", sql: object.sql });
    else this.create(object, moment);
    this.access.planOwner(object, present, moment);
    this.access.planImplied(object, present, moment);
  }

  private create(object: UpstreamObject, moment: Moment): void {
    const action: Action = { object, kind: "install", sql: object.sql };
    this.plan.creations.set(object.id, action);
    this.plan[moment].push(action);
  }

  private isLeftOut(object: UpstreamObject, present: SchemaObject | undefined): boolean {
    const { type, choice, label, sql } = object;
    if (choice === "unchosen") return true;
    // Such grants are an administrator's, like the one that lets Tidemark wake a primary.
    if (type === "ACL" && label.endsWith(" in schema pg_catalog")) return true;
    // An empty table must not stand in for one whose rows never arrived.
    if (type === "TABLE" && choice === "replicated") return !present;
    if (present) return false;
    if (type === "USER MAPPING") this.note("user_mapping", `${label} is left out, since it holds a password.`, sql);
    else if (!object.needs.some((id) => this.leftOut.has(id))) return false;
    else if (type === "FK CONSTRAINT")
      this.note("foreign_key", `${label} refers to a table that is not replicated.`, sql);
    else if ([...GUARDS_ROWS, ...REPLACEABLE, "MATERIALIZED VIEW"].includes(type))
      this.note("needs_table", `${label} needs a table that is not replicated.`, sql);
    return true;
  }

  private planPresent(object: UpstreamObject, present: SchemaObject, moment: Moment): void {
    const { type, label, sql } = object;
    const isOutdated = (this.installed[label] ?? digestOf(object)) !== digestOf(object);
    if (type === "TABLE") this.planPresentTable(object, present);
    if (isOutdated && (REPLACEABLE.includes(type) || type === "COMMENT"))
      this.plan[moment].push({ object, kind: "install", sql: orReplace(object) });
    else if (isOutdated)
      this.note("differs", `${label} has changed upstream since it was installed. Drop it and create it again.`, sql);
    else if (ROUTINES.includes(type) && sql !== present.sql) this.planOtherRoutine(object, present);
  }

  /** What a copied table lacks of its own entry in the dump. */
  private planPresentTable(object: UpstreamObject, present: SchemaObject): void {
    const { sql, needs, relation, forcesRowSecurity } = object;
    const rowType = TYPE_OF_TABLE.test(present.sql) ? undefined : TYPE_OF_TABLE.exec(sql)?.[1];
    const newParents = INHERITS.test(sql) ? needs.flatMap((id) => this.newTables.get(id) ?? []) : [];
    const clauses = [
      ...(rowType ? [`OF ${rowType}`] : []),
      ...newParents.map((parent) => `INHERIT ${parent}`),
      ...(forcesRowSecurity ? ["FORCE ROW LEVEL SECURITY"] : []),
    ];
    for (const clause of clauses)
      this.last.push({ object, kind: "install", sql: `ALTER TABLE ONLY ${String(relation)} ${clause};` });
  }

  /** A copy that came with a table may be out of date, and may have been given a search path, which replication needs. */
  private planOtherRoutine(object: UpstreamObject, present: SchemaObject): void {
    const { id, oid, label, sql } = object;
    if (!this.destination.copied.has(oid)) {
      this.note("differs", `The destination has another ${label}, which is kept.`, orReplace(object));
      return;
    }
    this.last.push({ object, kind: "install", sql: orReplace(object) });
    const losesPath = SEARCH_PATH_CLAUSE.test(present.sql) && !SEARCH_PATH_CLAUSE.test(sql);
    const isIndexed = (): boolean =>
      this.upstream.objects.some(({ type, needs }) => INDEXES.includes(type) && needs.includes(id));
    if (losesPath && this.destination.major >= SAFE_SEARCH_PATH_MAJOR && isIndexed())
      this.note(
        "search_path",
        `An index uses ${label}, whose text has names without a schema. From PostgreSQL 17 on, ANALYZE and REINDEX of that table fail unless the function sets a search path.`,
        orReplace(present),
      );
  }

  private planForeignKey(
    object: UpstreamObject,
    key: NonNullable<UpstreamObject["foreignKey"]>,
    present: SchemaObject | undefined,
  ): void {
    const { sql, relation } = object;
    const add = (moment: Moment, kind: Action["kind"], statement: string): void => {
      this.plan[moment].push({ object, kind, sql: statement });
    };
    if (NOT_VALID.test(sql)) {
      if (!present) add("paused", "install", sql);
      return;
    }
    if (present && !NOT_VALID.test(present.sql)) return;
    // Forced row security would hide rows from a later validation.
    const validation = key.meetsForcedRowSecurity ? "paused" : "after";
    // Before 18 a partitioned table takes no key that is not valid, but it adopts those of its partitions without a scan.
    const leaves = this.destination.major < 18 ? key.leaves : null;
    const clause = sql.replace(ALTERED_TABLE, "").slice(0, -1);
    for (const table of leaves ?? [String(relation)]) {
      if (!present) add("paused", "install", `ALTER TABLE ${table}${clause} NOT VALID;`);
      add(validation, "validate", `ALTER TABLE ${table} VALIDATE CONSTRAINT ${key.name};`);
    }
    if (!leaves) return;
    add(validation, "validate", sql);
    this.moments.set(object.id, "after");
  }
}

/** `installed` has the digests of what an earlier plan installed, which is Tidemark's to replace. */
export function planSchema(
  upstream: UpstreamSchema,
  destination: DestinationSchema,
  installed: Readonly<Record<string, string>>,
): SchemaPlan {
  return new Planner(upstream, destination, installed).run();
}
