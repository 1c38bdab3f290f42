import type { Connection } from "../../postgres/connection";
import type { Statement } from "../../postgres/pipeline";
import { quoteIdentifier } from "../../postgres/quote";
import { underGrantPolicy } from "../../schema/ddl/default-grants";

/** Asks first, because CREATE SCHEMA IF NOT EXISTS needs its privilege even where the schema exists. */
export async function createSchemasStatements(writer: Connection, schemas: readonly string[]): Promise<Statement[]> {
  if (schemas.length === 0) return [];
  const missing = await writer.rows<{ name: string }>(
    "SELECT unnest($1::name[]) AS name EXCEPT SELECT nspname FROM pg_namespace",
    [schemas],
  );
  return missing.map(({ name }) => ({ sql: underGrantPolicy(writer, `CREATE SCHEMA ${quoteIdentifier(name)}`) }));
}
