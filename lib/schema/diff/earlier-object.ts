import type { Prerequisite, TableDefinition } from "../read/definition-types";

/** The same upstream object in an earlier definition. OIDs say nothing once the table is another. */
export function earlierOf(
  object: Prerequisite,
  definition: TableDefinition,
  previous: TableDefinition | undefined,
): Prerequisite | undefined {
  if (previous?.oid !== definition.oid) return undefined;
  return previous.prerequisites.find(({ kind, oid }) => kind === object.kind && oid === object.oid);
}
