/** Decides what goes from the destination: what is in the way of the upstream's, and what Tidemark left there. No I/O. */
import type { SchemaObject } from "../../domain/jobs/cutover";
import { SAVED_ROWS_SCHEMA } from "../../domain/names";
import { quoteLiteral } from "../../postgres/quote";
import { withoutDefaultGrants } from "../ddl/default-grants";
import { dropSql, groupBy, nameOf, reach, ROUTINES, tagOf } from "./dump-text";
import { markOf, type Action, type DestinationSchema, type PresentObject } from "./plan-types";
import type { Comparison } from "./schema-compare";

/** These go with their subject. */
const ANNOTATIONS = ["COMMENT", "ACL", "SECURITY LABEL"];
/** They hold no rows of their own, and their entry is all there is to them. */
const DROPPABLE = [
  ...[...ROUTINES, "AGGREGATE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE", "TYPE", "DOMAIN", "COLLATION", "CAST"],
  ...["TRIGGER", "RULE", "POLICY", "INDEX", "CONSTRAINT", "FK CONSTRAINT", "CHECK CONSTRAINT", "STATISTICS"],
  ...["OPERATOR", "OPERATOR CLASS", "OPERATOR FAMILY", "CONVERSION", "EVENT TRIGGER"],
  ...["TEXT SEARCH CONFIGURATION", "TEXT SEARCH DICTIONARY"],
];
/** Replication may rely on the destination's until it ends. */
const KEPT_UNTIL_PAUSE = ["TRIGGER", "RULE", "CONSTRAINT", "FK CONSTRAINT", "CHECK CONSTRAINT"];
const MOVABLE = ["TABLE", "SEQUENCE", "TYPE", "DOMAIN", "AGGREGATE", ...ROUTINES];

/** The name type cuts at a character boundary; the padding makes it cut early enough for the suffix. */
function droppedNameSql(name: string, oid: string): string {
  return `substr((repeat(' ', 19) || ${name})::name::text, 20) || '_dropped_' || ${oid}`;
}

/** Names in the schema of saved rows end in an OID, so that they never collide. */
function moveSql(object: PresentObject): string {
  const { type, oid, catalogOid, identity } = object;
  const alter = `format('ALTER ${type} %s ', (pg_identify_object(${catalogOid}, ${oid}, 0)).identity)`;
  const name = quoteLiteral(nameOf(object).name.replace(new RegExp(`_dropped_${oid}$`), ""));
  // A sequence that the table owns would go along, and may be one that the upstream still has.
  const belongings = `FOR step IN
    SELECT CASE WHEN relkind = 'S' AND deptype = 'a' THEN format('ALTER SEQUENCE %s OWNED BY NONE', oid::regclass)
      ELSE format('ALTER TABLE %s RENAME TO %I', oid::regclass, ${droppedNameSql("relname", "oid")}) END
    FROM pg_class LEFT JOIN pg_depend ON (classid, objid, refclassid, refobjid) = (${catalogOid}, oid, ${catalogOid}, ${oid}) AND relkind = 'S'
    WHERE relname !~ ('_dropped_' || oid || '$') AND oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = ${oid}) OR objid IS NOT NULL
    LOOP EXECUTE step; END LOOP;`;
  const release = `EXECUTE ${quoteLiteral(`ALTER SEQUENCE ${identity} OWNED BY NONE`)};`;
  return `DO ${quoteLiteral(`DECLARE step text; BEGIN
    ${type === "TABLE" ? belongings : type === "SEQUENCE" ? release : ""}
    EXECUTE ${alter} || format('RENAME TO %I', ${droppedNameSql(name, String(oid))});
    EXECUTE ${alter} || 'SET SCHEMA ${SAVED_ROWS_SCHEMA}'; END`)};`;
}

const MAKE_SCHEMA_SQL = `DO $$BEGIN IF to_regnamespace('${SAVED_ROWS_SCHEMA}') IS NULL THEN CREATE SCHEMA ${SAVED_ROWS_SCHEMA}; END IF; END$$`;

export class Removals {
  /** By id, like `moved`: the destination's objects that are dropped, and whether that waits for the pause. */
  readonly dropped = new Map<number, "early" | "paused">();
  readonly moved = new Set<number>();
  private readonly dependents: Map<number, PresentObject[]>;
  private readonly extras: Set<PresentObject>;

  /** `made` has the marks of earlier cutovers. */
  constructor(
    private readonly destination: DestinationSchema,
    comparison: Comparison,
    private readonly made: Readonly<Record<string, string>>,
  ) {
    this.dependents = groupBy(destination.objects, ({ needs }) => needs);
    this.extras = new Set(comparison.extras);
    this.clearLeftovers();
  }

