/**
 * A check that reads tables held when the upstream wrote the row, but need not hold where tables are copied and written in
 * another order, and no setting turns it off. So, like a foreign key, it stays out of the destination until a cutover.
 */
import type { Connection } from "../postgres/connection";
import { quoteIdentifier, quoteName } from "../postgres/quote";
import { DdlRunner } from "./ddl-runner";
import type { TableDefinition, WithheldCheck } from "./definition-types";

const PRESENT_SQL = `
  SELECT EXISTS (SELECT FROM pg_constraint WHERE conname = $3 AND contype = 'c'
    AND CASE $1 WHEN 'TABLE' THEN conrelid = to_regclass($2) AND coninhcount = 0 ELSE contypid = to_regtype($2) END) AS present`;

export function describeWithheld({ holder, name }: WithheldCheck): string {
  return `check ${quoteIdentifier(name)} of ${quoteName(holder)}`;
}

/** For a schema that was loaded beforehand. Call it outside a transaction, so that its locks are held for a moment only. */
export async function dropWithheldChecks(destination: Connection, definition: TableDefinition): Promise<void> {
  for (const check of definition.withheldChecks ?? []) {
    const { kind, holder, name } = check;
    const { present } = await destination.row<{ present: boolean }>(PRESENT_SQL, [kind, quoteName(holder), name]);
    if (!present) continue;
    const ddl = new DdlRunner(destination, definition, {
      code: "cannot_create",
      action: `drop ${describeWithheld(check)}, which reads tables and could refuse valid rows`,
      hint: "Drop it in the destination. A cutover adds it again.",
    });
    await ddl.run([`ALTER ${kind} ${quoteName(holder)} DROP CONSTRAINT IF EXISTS ${quoteIdentifier(name)}`]);
  }
}
