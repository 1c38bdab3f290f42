/** A table's two sides. Whatever writes or reads the destination's takes it from here, never from the upstream's definition. */
import { quoteName } from "../postgres/quote";
import { changesNames, SAME_NAMES, type Naming } from "../rules/naming";
import { renameDefinition, renameObject } from "../rules/rename";
import type { Restriction } from "../rules/restriction";
import { temporaryName } from "../schema/ddl/renames";
import { lineOf } from "../schema/read/ancestors";
import type { DestinationDefinition, TableDefinition } from "../schema/read/definition-types";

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

/** The table and those above it. Their indexes and sequences keep their names, and routines their text. */
export function underTemporaryNames(definition: DestinationDefinition): DestinationDefinition {
  const tables = lineOf(definition);
  const naming: Naming = {
    ...SAME_NAMES,
    aliases: new Map(
      tables.map((table) => {
        const name = temporaryName("stand-in", table.oid);
        return [quoteName(table), { schema: table.schema, name, stem: name }];
      }),
    ),
    keywords: new Set(tables.map(({ schema }) => schema)),
  };
  const prerequisites = definition.prerequisites.map((one) => (one.table ? renameObject(one, naming) : one));
  return { ...project(definition, naming), prerequisites };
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
