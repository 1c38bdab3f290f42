/**
 * Keeps the upstream's event triggers, once the destination has them, from firing on the cutover's own DDL.
 *
 * Those that the role owns are disabled, and the others are silenced by a parameter where the role may set it. Both last
 * only for the DDL, and no other session sees them. Before 17 the parameter also silences row triggers and foreign keys.
 */
import type { SchemaObject } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteLiteral } from "../../postgres/quote";
import { tagOf } from "./dump-text";
import type { DestinationSchema, Note, PresentObject } from "./plan-types";

/** Holds the statements that end the silence. */
const UNDO_SETTING = "tidemark.unsilencing";
const UNDO_SQL = `DO $$BEGIN EXECUTE pg_catalog.current_setting('${UNDO_SETTING}'); END$$`;

/** Before 17 the only parameter is one that a trigger can be set to ignore. */
export function silencingParameter(major: number): [name: string, value: string] {
  return supports(major, "eventTriggersParameter")
    ? ["event_triggers", "off"]
    : ["session_replication_role", "replica"];
}

export function namesOfEventTriggers(objects: readonly SchemaObject[]): string[] {
  return objects.filter(({ type }) => type === "EVENT TRIGGER").map(tagOf);
}

const given = new WeakMap<Connection, () => readonly string[]>();

/** A connection that was given no names silences none. */
export function setSilencedTriggers(destination: Connection, names: () => readonly string[]): void {
  given.set(destination, names);
}

function silencingSql(destination: Connection): string | null {
  const names = given.get(destination)?.() ?? [];
  if (names.length === 0) return null;
  const [parameter, value] = silencingParameter(destination.major);
  const theirs = `pg_event_trigger WHERE evtname IN (${names.map(quoteLiteral).join(", ")})`;
  const obeying = supports(destination.major, "eventTriggersParameter") ? "'O', 'A'" : "'O'";
  return `DO ${quoteLiteral(`DECLARE disabling text; undoing text; earlier text := current_setting('${parameter}'); BEGIN
    SELECT string_agg(format('ALTER EVENT TRIGGER %I DISABLE;', evtname), ''),
      string_agg(format('ALTER EVENT TRIGGER %I ENABLE %s;', evtname, CASE evtenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END), '')
    INTO disabling, undoing FROM ${theirs} AND evtenabled <> 'D' AND pg_has_role(evtowner, 'USAGE');
    EXECUTE coalesce(disabling, '');
    IF EXISTS (SELECT FROM ${theirs} AND evtenabled IN (${obeying})) THEN BEGIN
      SET LOCAL ${parameter} = ${value};
      undoing := concat(undoing, format('SET LOCAL ${parameter} = %L;', earlier));
    EXCEPTION WHEN insufficient_privilege THEN NULL; END; END IF;
    PERFORM set_config('${UNDO_SETTING}', coalesce(undoing, ''), true); END`)}`;
}

/** Gives statements that are to be sent together, and so run in one transaction. */
export function silenced(destination: Connection, ddl: string): string {
  const silencing = silencingSql(destination);
  return silencing === null ? ddl : `${silencing}; ${ddl}\n; ${UNDO_SQL}`;
}

/** Outside a transaction, for one statement that takes values or gives rows. */
export function whileSilenced<Result>(destination: Connection, work: () => Promise<Result>): Promise<Result> {
  const silencing = silencingSql(destination);
  if (silencing === null) return work();
  return destination.transaction(async () => {
    const result = await work();
    await destination.execute(UNDO_SQL);
    return result;
  }, `BEGIN; ${silencing}`);
}

function modeOf({ sql }: SchemaObject): string {
  return / (DISABLE|ALWAYS|REPLICA);$/.exec(sql)?.[1] ?? "ORIGIN";
}

/** Of one of the upstream's event triggers that the destination has already. */
export function noteUnsilenced(trigger: PresentObject, destination: DestinationSchema): Note[] {
  const { major, role, roles, maySilenceEvents, objects } = destination;
  const isOthers = ({ type, owner }: PresentObject): boolean =>
    type === "EVENT TRIGGER" && !roles.get(owner?.role ?? "");
  const mode = modeOf(trigger);
  const obeys = supports(major, "eventTriggersParameter") || mode === "ORIGIN";
  // One for replicas is woken by the very setting that silences another.
  const isDormant = mode === "REPLICA" && (obeys || !objects.some((one) => isOthers(one) && modeOf(one) === "ORIGIN"));
  if (mode === "DISABLE" || isDormant || !isOthers(trigger) || (obeys && maySilenceEvents)) return [];
  return [
    {
      code: "event_trigger",
      message: `${trigger.label} would fire on the cutover's own statements, and ${role} may not keep it from that.`,
      sql:
        obeys && supports(major, "parameterGrants")
          ? `GRANT SET ON PARAMETER ${silencingParameter(major)[0]} TO ${role};`
          : `-- Take this back after the cutover.\nALTER ROLE ${role} SUPERUSER;`,
    },
  ];
}
