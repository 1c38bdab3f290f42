/** The patterns of `exclude`. A quoted part is a name as it stands. In any other, `*` is any text and case does not count. */
import { parseSqlName, type TableName } from "../sql-text";

type Part = { exact: string } | { pieces: string[] };

export interface Pattern {
  schema: Part;
  name: Part;
}

const PART = String.raw`("(?:[^"]|"")+"|[^".]+)`;
const PATTERN = new RegExp(String.raw`^(?:${PART}\.)?${PART}$`);

function partOf(text: string): Part {
  if (text.startsWith('"')) return { exact: text.slice(1, -1).replaceAll('""', '"') };
  return { pieces: text.trim().toLowerCase().split("*") };
}

/** Why it is no pattern, or null. */
export function faultOfPattern(text: string): string | null {
  const [, schema, name] = PATTERN.exec(text.trim()) ?? [];
  if (name === undefined) return "Write a schema and a table, such as audit.* or public.tmp_*";
  const bare = [schema ?? "", name].filter((part) => !part.startsWith('"')).join("");
  if (/[%?]/.test(bare)) return "The only wildcard is *";
  if (bare.includes(",")) return "Give each pattern by itself";
  return schema === undefined && bare.includes("*")
    ? "Say in which schema, as in public.tmp_*, or *.tmp_* for all"
    : null;
}

function parsePattern(text: string): Pattern {
  const [, schema = "public", name = ""] = PATTERN.exec(text.trim()) ?? [];
  return { schema: partOf(schema), name: partOf(name) };
}

function fits(part: Part, name: string): boolean {
  if ("exact" in part) return name === part.exact;
  const text = name.toLowerCase();
  const [first = "", ...middle] = part.pieces;
  const last = middle.pop();
  if (last === undefined) return text === first;
  let at = first.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.startsWith(first) && text.endsWith(last) && at <= text.length - last.length;
}

export function namesOneTable(text: string): boolean {
  const { schema, name } = parsePattern(text);
  return [schema, name].every((part) => "exact" in part || part.pieces.length === 1);
}

export function nameExcluder(patterns: readonly string[]): (name: TableName) => boolean {
  const parsed = patterns.map(parsePattern);
  return (table) => parsed.some(({ schema, name }) => fits(schema, table.schema) && fits(name, table.name));
}

/** A pattern that matches a partitioned table covers its partitions. */
export function tableExcluder(
  patterns: readonly string[],
): (table: { sqlName: string; ancestors: readonly { sqlName: string }[] }) => boolean {
  const excludes = nameExcluder(patterns);
  return (table) =>
    patterns.length > 0 && [table, ...table.ancestors].some(({ sqlName }) => excludes(parseSqlName(sqlName)));
}
