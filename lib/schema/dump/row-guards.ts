/**
 * Finds what would show rows that the upstream's row security hides, if it were opened to other roles too soon. No I/O.
 *
 * That is each table with row security, and each view, materialized view and SECURITY DEFINER function that reads one as
 * an owner to whom its policies apply. Its guards are the actions that must have succeeded first.
 */
import type { SchemaObject, UpstreamObject } from "../../domain/jobs/cutover";
import { NAME, ROUTINES } from "./dump-text";
import type { WantedObject } from "./plan-types";

const READERS = [...ROUTINES, "VIEW", "MATERIALIZED VIEW", "RULE", "AGGREGATE", "OPERATOR"];
const INVOKERS_VIEW = new RegExp(String.raw`^CREATE VIEW ${NAME} WITH \([^)]*security_invoker='?(t|y|on|1)`, "i");
const RESTRICTIVE = new RegExp(`^CREATE POLICY ${NAME} ON ${NAME} AS RESTRICTIVE`);

/** Names an action of a plan. */
export function guardOf(kind: string, { id }: SchemaObject): string {
  return `${kind} ${id}`;
}

export function runsAsOwner({ type, sql }: SchemaObject): boolean {
  if (type === "VIEW") return !INVOKERS_VIEW.test(sql);
  return type === "MATERIALIZED VIEW" || (ROUTINES.includes(type) && sql.includes(" SECURITY DEFINER"));
}

function isExempt(role: string | undefined, { exemptRoles, forcesRowSecurity, owner }: WantedObject): boolean {
  return (exemptRoles ?? (forcesRowSecurity ? [] : [owner?.role])).some((exempt) => exempt === role);
}

/** What each table with row security needs so that it hides what the upstream's does. */
function findTableGuards(byId: ReadonlyMap<number, UpstreamObject>): Map<WantedObject, string[]> {
  const objects = [...byId.values()];
  const guards = new Map<WantedObject, string[]>();
  const tablesOf = ({ needs }: SchemaObject): UpstreamObject[] =>
    needs.flatMap((id) => byId.get(id) ?? []).filter(({ type, choice }) => type === "TABLE" && choice !== "unchosen");
  for (const enabling of objects.filter(({ type }) => type === "ROW SECURITY"))
    for (const table of tablesOf(enabling))
      guards.set(table, [
        guardOf("install", enabling),
        ...(table.forcesRowSecurity ? [guardOf("install", table)] : []),
      ]);
  for (const policy of objects.filter(({ type, sql }) => type === "POLICY" && RESTRICTIVE.test(sql)))
    for (const table of tablesOf(policy))
      if (table.relation === policy.relation) guards.get(table)?.push(guardOf("install", policy));
  return guards;
}

/** By id. `bypasses`: whether the destination's role passes even forced row security. */
export function findRowGuards(objects: readonly UpstreamObject[], bypasses: boolean): Map<number, string[]> {
  const byId = new Map(objects.map((object) => [object.id, object]));
  const tableGuards = findTableGuards(byId);
  const found = new Map([...tableGuards].map(([{ id }, guards]) => [id, guards]));
  if (found.size === 0) return found;

  // pg_dump may define a view in two steps, and only the second says what it reads.
  const secondSteps = new Map(
    objects.flatMap(({ type, label, id }) =>
      type === "RULE" ? [[label.replace(/^RULE (.*) _RETURN /s, "VIEW $1 "), id] as const] : [],
    ),
  );
  const reachedFrom = (reader: UpstreamObject): UpstreamObject[] => {
    const reached = new Set([reader]);
    for (const { type, label, needs } of reached)
      for (const id of READERS.includes(type) ? needs.concat(secondSteps.get(label) ?? []) : []) {
        const needed = byId.get(id);
        if (needed) reached.add(needed);
      }
    return [...reached];
  };

  const readers = new Map(objects.filter(runsAsOwner).map((reader) => [reader, reachedFrom(reader)]));
  const ownGuards = new Map<UpstreamObject, string[]>();
  for (const [reader, reached] of readers) {
    // A function's text may read any table. One that a view calls runs as the view's user.
    const readsAny = reader.type !== "VIEW" && reached.some(({ type }) => ROUTINES.includes(type));
    const tables = (readsAny ? [...tableGuards.keys()] : reached.filter((one) => tableGuards.has(one))).filter(
      (table) => !isExempt(reader.owner?.role, table),
    );
    // Left to the destination's role, it reads as the tables' owner.
    const needsItsOwner = tables.some(
      ({ forcesRowSecurity, owner }) => bypasses || !forcesRowSecurity || owner?.role !== reader.owner?.role,
    );
    const guards = tables.flatMap((table) => tableGuards.get(table) ?? []);
    ownGuards.set(reader, needsItsOwner ? [...guards, guardOf("own", reader)] : guards);
  }
  for (const [reader, reached] of readers) {
    const guards = new Set(reached.flatMap((one) => ownGuards.get(one) ?? []));
    if (guards.size > 0) found.set(reader.id, [...guards]);
  }
  return found;
}
