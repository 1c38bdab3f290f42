/** Which differences between the two databases stop a cutover. */
import { countOf, someNames } from "../format";
import type { Problem } from "../problem";
import type { ProblemCode } from "../problem-codes";
import { HARMLESS_CODES, type ListedNotCarried, type NotCarried } from "./cutover";

const LISTED_MAX = 200;
export const SQL_CHARS_MAX = 50_000;

const MORE: ListedNotCarried = {
  code: "more",
  message: `Only the first ${LISTED_MAX} are listed. Compare the two schemas with pg_dump.`,
  sql: null,
  blocks: false,
};

function shortened(sql: string | null): string | null {
  if (sql === null || sql.length <= SQL_CHARS_MAX) return sql;
  return `${sql.slice(0, sql.lastIndexOf("\n", SQL_CHARS_MAX) + 1)}-- The rest is too long to show.`;
}

function listed({ code, message, sql, remedy, blocks }: NotCarried): ListedNotCarried {
  const isHarmless = HARMLESS_CODES.some((harmless) => harmless === code);
  return { code, message, sql: shortened(sql), ...(remedy && { remedy }), blocks: blocks ?? !isHarmless };
}

/** Those that block come first. The list is bounded, but keeps an item of every code that blocks. */
export function addNotCarried(list: readonly ListedNotCarried[], found: readonly NotCarried[]): ListedNotCarried[] {
  const all = [...new Map([...list, ...found.map(listed)].map((item) => [item.message, item])).values()]
    .filter(({ code }) => code !== MORE.code)
    .sort((a, b) => Number(b.blocks) - Number(a.blocks));
  const shown = all.slice(0, LISTED_MAX);
  for (const item of all.slice(LISTED_MAX))
    if (item.blocks && !shown.some(({ code }) => code === item.code)) shown.push(item);
  return shown.length < all.length || list.some(({ code }) => code === MORE.code) ? [...shown, MORE] : shown;
}

/** Once replication has ended, Tidemark refuses the requests that would have mended an item. */
export function withoutRequests(list: readonly ListedNotCarried[]): ListedNotCarried[] {
  const remedy = { text: "Replication has ended, so no request to Tidemark mends this any more." };
  return list.map((item) => (item.remedy?.request ? { ...item, remedy } : item));
}

export function blockersOf(list: readonly ListedNotCarried[], accept: readonly string[]): ListedNotCarried[] {
  return list.filter(({ blocks, code }) => blocks && !accept.includes(code));
}

export function codesOf(items: readonly ListedNotCarried[]): ProblemCode[] {
  return [...new Set(items.map(({ code }) => code))];
}

export function blockedProblem(list: readonly ListedNotCarried[], accept: readonly string[]): Problem | null {
  const blockers = blockersOf(list, accept);
  const [first] = blockers;
  if (!first) return null;
  const codes = codesOf(blockers);
  const others = blockers.length > 1 ? ` The list has ${countOf(blockers.length - 1, "more such item")}.` : "";
  return {
    code: codes.includes("rejected") ? "schema_rejected" : "not_carried",
    message: first.message + others,
    hint: `Mend each item that blocks, as its SQL or its remedy shows, and start again. To go on without that, accept ${someNames(codes)}.`,
  };
}
