import { randomBytes } from "node:crypto";
import type { TableDefinition } from "../catalog/definition";
import type { Connection } from "../postgres/connection";
import { quoteIdentifier, quoteName } from "../postgres/quote";

/** The quoted names that a table and its indexes take up in their schema. */
export function namesOf(definition: TableDefinition): string[] {
  return [definition, ...definition.indexes].map(({ name }) => quoteName({ schema: definition.schema, name }));
}

/**
 * Gives a table and its indexes passing names in place of any that are `wanted`, in the caller's transaction. Gives the
 * definition that then describes it, from which its own reshape goes on.
 */
export async function standAside(
  connection: Connection,
  definition: TableDefinition,
  wanted: ReadonlySet<string>,
): Promise<TableDefinition> {
  const vacate = async (kind: "TABLE" | "INDEX", name: string): Promise<string> => {
    const present = quoteName({ schema: definition.schema, name });
    if (!wanted.has(present)) return name;
    const passing = `_tidemark_renaming_${randomBytes(6).toString("hex")}`;
    await connection.execute(`ALTER ${kind} IF EXISTS ${present} RENAME TO ${quoteIdentifier(passing)}`);
    return passing;
  };
  const indexes = [];
  for (const index of definition.indexes) indexes.push({ ...index, name: await vacate("INDEX", index.name) });
  return { ...definition, indexes, name: await vacate("TABLE", definition.name) };
}
