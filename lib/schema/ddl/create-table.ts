import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName } from "../../postgres/quote";
import type { DestinationDefinition } from "../read/definition-types";
import { findBody } from "../read/table-body";
import { LOCK_PREREQUISITES_SQL } from "./advisory-lock";
import { DdlRunner } from "./ddl-runner";
import { linkTable } from "./hierarchy";
import { createChildSql, placeholderOf } from "./placeholder-parent";
import { planPrerequisites } from "./prerequisite-plan";
import { createMissing } from "./prerequisites";
import { createTableSql, finishTableSql } from "./table-ddl";

function runnerFor(destination: Connection, definition: DestinationDefinition, verb: string, hint: string): DdlRunner {
  const action = `${verb} table ${quoteName(definition)}`;
  return new DdlRunner(destination, definition, { code: "cannot_create", action, hint });
}

/** Makes the bare table, in the caller's transaction. It opens no subtransaction, so COPY FREEZE may follow. */
export async function createTable(destination: Connection, definition: DestinationDefinition): Promise<void> {
  const hint = "Remove that cause, or create the table in the destination yourself: an empty table is used as it is.";
  const ddl = runnerFor(destination, definition, "create", hint);
  const virtual = definition.columns.find(({ generated }) => generated === "virtual");
  if (virtual && destination.major < 18)
    throw ddl.problem(`column ${quoteIdentifier(virtual.name)} is a virtual generated one, which takes PostgreSQL 18`);
  const createSql = definition.inheritanceParents.length > 0 ? createChildSql : createTableSql;
  await ddl.run(createSql(definition, destination.major));
}

/**
 * Adds checks, keys and indexes to the loaded table, and links it to its relatives. The caller's transaction must be
 * READ COMMITTED and should end soon after, since other partitions and inheriting tables wait for it.
 */
export async function finishTable(destination: Connection, definition: DestinationDefinition): Promise<void> {
  const hint = "Rename, drop or correct what the message names in the destination.";
  const ddl = runnerFor(destination, definition, "finish", hint);
  const late = definition.prerequisites.filter(({ late, onlyAbove }) => late && !onlyAbove);
  await createMissing(destination, definition, late);
  const child = definition.inheritanceParents.length > 0 ? await findBody(destination, definition) : undefined;
  await ddl.run(finishTableSql(definition, destination.major, child && placeholderOf(child)));
  const above = definition.prerequisites.filter(({ onlyAbove }) => onlyAbove);
  if ((await planPrerequisites(destination, above)).length > 0) await destination.execute(LOCK_PREREQUISITES_SQL);
  await createMissing(destination, definition, above);
  await linkTable(ddl, definition);
}
