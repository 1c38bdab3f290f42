import type { SchemaObject } from "../../domain/jobs/cutover";
import { NAME } from "./dump-text";

const DISABLING = new RegExp(String.raw`\s*(ALTER TABLE ${NAME}) DISABLE ((?:TRIGGER|RULE) ${NAME};)$`);

/** Shows the triggers and rules that are disabled for a reverse source as they will be again. `states` go by type and OID. */
export function withLiftedStates<Entry extends SchemaObject>(
  objects: readonly Entry[],
  states: ReadonlyMap<string, string>,
): Entry[] {
  return objects.map((object) => {
    const state = states.get(`${object.type} ${object.oid}`);
    if (state === undefined) return object;
    const restate = (_: string, alter: string, subject: string): string =>
      state === "ENABLE" ? "" : `\n\n${alter} ${state} ${subject}`;
    return { ...object, sql: object.sql.replace(DISABLING, restate) };
  });
}
