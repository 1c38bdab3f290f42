/**
 * The server records nothing of what a function's text uses, yet checks and indexes run such functions while rows are
 * written. So every word of the text, in strings and comments too, is looked up as a name. Finding too much makes a few
 * needless objects, and no wrong row.
 */
import type { Connection } from "../../postgres/connection";
import { readSurroundings } from "../../postgres/surroundings";
import type { FunctionBody } from "./objects";
import { FIRST_USER_OID } from "./sql";
import type { Address } from "./table-body";

const IDENTIFIER = String.raw`"(?:[^"\n]|"")+"|[\p{L}_][\p{L}\p{N}_$]*`;
const NAME = new RegExp(String.raw`(?:(${IDENTIFIER})\s*\.\s*)?(${IDENTIFIER}|[-+*/<>=~!@#%^&|?]+)`, "gu");

function unquote(identifier: string): string {
  if (identifier.startsWith('"')) return identifier.slice(1, -1).replaceAll('""', '"');
  return identifier.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

function namesIn(text: string): { schema: string | null; name: string }[] {
  return [...text.matchAll(NAME)].map(([, schema, name = ""]) => ({
    schema: schema ? unquote(schema) : null,
    name: unquote(name),
  }));
}

// An operator that the server has too, such as =, counts only where the function takes its left operand's type.
const LOOK_UP_SQL = `
  SELECT concat(catalog, ' ', found.oid) AS address, makeable, word.schema IS NULL AS bare
  FROM (SELECT DISTINCT * FROM unnest($1::name[], $2::name[]) word (schema, name)) word, LATERAL (
    SELECT 'pg_proc', oid, pronamespace, true FROM pg_proc WHERE proname = word.name AND prorettype <> 'trigger'::regtype
    UNION ALL SELECT 'pg_type', oid, typnamespace, true FROM pg_type WHERE typname = word.name AND typrelid = 0
    UNION ALL SELECT 'pg_class', oid, relnamespace, relkind IN ('S', 'c') FROM pg_class WHERE relname = word.name
    UNION ALL SELECT 'pg_collation', oid, collnamespace, true FROM pg_collation WHERE collname = word.name
    UNION ALL SELECT 'pg_ts_config', oid, cfgnamespace, true FROM pg_ts_config WHERE cfgname = word.name
    UNION ALL SELECT 'pg_ts_dict', oid, dictnamespace, true FROM pg_ts_dict WHERE dictname = word.name
    UNION ALL SELECT 'pg_operator', oid, oprnamespace, true FROM pg_operator WHERE oprname = word.name AND oprcode <> 0
      AND (NOT EXISTS (SELECT FROM pg_operator WHERE oprname = word.name AND oid < ${String(FIRST_USER_OID)})
           OR oprleft >= ${String(FIRST_USER_OID)} AND (SELECT oprleft = ANY (proargtypes) FROM pg_proc WHERE oid = $4))
  ) found (catalog, oid, namespace, makeable)
  JOIN pg_namespace n ON n.oid = namespace
  WHERE found.oid >= ${String(FIRST_USER_OID)} AND (n.nspname = word.schema OR word.schema IS NULL AND n.nspname = ANY ($3::name[]))
  ORDER BY 1`;

/** A table's name counts only in a text that may hold a query. */
const MAY_QUERY = /\b(from|table)\b/i;
/** The name of the table may be computed, or be one of the server's. */
const READS_UNSEEN_TABLE = /\bexecute\b|\b(from|join)\s+(pg_|information_schema\b)/i;

export interface BodyReferences {
  addresses: Address[];
  readsTables: boolean;
  /** What the function must be given so that its bare names resolve in any session. Null where it needs nothing. */
  searchPath: string[] | null;
}

export async function findBodyReferences(
  connection: Connection,
  { oid, schema }: { oid: number; schema: string },
  body: FunctionBody,
): Promise<BodyReferences> {
  const searchPath =
    body.searchPath === null
      ? [...new Set([...(await readSurroundings(connection)).schemas, schema])]
      : namesIn(body.searchPath).map(({ name }) => name);
  const names = namesIn(body.source);
  const found = await connection.rows<{ address: Address; makeable: boolean; bare: boolean }>(LOOK_UP_SQL, [
    names.map((word) => word.schema),
    names.map((word) => word.name),
    searchPath,
    oid,
  ]);
  return {
    addresses: found.filter(({ makeable }) => makeable).map(({ address }) => address),
    readsTables:
      READS_UNSEEN_TABLE.test(body.source) || (MAY_QUERY.test(body.source) && found.some(({ makeable }) => !makeable)),
    searchPath: body.searchPath === null && found.some(({ bare }) => bare) ? searchPath : null,
  };
}
