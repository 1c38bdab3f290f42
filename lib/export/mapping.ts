/** A table's two sides. Whatever writes or reads the destination's takes it from here, never from the upstream's definition. */
import type { QualifiedName } from "../postgres/quote";
import type { DestinationDefinition, TableDefinition } from "../schema/read/definition-types";

export interface Mapping {
  /** By a column's name upstream, its name in the destination. One that is absent does not arrive. */
  columns: ReadonlyMap<string, string>;
}

export interface Projection {
  destination: DestinationDefinition;
  mapping: Mapping;
}

export function projectName({ schema, name }: QualifiedName): QualifiedName {
  return { schema, name };
}

/** The identity: the destination has the upstream's table as it is. */
export function project(upstream: TableDefinition): Projection {
  return {
    destination: upstream as DestinationDefinition,
    mapping: { columns: new Map(upstream.columns.map(({ name }) => [name, name])) },
  };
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
