/** Reads the labels and statements of a schema dump. No I/O. */
import type { SchemaObject } from "../../domain/jobs/cutover";
import type { PresentObject } from "./plan-types";

export const ROUTINES = ["FUNCTION", "PROCEDURE"];
export const GRANTS = ["ACL", "DEFAULT ACL"];
/** A name in SQL spelling, with or without its schema. */
export const NAME = String.raw`(?:"[^"]*"|[^"\s(;])+`;

const TOKEN = /"[^"]*"|'[^']*'|[();]/g;
const WORD = /"((?:[^"]|"")+)"|[\p{L}_][\p{L}\p{N}_$]*/gu;
const DOLLAR_QUOTE = /\$(_X*)?\$/g;
const LABEL = /^(.*?)(?:\(.*\))?(?: in schema (.*))?$/s;
const OF_A_TABLE = new RegExp(`^(${NAME}) on (.*)$`, "s");

/** Its label without its type. */
export function tagOf({ type, label }: SchemaObject): string {
  return label.slice(type.length + 1);
}

/** Unquoted, and without a routine's arguments. */
export function nameOf(object: SchemaObject): { name: string; schema: string | undefined } {
  const [, name = "", schema] = LABEL.exec(tagOf(object)) ?? [];
  return { name, schema };
}

/** All that could be a name in a routine's text, whose dependencies no catalog has. */
export function wordsOf({ sql }: SchemaObject): Set<string> {
  const text = sql.replaceAll(DOLLAR_QUOTE, " ");
  return new Set([...text.matchAll(WORD)].map(([word, quoted]) => quoted?.replaceAll('""', '"') ?? word.toLowerCase()));
}

/** An entry's first statement, and those that follow it. Not for routines, whose text is quoted otherwise. */
export function splitFirst(sql: string): [first: string, rest: string] {
  let depth = 0;
  for (const { 0: token, index } of sql.matchAll(TOKEN)) {
    depth += Number(token === "(") - Number(token === ")");
    if (token === ";" && depth === 0) return [sql.slice(0, index), sql.slice(index + 1).trim()];
  }
  return [sql, ""];
}

/** pg_dump calls it a rule when it defines a view in two steps. Gives the view's label, if this is the second. */
export function viewDefinedBy({ type, label, sql }: SchemaObject): string | null {
  return type === "RULE" && sql.startsWith("CREATE OR REPLACE VIEW")
    ? label.replace(/^RULE (.*) _RETURN /s, "VIEW $1 ")
    : null;
}

/** A partition's trigger has an entry only to say that it is enabled otherwise than its parent's. */
export function isTriggerState({ type, sql }: SchemaObject): boolean {
  return type === "TRIGGER" && sql.startsWith("ALTER ");
}

export function dropSql({ type, identity }: PresentObject, behaviour: "" | " CASCADE" = ""): string {
  if (!type.endsWith("CONSTRAINT")) return `DROP ${type} IF EXISTS ${identity}${behaviour};`;
  const [, name = "", table = ""] = OF_A_TABLE.exec(identity) ?? [];
  const kind = type === "CHECK CONSTRAINT" ? "DOMAIN" : "TABLE";
  return `ALTER ${kind} ${table} DROP CONSTRAINT IF EXISTS ${name}${behaviour};`;
}

/** `start`, and all that `next` leads to from there. */
export function reach<Item>(start: Iterable<Item>, next: (item: Item) => Iterable<Item>): Set<Item> {
  const reached = new Set(start);
  for (const item of reached) for (const other of next(item)) reached.add(other);
  return reached;
}

export function groupBy<Item, Key>(items: Iterable<Item>, keysOf: (item: Item) => readonly Key[]): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items)
    for (const key of keysOf(item))
      groups
        .set(key, groups.get(key) ?? [])
        .get(key)
        ?.push(item);
  return groups;
}
