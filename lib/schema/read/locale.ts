/** A database's default locale, which decides order, case folding, and with them unique indexes and generated values. */
import type { NotCarried } from "../../domain/jobs/cutover";
import { allowLocaleChange } from "../../domain/jobs/remedy";
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";

export interface Locale {
  provider: "libc" | "icu" | "builtin";
  /** ICU's or the builtin provider's. */
  name: string | null;
  rules: string | null;
  collate: string;
  ctype: string;
  encoding: string;
}

// The columns came with 15 and 16, and one was renamed in 17.
const LOCALE_SQL = `
  SELECT CASE fields ->> 'datlocprovider' WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END AS provider,
    coalesce(fields ->> 'datlocale', fields ->> 'daticulocale') AS name, nullif(fields ->> 'daticurules', '') AS rules,
    datcollate::text AS collate, datctype::text AS ctype, pg_encoding_to_char(encoding) AS encoding
  FROM pg_database d, to_jsonb(d) fields WHERE datname = current_database()`;

/** ICU's older keywords and their values, as a language tag spells them. PostgreSQL 15 stores a name as it was typed. */
const TAG_WORDS = new Map(
  Object.entries({
    collation: "co",
    colalternate: "ka",
    colbackwards: "kb",
    colcaselevel: "kc",
    colcasefirst: "kf",
    colnormalization: "kk",
    colnumeric: "kn",
    colreorder: "kr",
    colstrength: "ks",
    phonebook: "phonebk",
    traditional: "trad",
    dictionary: "dict",
    primary: "level1",
    secondary: "level2",
    tertiary: "level3",
    yes: "true",
    no: "false",
  }),
);

const NAME_STEM_CHARS_MAX = 14;

/** The code set only follows the encoding, except that C with one knows letters beyond ASCII. */
function plainLibcName(name: string): string {
  const lower = name.toLowerCase().replace(/^posix\b/, "c");
  return lower.startsWith("c.") ? lower.replaceAll("-", "") : lower.replace(/\.[^@]*/, "").replace(/@euro$/, "");
}

function plainIcuName(name: string): string {
  const [base = "", keywords] = name.toLowerCase().split("@");
  const language = base.replace(/\..*/, "").replaceAll("_", "-");
  const words = keywords?.split(/[;=]/).map((word) => TAG_WORDS.get(word) ?? word);
  const tag = [language.replace(/^(root\b|$)/, "und"), ...(words ? ["u", ...words] : [])].join("-");
  try {
    return Intl.getCanonicalLocales(tag).join();
  } catch {
    return tag;
  }
}

/** The builtin provider's C is the C library's. Text search goes by LC_CTYPE under every provider. */
function behaviourOf({ provider, name, rules, collate, ctype }: Locale): string {
  const own = provider === "icu" ? `icu ${plainIcuName(name ?? "")}` : `builtin ${plainLibcName(name ?? "")}`;
  const [order, letters] =
    provider === "libc" ? [collate, ctype].map(plainLibcName) : own === "builtin c" ? ["c", "c"] : [own, own];
  return JSON.stringify([order, letters, rules, plainLibcName(ctype)]);
}

export function isSameLocale(a: Locale, b: Locale): boolean {
  return behaviourOf(a) === behaviourOf(b);
}

function describe({ provider, name, rules, collate, ctype }: Locale): string {
  if (provider === "libc") return collate === ctype ? collate : `LC_COLLATE ${collate} with LC_CTYPE ${ctype}`;
  return `${provider === "icu" ? "ICU" : provider} ${String(name)}${rules ? ` (rules ${rules})` : ""} with LC_CTYPE ${ctype}`;
}

/** The options of CREATE DATABASE on a server of version `major`. Null where that version has no such locale. */
export function localeOptionsSql(locale: Locale, major: number): string | null {
  const { provider, name, rules, ctype, encoding } = locale;
  const option = (keyword: string, value: string | null): string[] =>
    value === null ? [] : [`${keyword} ${quoteLiteral(value)}`];
  const icu = rules ? "icuRules" : "databaseLocaleProviders";
  const builtin = name === "PG_UNICODE_FAST" ? "unicodeFastLocale" : "builtinLocales";
  if (provider !== "libc" && !supports(major, provider === "icu" ? icu : builtin)) {
    const asLibc: Locale = { ...locale, provider: "libc", name: null, collate: "C" };
    return isSameLocale(locale, asLibc) ? localeOptionsSql(asLibc, major) : null;
  }
  return [
    "TEMPLATE template0",
    ...option("ENCODING", encoding),
    ...option("LC_COLLATE", locale.collate),
    ...option("LC_CTYPE", ctype),
    ...(supports(major, "databaseLocaleProviders") ? [`LOCALE_PROVIDER ${provider}`] : []),
    ...option(provider === "icu" ? "ICU_LOCALE" : "BUILTIN_LOCALE", name),
    ...option("ICU_RULES", rules),
  ].join(" ");
}

export interface LocaleChange {
  message: string;
  /** Makes a database that fits beside the destination. Null where its server is too old for that. */
  sql: string | null;
}

export async function findLocaleChange(upstream: Connection, destination: Connection): Promise<LocaleChange | null> {
  const [from, to] = await Promise.all([upstream.row<Locale>(LOCALE_SQL), destination.row<Locale>(LOCALE_SQL)]);
  if (isSameLocale(from, to)) return null;
  const options = localeOptionsSql(from, destination.major);
  // Cut by characters, of up to four bytes each, where the suffix would not fit into a name.
  const { database, role } = await destination.row<{ database: string; role: string }>(
    `SELECT CASE WHEN octet_length(own) > 59 THEN left(own, $1) ELSE own END || '_new' AS database, current_user AS role
     FROM CAST(current_database() AS text) own`,
    [NAME_STEM_CHARS_MAX],
  );
  return {
    message: `The upstream's locale is ${describe(from)}, and the destination's is ${describe(to)}. That changes the order of text, lower() and upper(), unique indexes and generated values.`,
    sql:
      options &&
      `CREATE DATABASE ${quoteIdentifier(database)} OWNER ${quoteIdentifier(role)} ${options};\n-- Then make that database the destination of a new source.`,
  };
}

/** For a cutover's list. */
export async function listLocaleChange(
  upstream: Connection,
  destination: Connection,
  source: { name: string; allow_locale_change: boolean },
): Promise<NotCarried[]> {
  const change = await findLocaleChange(upstream, destination);
  if (!change) return [];
  const item = { code: "locale", ...change } as const;
  return [
    source.allow_locale_change
      ? { ...item, blocks: false }
      : { ...item, blocks: true, remedy: allowLocaleChange(source.name) },
  ];
}
