/** A table's two sides. Whatever writes or reads the destination's takes it from here, never from the upstream's definition. */
import { quoteName, type QualifiedName } from "../postgres/quote";
import { changesNames, SAME_NAMES, type Naming } from "../rules/naming";
import { renameDefinition, renameObject } from "../rules/rename";
import type { Restriction } from "../rules/restriction";
import { withoutSelfReferences } from "../schema/ddl/self-references";
import { lineOf } from "../schema/read/ancestors";
import type { DestinationDefinition, TableBody, TableDefinition } from "../schema/read/definition-types";

export interface Mapping {
  /** By a column's name upstream, its name in the destination. One that is absent does not arrive. */
  columns: ReadonlyMap<string, string>;
  /** The destination may have a deleted row under the key of a new one. */
  keepsDeleted: boolean;
}

/** `arriving` is the upstream's definition less what its restriction keeps out, so only its names are left to change. */
export function project(arriving: TableDefinition, naming: Naming): DestinationDefinition {
  return (changesNames(naming) ? renameDefinition(arriving, naming) : arriving) as DestinationDefinition;
}

/**
 * The table and the nearest of those above it under `names`, and linked to no other table that readers use. Their indexes
 * and sequences keep their names, and routines their text. What needs a table's own name is left out.
 */
export function asStandIn(definition: DestinationDefinition, names: readonly QualifiedName[]): DestinationDefinition {
  const line = lineOf(definition);
  const aliases = new Map(
    line.flatMap((table, level) => {
      const alias = names[level];
      return alias ? [[quoteName(table), { schema: alias.schema, name: alias.name, stem: alias.name }] as const] : [];
    }),
  );
  const naming: Naming = { ...SAME_NAMES, aliases, keywords: new Set([...line, ...names].map(({ schema }) => schema)) };
  const top = line[names.length - 1];
  // A partition's identity is its parent's.
  const apart = <Body extends TableBody>(table: Body): Body =>
    table.oid === top?.oid && table.partitionOf
      ? { ...table, partitionOf: null, columns: table.columns.map((column) => ({ ...column, identity: null })) }
      : table;
  const bare = withoutSelfReferences(definition);
  const prerequisites = bare.prerequisites
    .filter((one) => !one.onlyAbove || aliases.has(quoteName(one)))
    .map((one) => (one.table ? renameObject({ ...one, table: apart(one.table) }, naming) : one));
  return { ...project(apart(bare), naming), prerequisites, inheritanceChildren: [] };
}

export function mappingOf(arriving: TableDefinition, restriction: Restriction | undefined): Mapping {
  const columns = new Map(arriving.columns.map(({ name }) => [name, name]));
  return { columns, keepsDeleted: restriction?.keepsDeleted ?? false };
}

/** The destination's names of upstream columns. Empty unless all of them arrive, since a part of a key is no key. */
export function mapKey({ columns }: Mapping, upstreamKey: readonly string[]): string[] {
  const key = upstreamKey.flatMap((name) => columns.get(name) ?? []);
  return key.length === upstreamKey.length ? key : [];
}

/** The upstream's names of destination columns, in their order. */
export function sourcesOf({ columns }: Mapping, destinationColumns: readonly string[]): string[] {
  const sources = new Map([...columns].map(([upstream, destination]) => [destination, upstream]));
  return destinationColumns.map((name) => {
    const source = sources.get(name);
    if (source === undefined) throw new RangeError(`no upstream column is mapped to ${name}`);
    return source;
  });
}
