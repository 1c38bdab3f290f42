/** Fills the materialized views, each after those that it reads. */
import type { NotCarried } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { catalogColumnSql, supports } from "../../postgres/features";
import { groupBy, nameOf, reach, ROUTINES, wordsOf } from "./dump-text";
import { install } from "./install";
import type { Action, SchemaPlan, WantedObject } from "./plan-types";
import { withWholeViews } from "./schema-compare";

const NAMED_IN_TEXT = [...ROUTINES, "AGGREGATE", "VIEW", "MATERIALIZED VIEW", "TABLE"];

export interface Filling {
  view: WantedObject;
  /** The names of the routines that it may call. */
  routines: string[];
  /** It may read rows or row security that the destination gets only in the pause. */
  waitsForPause: boolean;
}

/** Those that have rows upstream, in an order in which they can be filled. No I/O. */
export function listFillings({ carried, guards, appendOnly }: SchemaPlan): Filling[] {
  if (!carried.some(({ populated }) => populated)) return [];
  const objects = withWholeViews(carried);
  const byId = new Map(objects.map((object) => [object.id, object]));
  const byName = groupBy(objects, (object) => (NAMED_IN_TEXT.includes(object.type) ? [nameOf(object).name] : []));
  const heirs = groupBy(objects, ({ type, needs }) => (type.startsWith("TABLE") ? needs : []));
  const readBy = (object: WantedObject): WantedObject[] => {
    if (object.type === "TABLE") return heirs.get(object.id) ?? [];
    const named = ROUTINES.includes(object.type) ? [...wordsOf(object)].flatMap((word) => byName.get(word) ?? []) : [];
    return [...object.needs.flatMap((id) => byId.get(id) ?? []), ...named];
  };
  const isLate = ({ id, type, oid, sql }: WantedObject): boolean =>
    type === "TABLE"
      ? appendOnly.has(oid) || sql.startsWith("CREATE UNLOGGED ")
      : type === "MATERIALIZED VIEW" && guards.has(id);
  // A view reaches more than any that it reads.
  return objects
    .filter(({ populated }) => populated)
    .map((view) => ({ view, reached: [...reach([view], readBy)] }))
    .sort((a, b) => a.reached.length - b.reached.length)
    .map(({ view, reached }) => ({
      view,
      routines: reached.filter(({ type }) => ROUTINES.includes(type)).map((routine) => nameOf(routine).name),
      waitsForPause: reached.some(isLate),
    }));
}

async function actionFor(destination: Connection, plan: SchemaPlan, { view, routines }: Filling): Promise<Action> {
  // They get the upstream's path for the length of the transaction.
  const pathless = await destination.rows<{ routine: string }>(
    `SELECT p.oid::regprocedure::text AS routine FROM pg_proc p JOIN pg_language l ON l.oid = prolang
     WHERE proname = ANY ($1) AND prokind = 'f' AND lanpltrusted AND ${catalogColumnSql(destination.major, "prosqlbody")} IS NULL AND pg_has_role(proowner, 'USAGE')
       AND pronamespace <> 'pg_catalog'::regnamespace AND NOT EXISTS (SELECT FROM unnest(proconfig) one WHERE one ^@ 'search_path=')`,
    [supports(destination.major, "safeSearchPath") ? routines : []],
  );
  const guards = plan.guards.get(view.id);
  const statements = [
    // One whose owner is subject to row security gets the rows that this role may see.
    ...(guards ? ["SET LOCAL row_security = on;"] : []),
    ...pathless.map(({ routine }) => `ALTER FUNCTION ${routine} SET search_path FROM CURRENT;`),
    `REFRESH MATERIALIZED VIEW ${String(view.relation)};`,
    ...pathless.map(({ routine }) => `ALTER FUNCTION ${routine} RESET search_path;`),
  ];
  return { object: view, kind: "fill", sql: statements.join("\n"), guards };
}

/** Gives those that were refused. Such a one may read a later one through dynamic SQL, so it is tried again. */
export async function fillViews(
  destination: Connection,
  plan: SchemaPlan,
  fillings: readonly Filling[],
): Promise<Map<Filling, NotCarried[]>> {
  const refused = new Map<Filling, NotCarried[]>();
  for (const filling of fillings) {
    const rejections = await install(destination, plan, [await actionFor(destination, plan, filling)]);
    if (rejections.length > 0) refused.set(filling, rejections);
  }
  return refused.size > 0 && refused.size < fillings.length
    ? fillViews(destination, plan, [...refused.keys()])
    : refused;
}
