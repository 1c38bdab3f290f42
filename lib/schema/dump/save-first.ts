/** SQL for a user to run, which takes rows out of the way and destroys none. No I/O. */
import { randomBytes } from "node:crypto";
import { SAVED_ROWS_SCHEMA } from "../../domain/names";
import { quoteName } from "../../postgres/quote";

const NAME_STEM_CHARS_MAX = 50;

/** `role`, in SQL spelling, gets the schema, since Tidemark puts things there too. */
export function saveFirstSql(role: string, saved: readonly { name: string; query: string }[], removal: string): string {
  const copies = saved.map(({ name, query }) => {
    const stem = name.toLowerCase().replace(/[^a-z0-9]+/g, "_");
    const copy = `${stem.slice(0, NAME_STEM_CHARS_MAX)}_${randomBytes(4).toString("hex")}`;
    return `CREATE TABLE ${quoteName({ schema: SAVED_ROWS_SCHEMA, name: copy })} AS ${query};`;
  });
  return [
    "BEGIN;",
    // So that hidden rows are an error, and are not left out of the copy.
    "SET LOCAL row_security = off;",
    `CREATE SCHEMA IF NOT EXISTS ${SAVED_ROWS_SCHEMA} AUTHORIZATION ${role};`,
    ...copies,
    removal,
    "COMMIT;",
  ].join("\n");
}
