/**
 * Decides what brings the destination's schema to the upstream's, and when each part may be done. No I/O.
 *
 * Planning again after an interruption leaves out what is done. An object is installed `early` unless it would act on
 * replicated rows, or needs one that would: a plain owner cannot write past triggers, rules, foreign keys or forced row
 * security. Those are `paused`, and whatever reads a whole table comes `after`. One that differs is replaced in place, or
 * dropped and then planned as a missing one.
 */
import type { SchemaObject, UpstreamObject } from "../../domain/jobs/cutover";
import type { ProblemCode } from "../../domain/problem-codes";
import { supports } from "../../postgres/features";
import { quoteIdentifier } from "../../postgres/quote";
import { AccessPlanner } from "./access-plan";
import { dropSql, GRANTS, isTriggerState, nameOf, ROUTINES, viewDefinedBy } from "./dump-text";
import { noteUnsilenced } from "./event-triggers";
import {
  markOf,
  MOMENTS,
  userMappingNote,
  type Action,
  type DestinationSchema,
  type Draft,
  type Moment,
  type PresentObject,
  type SchemaPlan,
  type WantedObject,
  type WantedSchema,
} from "./plan-types";
import { findRowGuards, guardOf } from "./row-guards";
import type { Comparison } from "./schema-compare";
import { noteExtra, planExtras } from "./schema-extras";
import { Removals } from "./schema-removals";

