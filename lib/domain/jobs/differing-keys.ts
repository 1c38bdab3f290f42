/** The keys that a verification names, and what they leave unsaid. Apart from verify.ts, which brings Zod along. */
import { formatCount } from "../format";
import type { TableVerification } from "./verify";

/** Keys are users' data, which the store keeps, so there are few and they are short. */
export const KEYS_PER_TABLE_MAX = 10;
export const KEY_COLUMNS_MAX = 8;
export const KEY_VALUE_CHARS_MAX = 100;
export const TABLES_WITH_KEYS_MAX = 100;

/** Ends a value that is too long with an ellipsis. Counts characters as PostgreSQL does. */
export function shortKeyValue(value: string): string {
  const characters = Array.from(value);
  return characters.length > KEY_VALUE_CHARS_MAX ? `${characters.slice(0, KEY_VALUE_CHARS_MAX).join("")}…` : value;
}

/** Null where the keys are those of all the rows that differ. */
export function describeUnnamedRows(verification: TableVerification): string | null {
  const { equal, differing_keys: keys, upstream_rows, destination_rows } = verification;
  if (equal !== false || (keys.length > 0 && keys.length < KEYS_PER_TABLE_MAX)) return null;
  const lacking = (upstream_rows ?? 0) - (destination_rows ?? 0);
  // An archive's surplus is no difference, and none of its keys is extra.
  const countMin = keys.some(({ difference }) => difference === "extra") ? Math.abs(lacking) : lacking;
  const named = keys.length === 0 ? "No row is named" : `Only ${keys.length} rows are named`;
  const others =
    countMin > keys.length
      ? `, of at least ${formatCount(countMin)} that differ`
      : keys.length > 0
        ? ", and more may differ"
        : "";
  return `${named}${others}. A preview of a refresh counts them all.`;
}
