/** A plan's statements, for a user who runs some of them before the cutover has installed anything. No I/O. */
import { reach } from "./dump-text";
import type { Action, SchemaPlan } from "./plan-types";

const GIVEN_EARLIER = "-- The SQL of an earlier item does this.";

/** Gives an action's SQL with what it needs, and with the owners that a superuser's session would not give. */
export type ByHand = (action: Action) => string;

/** The answers are to be run in their order, since none repeats a statement. */
export function byHand({ creations, ownerships }: SchemaPlan): ByHand {
  const given = new Set<Action>();
  const needsOf = ({ object }: Action): Action[] => object.needs.flatMap((id) => creations.get(id) ?? []);
  return (action) => {
    const own = action.kind === "own" ? creations.get(action.object.id) : undefined;
    const needed = reach(action.kind === "remove" ? [] : [action, ...(own ? [own] : [])], needsOf);
    const steps = [...[...creations.values()].filter((one) => needed.has(one) && one !== action), action];
    const fresh = steps.filter((one) => !given.has(one));
    if (fresh.length === 0) return GIVEN_EARLIER;
    for (const one of fresh) given.add(one);
    return fresh
      .flatMap((one) => [
        one.sql,
        ...(creations.get(one.object.id) === one ? [ownerships.get(one.object.id) ?? []].flat() : []),
      ])
      .join("\n");
  };
}

/** Makes the objects that pass `isWanted` and that the destination lacks, ahead of a statement that needs them. */
export function creationSql(
  { creations }: SchemaPlan,
  sqlOf: ByHand,
  isWanted: (object: Action["object"]) => boolean,
): string {
  const statements = [...creations.values()].filter(({ object }) => isWanted(object)).map(sqlOf);
  return statements.flatMap((sql) => (sql === GIVEN_EARLIER ? [] : `${sql}\n`)).join("");
}