const GUARDS_ROWS = ["FK CONSTRAINT", "TRIGGER", "RULE", "POLICY", "ROW SECURITY"];
const ACTS_ON_WRITES = ["FK CONSTRAINT", "TRIGGER", "RULE", "ROW SECURITY", "CHECK CONSTRAINT"];
/** These would act on the statements that follow them. */
const ACTS_ON_DDL = ["EVENT TRIGGER", "DEFAULT ACL"];
/** Their statement overwrites what is there. */
const RESTATED = ["COMMENT", "SECURITY LABEL", "SEQUENCE OWNED BY", "DEFAULT"];
const REPLACEABLE = [...ROUTINES, "AGGREGATE", "VIEW"];
const ALTERED_TABLE = /^ALTER TABLE (?:"[^"]*"|[^"\n])+/;
const TYPE_OF_TABLE = /^CREATE TABLE (?:"[^"]*"|[^" ])+ OF ((?:"[^"]*"|[^"\s;])+)/;
const INHERITS = /^INHERITS \(/m;
const ATTACHMENTS = ["TABLE ATTACH", "INDEX ATTACH"];
const NOT_VALID = / NOT (VALID|ENFORCED);$/;
const INDEXES = ["INDEX", "CONSTRAINT"];
const SEARCH_PATH_CLAUSE = /^ {4}SET search_path TO .*$/m;

function orReplace({ sql }: SchemaObject): string {
  return sql.replace(/^CREATE /, "CREATE OR REPLACE ");
}

/** ALTER SEQUENCE keeps the options that it is not given. */
function alterSequenceSql({ sql }: SchemaObject): string {
  const defaults = `${/\n {4}AS /.test(sql) ? "" : " AS bigint"}${/\n {4}CYCLE;/.test(sql) ? "" : " NO CYCLE"}`;
  return sql.replace(/^CREATE (UNLOGGED )?/, "ALTER ").replace(/;$/, `${defaults};`);
}

/** What lets the next cutover create the upstream's. Nothing that holds rows is dropped. */
function makeWaySql(object: UpstreamObject, present: PresentObject): string {
  const { type, identity, oid, sql } = present;
  if (type === "EXTENSION")
    return object.sql.replace(/^CREATE EXTENSION IF NOT EXISTS (.*) WITH /s, "ALTER EXTENSION $1 SET ");
  if (type === "TABLE ATTACH")
    return `${sql.replace(/^ALTER TABLE ONLY (.*) ATTACH (PARTITION .*?) (FOR VALUES .*|DEFAULT;)$/s, "ALTER TABLE $1 DETACH $2;")}\n${object.sql}`;
  if (INDEXES.includes(type)) return `${dropSql(present, " CASCADE")}\n${object.sql}`;
  if (["OPERATOR", "CAST", "TRANSFORM"].includes(type)) return `-- First drop what uses it.\n${dropSql(present)}`;
  const name = quoteIdentifier(`${nameOf(present).name.slice(0, 10)}_old_${oid}`);
  return `-- What uses it goes on using it under this name.\nALTER ${type} ${identity} RENAME TO ${name};`;
}

function momentOf(object: UpstreamObject): Moment {
  const { type, sql } = object;
  if (viewDefinedBy(object)) return "early";
  // It may take from the owner a privilege that replication needs.
  if (type === "ACL" && /^REVOKE .* FROM (?!PUBLIC;)/m.test(sql)) return "paused";
  if (ACTS_ON_DDL.includes(type)) return "opening";
  return ACTS_ON_WRITES.includes(type) ? "paused" : "early";
}

class Planner {
  private readonly plan: Draft;
  private readonly access: AccessPlanner;
  private readonly removals: Removals;
  /** By id: the destination's objects that stand for carried ones. */
  private readonly shared = new Set<number>();
  /** The labels of the views that the destination has as the upstream does. */
  private readonly sameViews = new Map<string | null, PresentObject>();
  private readonly extraColumns: string[] = [];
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
    private readonly upstream: WantedSchema,
    private readonly destination: DestinationSchema,
    private readonly comparison: Comparison,
    made: Readonly<Record<string, string>>,
  ) {
    this.plan = {
      early: [],
      paused: [],
      opening: [],
      after: [],
      carried: [],
      notCarried: [],
      differences: [],
      guards: findRowGuards(upstream.objects, destination.bypassesRowSecurity),
      lacking: new Set(),
      creations: new Map(),
      ownerships: new Map(),
      userMappings: [],
      surroundings: upstream.surroundings ?? {},
      appendOnly: destination.appendOnly,
    };
    this.removals = new Removals(destination, comparison, made);
    for (const object of upstream.objects) this.clearConflict(object);
    const staying = destination.objects.filter(
      (one) =>
        !this.removals.dropped.has(one.id) && (!this.removals.moved.has(one.id) || comparison.extras.includes(one)),
    );
    this.access = new AccessPlanner(upstream, { ...destination, objects: staying }, this.plan);
  }

  run(): SchemaPlan {
    const { plan, destination, shared, removals } = this;
    for (const object of this.upstream.objects) this.consider(object);
    plan.paused = [...removals.actions("paused"), ...plan.paused, ...this.last];
    const withdrawals = this.access.finish(shared);
    planExtras(this.comparison.extras, { destination, shared, removals, draft: plan }, [
      ...this.extraColumns,
      ...this.access.keptGrants,
    ]);
    plan.early = [...withdrawals, ...removals.actions("early"), ...plan.early, ...this.attachments];
    plan.paused.push(...plan.opening);
    return plan;
  }

  private note(code: ProblemCode, message: string, sql: string): void {
    this.plan.notCarried.push({ code, message, sql });
  }

  private clearConflict(object: UpstreamObject): void {
    const { id, oid, type, label } = object;
    const [present, difference] = [this.comparison.counterparts.get(id), this.comparison.differing.get(id)];
    // Replication sets a sequence's options, and takes CYCLE from a locked one.
    if (!present || !difference || difference === "copy" || type === "SEQUENCE") return;
    const serious = !["COMMENT", "STATISTICS"].includes(type);
    this.plan.differences.push({ message: `The destination has another ${label}.`, serious });
    const staysInPlace =
      difference === "in_place" || type === "POLICY" || RESTATED.includes(type) || isTriggerState(object);
    if (staysInPlace || (ROUTINES.includes(type) && this.destination.copied.has(oid))) return;
    if (!this.removals.tryDrop(present)) this.removals.tryMove(present);
  }

  private consider(object: WantedObject): void {
    const { id, type, label } = object;
    const counterpart = this.comparison.counterparts.get(id) ?? this.sameViews.get(viewDefinedBy(object));
    const droppedAt = counterpart && this.removals.goneAt(counterpart);
    const present = droppedAt ? undefined : counterpart;
    const differs = this.comparison.differing.has(id);
    if (this.isLeftOut(object, counterpart)) {
      this.leftOut.add(id);
      this.plan.lacking.add(guardOf("install", object));
      return;
    }
    this.plan.carried.push(object);
    if (counterpart) this.shared.add(counterpart.id);
    const needed = [momentOf(object), droppedAt, ...object.needs.flatMap((need) => this.moments.get(need) ?? [])];
    const moment = MOMENTS.findLast((one) => needed.includes(one)) ?? "early";
    if (!present) this.moments.set(id, moment);
    if (type === "TABLE" && present) this.presentTables.add(id);
    else if (type === "TABLE") this.newTables.set(id, String(object.relation));
    if (type === "VIEW" && present && !differs) this.sameViews.set(label, present);
    if (type === "EVENT TRIGGER" && present) this.plan.notCarried.push(...noteUnsilenced(present, this.destination));

    if (present) this.planParts(object);
    if (present && type === "TABLE") this.planPresentTable(object, present);
    else if (GRANTS.includes(type)) this.access.planGrants(object, moment);
    else if (type === "POLICY" && (differs || !present)) this.access.planPolicy(object, present, moment);
    else if (isTriggerState(object)) this.plan[moment].push({ object, kind: "install", sql: object.sql });
    else if (present && differs) this.planDiffering(object, present, moment);
    else if (object.foreignKey) this.planForeignKey(object, object.foreignKey, present);
    else if (!present && ATTACHMENTS.includes(type) && object.needs.some((need) => this.presentTables.has(need)))
      this.attachments.push({ object, kind: "install", sql: object.sql });
    else if (!present) this.create(object, moment);
    this.access.planOwner(object, present, moment);
    this.access.planImplied(object, present, moment);
  }

  private create(object: UpstreamObject, moment: Moment): void {
    const action: Action = { object, kind: "install", sql: object.sql, mark: markOf(object) };
    this.plan.creations.set(object.id, action);
    this.plan[moment].push(action);
  }

  private isLeftOut(object: UpstreamObject, present: SchemaObject | undefined): boolean {
    const { type, choice, label, sql } = object;
    if (choice === "unchosen") return true;
    // Such grants are an administrator's, like the one that lets Tidemark wake a primary.
    if (type === "ACL" && label.endsWith(" in schema pg_catalog")) return true;
    if (type === "ACL") return object.needs.some((id) => this.leftOut.has(id));
    // An empty table must not stand in for one whose rows never arrived.
    if (type === "TABLE" && choice === "replicated") return !present;
    if (present) return false;
    if (type === "USER MAPPING") this.planUserMapping(object);
    else if (!object.needs.some((id) => this.leftOut.has(id))) return false;
    else if (type === "FK CONSTRAINT")
      this.note("foreign_key", `${label} refers to a table that is not replicated.`, sql);
    else if ([...GUARDS_ROWS, ...REPLACEABLE, "MATERIALIZED VIEW"].includes(type))
      this.note("needs_table", `${label} needs a table that is not replicated.`, sql);
    return true;
  }

  /** Its entry does not say that it needs its server. */
  private planUserMapping(object: UpstreamObject): void {
    const servers = this.plan.carried.filter(
      ({ type, label }) => type === "SERVER" && object.label.endsWith(` ${label}`),
    );
    const action: Action = {
      object: { ...object, needs: servers.map(({ id }) => id) },
      kind: "install",
      sql: object.sql,
    };
    this.plan.userMappings.push(action);
    this.plan.notCarried.push(userMappingNote(action));
  }

  private planDiffering(object: UpstreamObject, present: PresentObject, moment: Moment): void {
    const { id, oid, type, label, sql } = object;
    const add = (when: Moment, statement: string): void => {
      this.plan[when].push({ object, kind: "install", sql: statement });
    };
    const isCopy = this.comparison.differing.get(id) === "copy" || this.destination.copied.has(oid);
    if (ROUTINES.includes(type) && isCopy) this.planCopiedRoutine(object, present);
    else if (RESTATED.includes(type)) add(moment, sql);
    else if (this.comparison.differing.get(id) === "in_place") add(moment, orReplace(object));
    else if (type === "SEQUENCE" && sql.startsWith("CREATE ") && present.sql.startsWith("CREATE "))
      add("paused", alterSequenceSql(object));
    // Whether a column is an identity, and which kind, is among its table's parts.
    else if (type === "SEQUENCE" && present.sql.startsWith("ALTER ")) {
      if (sql.startsWith("CREATE "))
        this.note(
          "differs",
          `${label} belongs to an identity column only in the destination.`,
          present.sql.replace(/ ADD GENERATED .*/s, " DROP IDENTITY;"),
        );
    } else
      this.plan.notCarried.push({
        code: "differs",
        message: `The destination has another ${label}, which cannot be replaced while other objects need it.`,
        sql: makeWaySql(object, present),
      });
  }

  private planParts(object: UpstreamObject): void {
    for (const { kind, subject, sql, moment = "paused" } of this.comparison.partChanges.get(object.id) ?? []) {
      const message = `The destination differs in ${subject}.`;
      // A wider type holds the same rows.
      if (["differs", "type", "generation", "partitioning"].includes(kind))
        this.plan.differences.push({ message, serious: kind !== "type" });
      if (kind === "extra") this.extraColumns.push(subject);
      else if (kind === "extra_check")
        noteExtra(this.plan, subject, { reason: "acts on writes to an upstream table", sql });
      else if (["type", "generation", "partitioning"].includes(kind)) this.note("differs", message, sql);
      // It has no id of its own, and is no guard of its table.
      else
        this.plan[moment].push({
          object: { ...object, id: 0, label: subject },
          kind: moment === "after" ? "validate" : "install",
          sql,
        });
    }
  }

  /** What a copied table lacks of its own entry in the dump. */
  private planPresentTable(object: UpstreamObject, present: PresentObject): void {
    const { sql, needs, relation, forcesRowSecurity } = object;
    const rowType = TYPE_OF_TABLE.test(present.sql) ? undefined : TYPE_OF_TABLE.exec(sql)?.[1];
    const newParents = INHERITS.test(sql) ? needs.flatMap((id) => this.newTables.get(id) ?? []) : [];
    const clauses = [
      ...(rowType ? [`OF ${rowType}`] : []),
      ...newParents.map((parent) => `INHERIT ${parent}`),
      ...(forcesRowSecurity && !present.parts?.forcesRowSecurity ? ["FORCE ROW LEVEL SECURITY"] : []),
    ];
    for (const clause of clauses)
      this.last.push({ object, kind: "install", sql: `ALTER TABLE ONLY ${String(relation)} ${clause};` });
  }

  /** A copy that came with a table may be out of date, and may have been given a search path, which replication needs. */
  private planCopiedRoutine(object: UpstreamObject, present: SchemaObject): void {
    const { id, label, sql } = object;
    this.last.push({ object, kind: "install", sql: orReplace(object) });
    const losesPath = SEARCH_PATH_CLAUSE.test(present.sql) && !SEARCH_PATH_CLAUSE.test(sql);
    const isIndexed = (): boolean =>
      this.upstream.objects.some(({ type, needs }) => INDEXES.includes(type) && needs.includes(id));
    if (losesPath && supports(this.destination.major, "safeSearchPath") && isIndexed())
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
    const leaves = !supports(this.destination.major, "notValidPartitionedForeignKeys") ? key.leaves : null;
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

/** `made` has the marks of what earlier cutovers installed, which is Tidemark's to remove. */
export function planSchema(
  upstream: WantedSchema,
  destination: DestinationSchema,
  comparison: Comparison,
  made: Readonly<Record<string, string>>,
): SchemaPlan {
  return new Planner(upstream, destination, comparison, made).run();
}
