import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import { runDdl } from "../../schema/ddl/ddl-observer";
import { isTemporaryName, renameSql, temporaryName } from "../../schema/ddl/renames";
import { ancestorsOf } from "../../schema/read/ancestors";
import type { DestinationDefinition, TableBody } from "../../schema/read/definition-types";

/** `names` are quoted. */
export async function isAnyTaken(connection: Connection, names: readonly string[]): Promise<boolean> {
  const sql = "SELECT FROM unnest($1::text[]) name WHERE to_regclass(name) IS NOT NULL";
  return (await connection.execute(sql, [names])) > 0;
}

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
export function namesOf(definition: TableBody): string[] {
  return [definition, ...definition.indexes].map(({ name }) => quoteName({ schema: definition.schema, name }));
}

/** The quoted names that the indexes of a table and of its parents leave free in a change. */
export function indexNamesGivenUp(from: DestinationDefinition, to: DestinationDefinition): Set<string> {
  const indexesOf = (table: TableBody): string[] =>
    namesOf({ ...table, indexes: table.indexes.filter(({ name }) => !isTemporaryName(name)) }).slice(1);
  const lostBy = (table: TableBody, next: TableBody): string[] =>
    indexesOf(table).filter((name) => !namesOf(next).includes(name));
  const parents = ancestorsOf(to);
  const ofParents = ancestorsOf(from).flatMap((parent) => {
    const next = parents.find(({ oid }) => oid === parent.oid);
    // Of a parent that the table leaves, it is only known which names the new ones have.
    return next ? lostBy(parent, next) : indexesOf(parent).filter((name) => parents.flatMap(namesOf).includes(name));
  });
  return new Set([...lostBy(from, to), ...ofParents]);
}

/** Gives a partitioned table a temporary name, unless it has one. Gives that name. */
export async function vacateParentName(
  connection: Connection,
  oid: number,
  present: QualifiedName,
): Promise<QualifiedName> {
  if (isTemporaryName(present.name)) return present;
  const temporary = { schema: present.schema, name: temporaryName("parent", oid, quoteName(present)) };
  await runDdl(connection, renameSql("TABLE", present, temporary));
  return temporary;
}

const IS_INDEX_ABOVE_SQL = `SELECT FROM pg_index
  WHERE indexrelid = to_regclass($1) AND indrelid IN (SELECT pg_partition_ancestors(to_regclass($2)))`;

/**
 * Gives a table, its indexes and its parents' indexes temporary names in place of any that are `wanted`, in the caller's
 * transaction. Gives the definition that then describes it, from which its own schema change goes on.
 */
export async function vacateNames(
  connection: Connection,
  definition: DestinationDefinition,
  wanted: ReadonlySet<string>,
): Promise<DestinationDefinition> {
  const vacate = async (kind: "TABLE" | "INDEX", table: TableBody, name: string): Promise<string> => {
    const present = quoteName({ schema: table.schema, name });
    if (!wanted.has(present)) return name;
    const temporary = temporaryName(table.oid, name);
    // A sibling may have freed a parent's name already, and another index may have it by now.
    if (table === definition || (await connection.execute(IS_INDEX_ABOVE_SQL, [present, quoteName(definition)])) > 0)
      await runDdl(connection, [`ALTER ${kind} IF EXISTS ${present} RENAME TO ${quoteIdentifier(temporary)}`]);
    return temporary;
  };
  const vacateIndexes = async (table: TableBody): Promise<TableBody["indexes"]> => {
    const indexes = [];
    for (const index of table.indexes) indexes.push({ ...index, name: await vacate("INDEX", table, index.name) });
    return indexes;
  };
  if (wanted.size === 0) return definition;
  const parents = ancestorsOf(definition);
  const prerequisites = [];
  for (const one of definition.prerequisites) {
    const parent = parents.find((table) => table === one.table);
    prerequisites.push(parent ? { ...one, table: { ...parent, indexes: await vacateIndexes(parent) } } : one);
  }
  const indexes = await vacateIndexes(definition);
  return { ...definition, prerequisites, indexes, name: await vacate("TABLE", definition, definition.name) };
}
