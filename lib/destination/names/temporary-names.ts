import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import { runDdl } from "../../schema/ddl/ddl-observer";
import { temporaryName } from "../../schema/ddl/renames";
import type { DestinationDefinition } from "../../schema/read/definition-types";

/** For each partition, the table that is above it with `depth` others between; null where there is none. */
export async function readParentNames(
  connection: Connection,
  places: readonly { partition: QualifiedName; depth: number }[],
): Promise<(QualifiedName | null)[]> {
  if (places.length === 0) return [];
  const rows = await connection.rows<{ parent: QualifiedName | null }>(
    `SELECT (SELECT json_build_object('schema', nspname, 'name', relname)
             FROM pg_partition_ancestors(to_regclass(name)) WITH ORDINALITY above (oid, level)
             JOIN pg_class c ON c.oid = above.oid JOIN pg_namespace n ON n.oid = relnamespace WHERE level = depth + 2) AS parent
     FROM unnest($1::text[], $2::int[]) WITH ORDINALITY given (name, depth, place) ORDER BY place`,
    [places.map(({ partition }) => quoteName(partition)), places.map(({ depth }) => depth)],
  );
  return rows.map(({ parent }) => parent);
}

/** The quoted names that a table and its indexes take up in their schema. */
export function namesOf(definition: DestinationDefinition): string[] {
  return [definition, ...definition.indexes].map(({ name }) => quoteName({ schema: definition.schema, name }));
}

/**
 * Gives a table and its indexes temporary names in place of any that are `wanted`, in the caller's transaction. Gives the
 * definition that then describes it, from which its own schema change goes on.
 */
export async function vacateNames(
  connection: Connection,
  definition: DestinationDefinition,
  wanted: ReadonlySet<string>,
): Promise<DestinationDefinition> {
  const vacate = async (kind: "TABLE" | "INDEX", name: string): Promise<string> => {
    const present = quoteName({ schema: definition.schema, name });
    if (!wanted.has(present)) return name;
    const temporary = temporaryName(definition.oid, name);
    await runDdl(connection, [`ALTER ${kind} IF EXISTS ${present} RENAME TO ${quoteIdentifier(temporary)}`]);
    return temporary;
  };
  if (!namesOf(definition).some((name) => wanted.has(name))) return definition;
  const indexes = [];
  for (const index of definition.indexes) indexes.push({ ...index, name: await vacate("INDEX", index.name) });
  return { ...definition, indexes, name: await vacate("TABLE", definition.name) };
}
