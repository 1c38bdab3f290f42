/** Reads SQL as far as its tokens, as the server does with `standard_conforming_strings` on. */

export interface Token {
  /** `space` covers comments too. `unended` is a quote or a comment that runs to the end of the text. */
  kind: "space" | "word" | "quoted_word" | "string" | "dollar_string" | "symbol" | "unended";
  text: string;
}

export interface TableName {
  schema: string;
  name: string;
}

const LETTER = String.raw`A-Za-z_\u0080-\uffff`;
const DOLLAR_TAG = new RegExp(String.raw`\$(?:[${LETTER}][${LETTER}\d]*)?\$`, "y");

/** The first that matches counts. A string goes on, in the same manner, in a quote that follows on another line. */
const PATTERNS: [Token["kind"], RegExp][] = [
  ["space", /[ \t\n\r\f\v]+|--[^\n\r]*/y],
  ["string", /[eE]'(?:[^'\\]|\\[^]|''|'(?:[ \t\f\v]|--[^\n\r]*(?=[\n\r]))*[\n\r](?:\s|--[^\n\r]*[\n\r])*')*'/y],
  ["unended", /[eE]'[^]*/y],
  ["string", /'(?:[^']|'')*'/y],
  ["quoted_word", /"(?:[^"]|"")*"/y],
  ["unended", /['"][^]*/y],
  ["word", new RegExp(String.raw`[${LETTER}][${LETTER}\d$]*`, "y")],
  ["symbol", /::|(?:(?!--|\/\*)[-+*/<>=~!@#%^&|`?])+|[^]/y],
];

function matchAt(pattern: RegExp, sql: string, at: number): string | undefined {
  pattern.lastIndex = at;
  return pattern.exec(sql)?.[0];
}

/** Comments nest. Gives -1 for one that does not end. */
function endOfComment(sql: string, at: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = at;
  for (let depth = 0, mark = marks.exec(sql); mark; mark = marks.exec(sql))
    if ((depth += mark[0] === "/*" ? 1 : -1) === 0) return marks.lastIndex;
  return -1;
}

function tokenAt(sql: string, at: number): Token {
  const upTo = (kind: Token["kind"], end: number): Token =>
    end < 0 ? { kind: "unended", text: sql.slice(at) } : { kind, text: sql.slice(at, end) };
  if (sql.startsWith("/*", at)) return upTo("space", endOfComment(sql, at));
  const tag = matchAt(DOLLAR_TAG, sql, at);
  if (tag) {
    const close = sql.indexOf(tag, at + tag.length);
    return upTo("dollar_string", close < 0 ? -1 : close + tag.length);
  }
  for (const [kind, pattern] of PATTERNS) {
    const text = matchAt(pattern, sql, at);
    if (text) return { kind, text };
  }
  return upTo("unended", -1);
}

/** Their texts, laid end to end, are `sql`. */
export function tokenize(sql: string): Token[] {
  const tokens: Token[] = [];
  for (let at = 0; at < sql.length; at += tokens.at(-1)?.text.length ?? 0) tokens.push(tokenAt(sql, at));
  return tokens;
}

export function tokensOf(sql: string): Token[] {
  return tokenize(sql).filter(({ kind }) => kind !== "space");
}

/** The name that a token spells, if it is an identifier. */
export function identifierOf(token: Token | undefined): string | undefined {
  if (token?.kind === "quoted_word") return token.text.slice(1, -1).replaceAll('""', '"');
  return token?.kind === "word" ? token.text.replace(/[A-Z]/g, (letter) => letter.toLowerCase()) : undefined;
}

/** The one or two parts of a name in SQL spelling. Null if it is none. */
export function namePartsOf(sqlName: string): string[] | null {
  const [first, dot, second, ...rest] = tokensOf(sqlName);
  const parts = dot ? [identifierOf(first), identifierOf(second)] : [identifierOf(first)];
  if (rest.length > 0 || (dot && dot.text !== ".")) return null;
  return parts.every((part): part is string => Boolean(part)) ? parts : null;
}

/** Of a canonical name. */
export function parseSqlName(sqlName: string): TableName {
  const [schema = "", name = ""] = namePartsOf(sqlName) ?? [];
  return { schema, name };
}

/** For people, and for comparing. Unlike the server it leaves keywords unquoted, so it is not for SQL. */
export function showName({ schema, name }: TableName): string {
  return [schema, name]
    .map((part) => (/^[a-z_][a-z\d_]*$/.test(part) ? part : `"${part.replaceAll('"', '""')}"`))
    .join(".");
}

/** Whether it stays inside the parentheses that are put around it. The closing one must be on a line of its own. */
export function isOneExpression(sql: string): boolean {
  const tokens = tokensOf(sql);
  let depth = 0;
  for (const { kind, text } of tokens) {
    if (kind === "unended" || (kind === "symbol" && (text === ";" || text === "$"))) return false;
    if (kind === "symbol" && (depth += Number(text === "(") - Number(text === ")")) < 0) return false;
  }
  return tokens.length > 0 && depth === 0 && !sql.includes("\0");
}
