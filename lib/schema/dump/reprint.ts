/**
 * Tells whether two texts define the same thing. Versions print one definition differently, and even one server does once
 * it has parsed its own text. So the destination makes a temporary object of each, prints it, and rolls back.
 */
import type { SchemaObject } from "../../domain/jobs/cutover";
import type { Connection } from "../../postgres/connection";
import { isRefusal } from "../ddl/ddl-observer";
import { NAME, ROUTINES, splitFirst } from "./dump-text";
import { silenced } from "./event-triggers";

export interface Probe {
  create: string;
  /** An expression of type text. */
  print: string;
  /** Is compared as it is. */
  rest?: string;
}

const SCHEMA = String.raw`(?:(?:"[^"]*")+|[^".\s]+)\.`;
const IN_ITS_SCHEMA = new RegExp(`^(CREATE [A-Z]+ )${SCHEMA}`);
const VIEW_HEAD = new RegExp(String.raw`^CREATE (MATERIALIZED |OR REPLACE )?VIEW ${NAME}( WITH \([^)]*\))? AS\s`);
const TEMPORARY = "pg_my_temp_schema()";
const IN_PROBE = `IN (SELECT oid FROM pg_class WHERE relnamespace = ${TEMPORARY})`;
/** Ends each column in a view's print, and with a second one the list. */
const END = "\u0001";

const VIEW_PRINT = `(SELECT concat((SELECT string_agg(concat_ws(' ', quote_ident(attname), atttypid, atttypmod, attcollation) || chr(1), ''
    ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0), chr(1), ARRAY(SELECT unnest(reloptions) ORDER BY 1),
  pg_get_viewdef(oid)) FROM pg_class c WHERE oid = 'pg_temp.probe'::regclass)`;
const CONSTRAINT_PRINT = `(SELECT string_agg(pg_get_constraintdef(oid), ',' ORDER BY conname) FROM pg_constraint
  WHERE connamespace = ${TEMPORARY} AND contype <> 'n')`;

/** Of what belongs to a table. */
const PART_PRINTS: Record<string, string | undefined> = {
  POLICY: `(SELECT (polcmd, polpermissive, ARRAY(SELECT unnest(polroles) ORDER BY 1), pg_get_expr(polqual, polrelid),
    pg_get_expr(polwithcheck, polrelid))::text FROM pg_policy WHERE polrelid ${IN_PROBE})`,
  TRIGGER: `(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid ${IN_PROBE})`,
  RULE: `(SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class ${IN_PROBE})`,
  INDEX: `(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid ${IN_PROBE})`,
  CONSTRAINT: CONSTRAINT_PRINT,
};

const ROUTINE_PRINT = `(SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = ${TEMPORARY})`;
const PRINTS: Record<string, string | undefined> = {
  FUNCTION: ROUTINE_PRINT,
  PROCEDURE: ROUTINE_PRINT,
  DOMAIN: `(SELECT (typbasetype, typtypmod, typcollation, typnotnull, pg_get_expr(typdefaultbin, 0), ${CONSTRAINT_PRINT})::text
    FROM pg_type WHERE typnamespace = ${TEMPORARY} AND typtype = 'd')`,
  COLLATION: `(SELECT (to_jsonb(c) - 'oid')::text FROM pg_collation c WHERE collnamespace = ${TEMPORARY})`,
};

/** It has the table's name, by which a subquery may refer to it. */
function scratchCopyOf(relation: string): { name: string; create: string } {
  const name = relation.replace(new RegExp(`^${SCHEMA}`), "pg_temp.");
  return { name, create: `CREATE TABLE ${name} (LIKE ${relation});` };
}

export function checkProbe(relation: string, clause: string): Probe {
  const { name, create } = scratchCopyOf(relation);
  return { create: `${create} ALTER TABLE ${name} ADD ${clause}`, print: CONSTRAINT_PRINT };
}

export function expressionProbe(relation: string, expression: string, type: string): Probe {
  const create = `CREATE VIEW pg_temp.probe AS SELECT (${expression})::${type} AS value FROM ONLY ${relation}`;
  return { create, print: VIEW_PRINT };
}

/** Null for the kinds whose text pg_dump puts together itself. */
export function probeOf({ type, sql }: SchemaObject, relation: string | null): Probe | null {
  const [first, rest] = ROUTINES.includes(type) ? [sql, ""] : splitFirst(sql);
  if (type.endsWith("VIEW")) {
    const query = first.replace(VIEW_HEAD, "").replace(/\sWITH NO DATA$/, "");
    const options = type === "VIEW" ? (VIEW_HEAD.exec(first)?.[2] ?? "") : "";
    return { create: `CREATE VIEW pg_temp.probe${options} AS ${query}`, print: VIEW_PRINT };
  }
  const [print, partPrint] = [PRINTS[type], PART_PRINTS[type]];
  if (print) return { create: first.replace(IN_ITS_SCHEMA, "$1pg_temp."), print };
  if (!partPrint || relation === null) return null;
  const { name, create } = scratchCopyOf(relation);
  const target = new RegExp(String.raw`( (?:ON|TO|TABLE)(?: ONLY)? )(${NAME})`, "g");
  const place = [...first.matchAll(target)].find((match) => match[2] === relation);
  if (!place) return null;
  const moved = first.slice(0, place.index) + String(place[1]) + name + first.slice(place.index + place[0].length);
  // After an index come its clustering and statistics, which change no result.
  return { create: `${create} ${moved}`, print: partPrint, rest: ["TRIGGER", "RULE"].includes(type) ? rest : "" };
}

/** Null if the destination cannot make it, as when it needs something that is not there yet. */
export async function reprint(destination: Connection, probe: Probe | null): Promise<string | null> {
  if (!probe) return null;
  try {
    await destination.execute(`BEGIN; ${silenced(destination, probe.create)}`);
    const { text } = await destination.row<{ text: string | null }>(`SELECT ${probe.print} AS text`);
    return text === null ? null : text + (probe.rest ?? "");
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return null;
  } finally {
    await destination.rollback();
  }
}

export async function printAlike(destination: Connection, one: Probe | null, other: Probe | null): Promise<boolean> {
  const printed = await reprint(destination, one);
  return printed !== null && printed === (await reprint(destination, other));
}

/** Of two views' prints: CREATE OR REPLACE can only add columns at the end. */
export function keepsColumns(wanted: string, present: string): boolean {
  return wanted.startsWith(present.slice(0, present.indexOf(END + END) + 1));
}
