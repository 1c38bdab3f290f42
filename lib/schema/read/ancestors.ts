import type { TableBody, TableDefinition } from "./definition-types";

/** The partitioned tables above a table, nearest first. */
export function ancestorsOf(definition: TableDefinition): TableBody[] {
  const above = ({ partitionOf }: TableBody): TableBody[] => {
    const parent = definition.prerequisites.find(({ table }) => table && table.oid === partitionOf?.oid)?.table;
    return parent ? [parent, ...above(parent)] : [];
  };
  return above(definition);
}

export function lineOf(definition: TableDefinition): TableBody[] {
  return [definition, ...ancestorsOf(definition)];
}
