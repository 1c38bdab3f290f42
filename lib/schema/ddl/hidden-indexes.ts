/** Indexes that a table gets under its hidden name, each in a transaction of its own, so that none is built twice. */
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import type { DestinationDefinition, IndexDefinition } from "../read/definition-types";
import { finisherFor } from "./create-table";
import { needsItsName } from "./self-references";
import { addIndexSql } from "./table-ddl";

/** Not those that may need the table's own name. */
export function indexesForHidden(definition: DestinationDefinition): IndexDefinition[] {
  return definition.indexes.filter(
    (index) =>
      index.kind === "primary key" || !needsItsName({ ...definition, columns: [], checks: [], indexes: [index] }),
  );
}

/** Call outside a transaction. Gives whether there was something to build. */
export async function addIndexUnlessBuilt(
  destination: Connection,
  definition: DestinationDefinition,
  hidden: QualifiedName,
  index: IndexDefinition,
): Promise<boolean> {
  const statements = addIndexSql(hidden, index);
  const isBuilt = await destination.execute(
    "SELECT FROM pg_index WHERE indrelid = to_regclass($1) AND indexrelid = to_regclass($2)",
    [quoteName(hidden), quoteName({ ...hidden, name: index.name })],
  );
  if (isBuilt || statements.length === 0) return false;
  await destination.transaction(() => finisherFor(destination, definition).run(statements));
  return true;
}
