/** Pairs the objects of the two schemas, and finds those whose definitions differ. It changes nothing. */
import type { SchemaObject } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { GRANTS, groupBy, ROUTINES, viewDefinedBy } from "./dump-text";
import type { DestinationSchema, PresentObject, WantedObject, WantedSchema } from "./plan-types";
import { keepsColumns, printAlike, probeOf, reprint } from "./reprint";
import { renameRoles, substituteRole } from "./roles";
import { compareParts, splitDomainChecks, type PartChange } from "./table-parts";

/** `in_place`: CREATE OR REPLACE will do. `copy`: a routine that has only the settings which replication gave it. */
export type Difference = "in_place" | "copy" | "other";

/** Its maps go by the ids of the upstream's objects. */
export interface Comparison {
  counterparts: Map<number, PresentObject>;
  differing: Map<number, Difference>;
  partChanges: Map<number, PartChange[]>;
  /** What only the destination has, in its order. Grants are not among them. */
  extras: PresentObject[];
}

/** They say nothing but their name, are compared by their parts, or hold a password. */
const NOT_BY_TEXT = ["SCHEMA", "TABLE", "ROW SECURITY", "INDEX ATTACH", "USER MAPPING"];
/** Replication keeps these current by itself. */
const FOLLOWED = ["INDEX", "CONSTRAINT"];
const COPYS_SETTING = /^ {4}SET (search_path|"TimeZone") TO .*\n/gm;
/** The rest of an operator is advice to the planner. */
const OPERATORS_FUNCTION = /^ {4}FUNCTION = .*/m;
const NOT_VALID = / NOT VALID;$/;
const ROUTINE_HEAD = /^.*?\n {4}LANGUAGE /s;

/** An operator's label lacks its operands, and that of its class or family their access method. */
function keyOf({ type, label, owner }: SchemaObject): string {
  return type.startsWith("OPERATOR") && owner ? owner.sql.slice(0, -owner.role.length - 1) : label;
}

/** Gives each view that is defined in two steps the text and the needs of its second, which is left out. */
export function withWholeViews<Entry extends SchemaObject>(objects: readonly Entry[]): Entry[] {
  const secondSteps = new Map(objects.map((object) => [viewDefinedBy(object), object]));
  return objects.flatMap((object) => {
    const second = secondSteps.get(object.label);
    if (second) return { ...object, sql: second.sql, needs: [...object.needs, ...second.needs] };
    return viewDefinedBy(object) ? [] : object;
  });
}

/** A table's checks and defaults have entries of their own only at times. */
function isPartOfTable({ type, relation }: WantedObject | PresentObject, tables: ReadonlySet<string | null>): boolean {
  return ["CHECK CONSTRAINT", "DEFAULT"].includes(type) && tables.has(relation);
}

async function compare(
  destination: Connection,
  wanted: WantedObject,
  present: PresentObject,
): Promise<Difference | null> {
  const { type, sql, relation } = wanted;
  if (sql === present.sql || NOT_BY_TEXT.includes(type) || wanted.label.startsWith("COMMENT EXTENSION ")) return null;
  if (type === "FK CONSTRAINT")
    return sql.replace(NOT_VALID, ";") === present.sql.replace(NOT_VALID, ";") ? null : "other";
  if (type === "OPERATOR")
    return OPERATORS_FUNCTION.exec(sql)?.[0] === OPERATORS_FUNCTION.exec(present.sql)?.[0] ? null : "other";
  const probe = probeOf(wanted, relation);
  const printed = await reprint(destination, probe);
  const other = printed === null ? null : await reprint(destination, probeOf(present, present.relation));
  if (other !== null && printed === other) return null;
  if (type === "VIEW") return printed !== null && other !== null && keepsColumns(printed, other) ? "in_place" : "other";
  if (!ROUTINES.includes(type)) return "other";
  const bare = present.sql.replace(COPYS_SETTING, (line, name: string) =>
    sql.includes(` SET ${name} TO `) ? line : "",
  );
  if (
    bare === sql ||
    (bare !== present.sql && (await printAlike(destination, probe, probeOf({ ...present, sql: bare }, null))))
  )
    return "copy";
  return ROUTINE_HEAD.exec(sql)?.[0] === ROUTINE_HEAD.exec(present.sql)?.[0] ? "in_place" : "other";
}

/** `isDumpOld`: the upstream is lost, and what replication follows may be newer than its last dump. */
export async function compareSchemas(
  connection: Connection,
  upstream: WantedSchema,
  destination: DestinationSchema,
  isDumpOld: boolean,
): Promise<Comparison> {
  const found: Comparison = { counterparts: new Map(), differing: new Map(), partChanges: new Map(), extras: [] };
  const wanted = withWholeViews(upstream.objects).filter(({ type }) => !GRANTS.includes(type));
  const present = destination.objects.filter(({ type }) => !GRANTS.includes(type));
  const unpaired = groupBy(present, (object) => [keyOf(object)]);
  const relationsOf = (objects: readonly (WantedObject | PresentObject)[]): Set<string | null> =>
    new Set(objects.filter(({ parts }) => parts).map(({ relation }) => relation));
  const presentTables = relationsOf(present);
  const byParts = relationsOf(wanted.filter(({ relation }) => presentTables.has(relation)));
  const followed = new Set(
    wanted.flatMap(({ choice, relation }) => (isDumpOld && choice === "replicated" ? [relation] : [])),
  );
  const isFollowed = ({ type, relation }: WantedObject | PresentObject): boolean =>
    (FOLLOWED.includes(type) && followed.has(relation)) || (isDumpOld && type === "TABLE ATTACH");
  const tables = new Map(present.filter(({ parts }) => parts).map((table) => [table.relation, table]));

  for (const object of wanted) {
    const { id, oid, type, sql, choice, relation } = object;
    const counterpart = isPartOfTable(object, byParts) ? tables.get(relation) : unpaired.get(keyOf(object))?.shift();
    if (counterpart) found.counterparts.set(id, counterpart);
    if (!counterpart || choice === "unchosen" || isPartOfTable(object, byParts)) continue;
    const domain = type === "DOMAIN" ? splitDomainChecks(sql, counterpart) : null;
    if (domain) found.partChanges.set(id, domain.changes);
    if (isFollowed(object) || (isDumpOld && !ROUTINES.includes(type) && destination.copied.has(oid))) continue;
    if (type === "TABLE" && !followed.has(relation))
      found.partChanges.set(id, await compareParts(connection, object, counterpart.parts));
    const ours = type === "POLICY" ? renameRoles(sql, (role) => substituteRole(role, upstream, destination)) : sql;
    const difference = await compare(connection, { ...object, sql: domain?.sql ?? ours }, counterpart);
    if (difference) found.differing.set(id, difference);
  }
  const left = new Set([...unpaired.values()].flat());
  // With no dump at all, nothing is known to be the destination's alone.
  if (upstream.readAt)
    found.extras = present.filter((one) => left.has(one) && !isPartOfTable(one, presentTables) && !isFollowed(one));
  return found;
}
