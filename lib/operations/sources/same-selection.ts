import { isDeepStrictEqual } from "node:util";
import type { TableSelection } from "../../domain/source/definition";

const PART = String.raw`([A-Za-z_][\w$]*|"(?:[^"]|"")+")`;
const TABLE = new RegExp(String.raw`^(?:${PART}\.)?${PART}$`);

/**
 * Sees through order and the usual spellings without a server, so that a file that has not changed still applies while
 * an upstream is down or gone. False only means that the upstream must be asked.
 */
export function isSameSelection(a: TableSelection, b: TableSelection): boolean {
  return isDeepStrictEqual(comparable(a), comparable(b));
}

function comparable(selection: TableSelection): TableSelection {
  if (selection === "all") return selection;
  return Array.isArray(selection) ? selection.map(fullyQuoted).sort() : { schemas: selection.schemas.toSorted() };
}

function fullyQuoted(table: string): string {
  const [, schema = "public", name] = TABLE.exec(table) ?? [];
  if (name === undefined) return table;
  return [schema, name].map((part) => (part.startsWith('"') ? part : `"${part.toLowerCase()}"`)).join(".");
}
