/** Which differences between the two databases stop a cutover. */
import { countOf, someNames } from "../format";
import type { Problem } from "../problem";
import type { ProblemCode } from "../problem-codes";
import type { ListedNotCarried, NotCarried } from "./cutover";

const LISTED_MAX = 200;
const SQL_CHARS_MAX = 50_000;

/** Any other code blocks. These follow from the user's own choice, or change no row, right or result. */
const HARMLESS_CODES: readonly ProblemCode[] = [
  "tables_not_chosen",
  "rows_not_published",
  "columns_not_published",
  "foreign_key",
  "needs_table",
  "kept_rows",
  "publications",
  "subscriptions",
  "search_path",
  "statistics",
  "not_validated",
];

const MORE: ListedNotCarried = {
  code: "more",
  message: `Only the first ${LISTED_MAX} are listed. Compare the two schemas with pg_dump.`,
  sql: null,
  blocks: false,
};

function listed({ code, message, sql, blocks = !HARMLESS_CODES.includes(code) }: NotCarried): ListedNotCarried {
  if (sql === null || sql.length <= SQL_CHARS_MAX) return { code, message, sql, blocks };
  const start = sql.slice(0, sql.lastIndexOf("\n", SQL_CHARS_MAX) + 1);
  return { code, message, sql: `${start}-- The rest is too long to show.`, blocks };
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

export function blockersOf(list: readonly ListedNotCarried[], accept: readonly string[]): ListedNotCarried[] {
  return list.filter(({ blocks, code }) => blocks && !accept.includes(code));
}

export function codesOf(items: readonly NotCarried[]): ProblemCode[] {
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
    hint: `Mend each item that blocks, as its SQL shows, and start again. To go on without that, accept ${someNames(codes)}.`,
  };
}
