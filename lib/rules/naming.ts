/** Where `destination_schemas` and `as` put the upstream's objects. */
import { aliasOf, destinationSchemaOf, fitsName, type SourceRules } from "../domain/source/rules";
import { identifierOf, tokensOf } from "../domain/sql-text";
import type { Connection } from "../postgres/connection";
import { quoteName, type QualifiedName } from "../postgres/quote";
import { jsonListSql, relationNameSql } from "../schema/read/sql";

export interface Naming {
  schemas: SourceRules["schemas"];
  /** By quoted name: tables with an `as`, and their sequences. `stem` is what the names of a table's parts begin with. */
  aliases: ReadonlyMap<string, QualifiedName & { stem: string }>;
  /** The quoted names of extensions' objects in mapped schemas. A database has an extension once, so they stay. */
  shared: ReadonlySet<string>;
  /** The words that the server quotes when it prints a name. */
  keywords: ReadonlySet<string>;
}

export const SAME_NAMES: Naming = { schemas: {}, aliases: new Map(), shared: new Set(), keywords: new Set() };

export function changesNames({ schemas, aliases }: Naming): boolean {
  return aliases.size > 0 || Object.keys(schemas).length > 0;
}

export function nameIn(naming: Naming, object: QualifiedName): QualifiedName {
  const quoted = quoteName(object);
  const { schema, name } = naming.aliases.get(quoted) ?? object;
  const isPlaced = naming.aliases.has(quoted) || naming.shared.has(quoted);
  return { schema: isPlaced ? schema : destinationSchemaOf(naming, schema), name };
}

/** `orders_pkey` becomes `sales_pkey`, so that two tables of one name fit in one schema under different aliases. */
export function partNameIn(alias: { name: string; stem: string } | undefined, name: string): string {
  if (!alias || !name.startsWith(`${alias.stem}_`)) return name;
  const renamed = alias.name + name.slice(alias.stem.length);
  return fitsName(renamed) ? renamed : name;
}

// An alias goes with the rule's name. While no table has that, it stays with the one that had it.
const ALIASED_SQL = `
  SELECT place::int, ${relationNameSql("c.oid")} AS table, c.relname = wanted.name AS "hasName",
    ${jsonListSql(
      relationNameSql("objid"),
      "objid",
      `pg_depend JOIN pg_sequence ON seqrelid = objid
       WHERE classid = 'pg_class'::regclass AND (refclassid, refobjid) = (classid, c.oid) AND deptype IN ('a', 'i')`,
    )} AS sequences
  FROM unnest($1::name[], $2::name[], $3::oid[]) WITH ORDINALITY wanted (schema, name, oid, place)
  JOIN pg_class c ON c.relkind IN ('r', 'p') AND c.oid = coalesce((
    SELECT r.oid FROM pg_class r JOIN pg_namespace n ON n.oid = relnamespace
    WHERE (nspname, relname) = (wanted.schema, wanted.name) AND relkind IN ('r', 'p')), wanted.oid)
  ORDER BY "hasName"`;

async function readAliases(connection: Connection, rules: SourceRules): Promise<Naming["aliases"]> {
  const aliases = new Map<string, QualifiedName & { stem: string }>();
  const aliased = rules.bound.filter(({ rule }) => rule.as !== undefined);
  if (aliased.length === 0) return aliases;
  const rows = await connection.rows<{ place: number; table: QualifiedName; sequences: QualifiedName[] }>(
    ALIASED_SQL,
    (["schema", "name", "oid"] as const).map((field) => aliased.map((bound) => bound[field])),
  );
  for (const { place, table, sequences } of rows) {
    const bound = aliased[place - 1];
    const alias = { ...aliasOf(rules, bound?.rule.as ?? "", table.schema), stem: bound?.name ?? "" };
    aliases.set(quoteName(table), alias);
    for (const sequence of sequences)
      aliases.set(quoteName(sequence), { ...alias, name: partNameIn(alias, sequence.name) });
  }
  return aliases;
}

async function readShared(connection: Connection, schemas: readonly string[]): Promise<Naming["shared"]> {
  if (schemas.length === 0) return new Set();
  const rows = await connection.rows<{ identity: string }>(
    `SELECT identity FROM pg_extension e JOIN pg_depend ON (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'e'),
       pg_identify_object(classid, objid, 0) WHERE (parse_ident(schema))[1] = ANY ($1::text[])`,
    [schemas],
  );
  return new Set(
    rows.map(({ identity }) => {
      const [schema, , name] = tokensOf(identity);
      return quoteName({ schema: identifierOf(schema) ?? "", name: identifierOf(name) ?? name?.text ?? "" });
    }),
  );
}

export async function readNaming(connection: Connection, rules: SourceRules): Promise<Naming> {
  const { schemas } = rules;
  const naming = { ...SAME_NAMES, schemas, aliases: await readAliases(connection, rules) };
  if (!changesNames(naming)) return SAME_NAMES;
  const keywords = await connection.rows<{ word: string }>("SELECT word FROM pg_get_keywords() WHERE catcode <> 'U'");
  const shared = await readShared(connection, Object.keys(schemas));
  return { ...naming, shared, keywords: new Set(keywords.map(({ word }) => word)) };
}