  /** Drops it with all that needs it, unless something among those could not be made again. */
  tryDrop(object: PresentObject): boolean {
    const doomed = [...reach([object], ({ id }) => this.dependents.get(id) ?? [])].filter(
      ({ id }) => !this.dropped.has(id),
    );
    const mayGo = (one: PresentObject): boolean => {
      if (ANNOTATIONS.includes(one.type)) return true;
      if (!DROPPABLE.includes(one.type)) return false;
      // Without a restrictive policy its table would show more rows meanwhile, and without its key take no changes.
      if (!this.extras.has(one)) return one === object || !["POLICY", "CONSTRAINT"].includes(one.type);
      return this.isMade(one);
    };
    if (!doomed.every(mayGo)) return false;
    const moment = KEPT_UNTIL_PAUSE.includes(object.type) ? "paused" : "early";
    for (const { id } of doomed) this.dropped.set(id, moment);
    return true;
  }

  /** Moves an outdated type out of the way with the leftovers, if nothing else needs it. */
  tryMove(object: PresentObject): void {
    const users = this.dependents.get(object.id) ?? [];
    // A live table may also need another type that has been moved.
    const isLeftover = (one: PresentObject): boolean =>
      one.type === "TABLE"
        ? this.moved.has(one.id)
        : this.goes(one) && (this.extras.has(one) || ANNOTATIONS.includes(one.type));
    if (!["TYPE", "DOMAIN"].includes(object.type) || !users.every(isLeftover)) return;
    this.moved.add(object.id);
    for (const { id, type } of users) if (ANNOTATIONS.includes(type)) this.dropped.set(id, "early");
  }

  /** When the object's name is free for the upstream's. */
  goneAt({ id }: PresentObject): "early" | "paused" | undefined {
    return this.dropped.get(id) ?? (this.moved.has(id) ? "early" : undefined);
  }

  actions(moment: "early" | "paused"): Action[] {
    const remove = (object: SchemaObject, sql: string): Action => ({ object, kind: "remove", sql });
    const objects = this.destination.objects.filter(({ type }) => !ANNOTATIONS.includes(type));
    const drops = objects.filter(({ id }) => this.dropped.get(id) === moment).reverse();
    const moves = objects.filter(({ id }) => moment === "early" && this.moved.has(id) && !this.dropped.has(id));
    // Backwards, since the name of a routine has those of its arguments' types.
    return [
      ...drops.filter(({ type }) => type !== "SCHEMA").map((object) => remove(object, dropSql(object))),
      ...moves
        .slice(0, 1)
        .map((object) => remove(object, `${withoutDefaultGrants(this.destination, MAKE_SCHEMA_SQL)};`)),
      ...moves.reverse().map((object) => remove(object, moveSql(object))),
      ...drops
        .filter(({ type }) => type === "SCHEMA")
        .map((one) => ({ ...remove(one, dropSql(one)), isHarmless: true })),
    ];
  }

  private readonly goes = ({ id, type, needs }: PresentObject): boolean =>
    this.dropped.has(id) || ANNOTATIONS.includes(type) || [id, ...needs].some((one) => this.moved.has(one));

  /** The release before this one kept an object's bare label. */
  private isMade(object: PresentObject): boolean {
    return markOf(object) in this.made || object.label in this.made;
  }

  private clearLeftovers(): void {
    const { living, outlived, role } = this.destination;
    const idle = new Map(
      [...this.extras]
        .filter((one) => !living.has(tagOf(one)) && one.label !== "SCHEMA public")
        .map((one) => [one.id, one]),
    );
    const isOutlived = (one: PresentObject): boolean =>
      outlived.has(tagOf(one)) || (one.type === "TABLE" && nameOf(one).name.endsWith(`_dropped_${one.oid}`));
    for (const one of idle.values()) if (this.isMade(one) && DROPPABLE.includes(one.type)) this.tryDrop(one);

    const needsOf = ({ id, type, needs }: PresentObject): PresentObject[] => {
      const defaults = type === "TABLE" ? (this.dependents.get(id) ?? []).filter((one) => one.type === "DEFAULT") : [];
      return [...needs, ...defaults.flatMap((one) => one.needs)]
        .flatMap((need) => idle.get(need) ?? [])
        .filter(({ owner }) => owner?.role === role);
    };
    const leftovers = reach(
      [...idle.values()].filter((one) => this.isMade(one) || isOutlived(one)),
      needsOf,
    );
    for (const { id, type, sql } of leftovers) {
      // The sequence of an identity goes with its table.
      if (MOVABLE.includes(type) && sql.startsWith("CREATE ")) this.moved.add(id);
      if (type === "TABLE")
        for (const key of this.dependents.get(id) ?? [])
          if (key.type === "FK CONSTRAINT" && key.relation === idle.get(id)?.relation)
            this.dropped.set(key.id, "early");
    }
    for (const { id, type } of leftovers)
      if (type === "SCHEMA" && (this.dependents.get(id) ?? []).every(this.goes)) this.dropped.set(id, "early");
  }
}
