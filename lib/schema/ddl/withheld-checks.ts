/**
 * A check that reads tables held when the upstream wrote the row, but need not hold where tables are copied and written in
 * another order, and no setting turns it off. So, like a foreign key, it stays out of the destination until a cutover.
 */
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import type { DestinationDefinition, WithheldCheck } from "../read/definition-types";
import { DdlRunner } from "./ddl-runner";

const STATE_SQL = `
  SELECT convalidated AS validated, coninhcount > 0 AS inherited FROM pg_constraint WHERE conname = $3 AND contype = 'c'
    AND CASE $1 WHEN 'TABLE' THEN conrelid = to_regclass($2) ELSE contypid = to_regtype($2) END`;

interface CheckState {
  validated: boolean;
  inherited: boolean;
}

/** Null where the destination lacks it. */
export async function readCheckState(
  destination: Connection,
  { kind, holder, name }: WithheldCheck,
): Promise<CheckState | null> {
  return (await destination.rows<CheckState>(STATE_SQL, [kind, quoteName(holder), name]))[0] ?? null;
}

export function alterHolderSql({ kind, holder }: WithheldCheck): string {
  return `ALTER ${kind} ${quoteName(holder)}`;
}

export function describeWithheld({ holder, name }: WithheldCheck): string {
  return `check ${quoteIdentifier(name)} of ${quoteName(holder)}`;
}

/** For a schema that was loaded beforehand. Call it outside a transaction, so that its locks are held for a moment only. */
export async function dropWithheldChecks(destination: Connection, definition: DestinationDefinition): Promise<void> {
  for (const check of definition.withheldChecks ?? []) {
    // An inherited one goes with its parent's.
    if ((await readCheckState(destination, check))?.inherited !== false) continue;
    const ddl = new DdlRunner(destination, definition, {
      code: "cannot_create",
      action: `drop ${describeWithheld(check)}, which reads tables and could refuse valid rows`,
      hint: "Drop it in the destination. A cutover adds it again.",
    });
    await ddl.run([`${alterHolderSql(check)} DROP CONSTRAINT IF EXISTS ${quoteIdentifier(check.name)}`]);
  }
}
