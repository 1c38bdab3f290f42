/**
 * Users' checks, generated columns and index expressions may depend on the time zone and the search path of the upstream's
 * database. A session takes these on only for the statements that run such expressions, and then has its pinned ones again.
 *
 * pg_catalog stays first, so no user's type or table can stand in for the server's. A user's function or operator still
 * wins where its arguments fit better, so those statements give the schema of each that is no exact match. Values are
 * not affected: a time always travels with its offset, and an object's name with its schema.
 */
import { PINNED_SETTINGS, type Connection } from "./connection";
import { runPipeline } from "./pipeline";
import { quoteIdentifiers, quoteLiteral } from "./quote";

export interface Surroundings {
  timeZone: string;
  schemas: readonly string[];
}

export const PINNED_SURROUNDINGS: Surroundings = { timeZone: PINNED_SETTINGS.TimeZone, schemas: [] };

/** Those that can change what an expression gives. */
const SETTING_NAMES = `'TimeZone', 'search_path', 'DateStyle', 'IntervalStyle', 'default_text_search_config',
  'extra_float_digits', 'bytea_output'`;

function storedSettingSql(name: string, condition: string): string {
  return `(SELECT option_value FROM pg_db_role_setting, pg_options_to_table(setconfig)
    WHERE lower(option_name) = lower(${name}) AND ${condition}
      AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    ORDER BY setdatabase DESC LIMIT 1)`;
}

// The database's own settings count before those of our role. Only the session's first value shows the server's.
const SURROUNDINGS_SQL = `
  SELECT json_object_agg(name, coalesce(${storedSettingSql("name", "setrole = 0")}, reset_val)) AS settings,
    ${storedSettingSql("'search_path'", "setrole = (SELECT oid FROM pg_roles WHERE rolname = current_user)")} AS "rolePath",
    ARRAY(SELECT nspname::text FROM pg_namespace WHERE nspname = current_user) AS own
  FROM pg_settings WHERE name IN (${SETTING_NAMES})`;

interface SurroundingsRow {
  settings: Record<string, string> & { TimeZone: string; search_path: string };
  rolePath: string | null;
  own: string[];
}

function parseSearchPath(path: string): string[] {
  return [...path.matchAll(/"((?:[^"]|"")*)"|[^\s,]+/g)]
    .map(([bare, quoted]) => quoted?.replaceAll('""', '"') ?? bare.replace(/[A-Z]/g, (letter) => letter.toLowerCase()))
    .filter(Boolean);
}

/** By name, for statements that are the user's throughout and so need no pinned setting. */
export async function readExpressionSettings(connection: Connection): Promise<Record<string, string>> {
  return (await connection.row<SurroundingsRow>(SURROUNDINGS_SQL)).settings;
}

export async function readSurroundings(connection: Connection): Promise<Surroundings> {
  const { settings, rolePath, own } = await connection.row<SurroundingsRow>(SURROUNDINGS_SQL);
  const path = parseSearchPath(`${settings.search_path},${rolePath ?? ""}`);
  return {
    timeZone: settings.TimeZone,
    schemas: [...new Set(path.flatMap((name) => (name === "$user" ? own : name)))],
  };
}

const given = new WeakMap<Connection, () => Surroundings>();

/** A connection that was given none keeps its pinned settings throughout. */
export function setSurroundings(connection: Connection, current: () => Surroundings): void {
  given.set(connection, current);
}

/** `thenPath` is searched last. */
export function surroundingsOf(connection: Connection, thenPath: string | null = null): Surroundings {
  const { timeZone, schemas } = given.get(connection)?.() ?? PINNED_SURROUNDINGS;
  return { timeZone, schemas: [...schemas, ...parseSearchPath(thenPath ?? "")] };
}

function searchPathOf(schemas: readonly string[]): string {
  return quoteIdentifiers([PINNED_SETTINGS.search_path, ...schemas]);
}

/** Holds until the end of the transaction, unless it is for the `session`. */
export function enterSql(
  { timeZone, schemas }: Surroundings,
  scope: "transaction" | "session" = "transaction",
): string {
  const isLocal = String(scope === "transaction");
  return `SELECT pg_catalog.set_config('search_path', ${quoteLiteral(searchPathOf(schemas))}, ${isLocal}),
    pg_catalog.set_config('TimeZone', ${quoteLiteral(timeZone)}, ${isLocal})`;
}

export function leaveSql(scope: "transaction" | "session" = "transaction"): string {
  return enterSql(PINNED_SURROUNDINGS, scope);
}

/** Runs one statement in the connection's surroundings, in one round trip, and gives its number of rows. */
export async function executeSurrounded(connection: Connection, sql: string): Promise<number> {
  const statements = [enterSql(surroundingsOf(connection)), sql, leaveSql()].map((one) => ({ sql: one }));
  return (await runPipeline(connection, statements))[1] ?? 0;
}
