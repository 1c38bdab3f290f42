/** Keeps the upstream's event triggers, once the destination has them, from firing on the cutover's own DDL. */
import type { SchemaObject } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { quoteLiteral } from "../../postgres/quote";
import { isRefusal } from "../ddl/ddl-observer";
import { tagOf } from "./dump-text";
import type { DestinationSchema, Note, PresentObject } from "./plan-types";

/** Before 17 the only parameter is one that a trigger can be set to ignore. */
export function silencingParameter(major: number): [name: string, value: string] {
  return major >= 17 ? ["event_triggers", "off"] : ["session_replication_role", "replica"];
}

/**
 * Silences them for the rest of the session, where the role may. Gives a function that wraps a statement, so that those
 * which the role owns are disabled for its length in any case. No other session sees that.
 */
export async function silenceEventTriggers(
  destination: Connection,
  carried: readonly SchemaObject[],
): Promise<(ddl: string) => string> {
  const names = carried.filter(({ type }) => type === "EVENT TRIGGER").map((one) => quoteLiteral(tagOf(one)));
  if (names.length === 0) return (ddl) => ddl;
  await destination
    .execute("SELECT set_config($1, $2, false)", silencingParameter(destination.major))
    .catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
    });
  return (ddl) =>
    `DO ${quoteLiteral(`DECLARE disabling text; enabling text; BEGIN
      SELECT string_agg(format('ALTER EVENT TRIGGER %I DISABLE;', evtname), ''),
        string_agg(format('ALTER EVENT TRIGGER %I ENABLE %s;', evtname, CASE evtenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END), '')
      INTO disabling, enabling FROM pg_event_trigger
      WHERE evtname IN (${names.join(", ")}) AND evtenabled <> 'D' AND pg_has_role(evtowner, 'USAGE');
      EXECUTE coalesce(disabling, ''); EXECUTE ${quoteLiteral(ddl)}; EXECUTE coalesce(enabling, ''); END`)}`;
}

/** Of one of the upstream's event triggers that the destination has already. */
export function noteUnsilenced({ label, sql, owner }: PresentObject, destination: DestinationSchema): Note[] {
  const { major, role, roles, maySilenceEvents } = destination;
  const obeys = major >= 17 || !/ ENABLE (ALWAYS|REPLICA);$/.test(sql);
  if (sql.endsWith(" DISABLE;") || roles.get(owner?.role ?? "") || (obeys && maySilenceEvents)) return [];
  return [
    {
      code: "event_trigger",
      message: `${label} would fire on the cutover's own statements, and ${role} may not keep it from that.`,
      sql:
        obeys && major >= 15
          ? `GRANT SET ON PARAMETER ${silencingParameter(major)[0]} TO ${role};`
          : `-- Take this back after the cutover.\nALTER ROLE ${role} SUPERUSER;`,
    },
  ];
}
