import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import type { DestinationDefinition, TableBody } from "../read/definition-types";
import { findBody } from "../read/table-body";
import { DdlRunner } from "./ddl-runner";
import { linkTable } from "./hierarchy";
import { createChildSql, placeholderOf } from "./placeholder-parent";
import { createMissing, createMissingParents } from "./prerequisites";
import { createTableSql, finishTableSql, notNullName } from "./table-ddl";

function runnerFor(destination: Connection, definition: DestinationDefinition, verb: string, hint: string): DdlRunner {
  const action = `${verb} table ${quoteName(definition)}`;
  return new DdlRunner(destination, definition, { code: "cannot_create", action, hint });
}

/** Left to the server, NOT NULL constraints would be named after the hidden name. */
function underHiddenName(definition: DestinationDefinition, { name }: QualifiedName): TableBody {
  const columns = definition.columns.map((column) => {
    const own = column.notNull && !column.notNullConstraint ? notNullName(definition, column) : null;
    return own === null ? column : { ...column, notNullConstraint: { name: own, noInherit: false } };
  });
  return { ...definition, name, columns };
}

/**
 * Makes the bare table, in the caller's transaction, and under a `hidden` name where its own is not free yet. It opens no
 * subtransaction, so COPY FREEZE may follow.
 */
export async function createTable(
  destination: Connection,
  definition: DestinationDefinition,
  hidden?: QualifiedName,
): Promise<void> {
  const hint = "Remove that cause, or create the table in the destination yourself: an empty table is used as it is.";
  const ddl = runnerFor(destination, definition, "create", hint);
  const virtual = definition.columns.find(({ generated }) => generated === "virtual");
  if (virtual && !supports(destination.major, "virtualColumns"))
    throw ddl.problem(`column ${quoteIdentifier(virtual.name)} is a virtual generated one, which takes PostgreSQL 18`);
  const createSql = definition.inheritanceParents.length > 0 ? createChildSql : createTableSql;
  await ddl.run(createSql(hidden ? underHiddenName(definition, hidden) : definition, destination.major));
}

export function finisherFor(destination: Connection, definition: DestinationDefinition): DdlRunner {
  return runnerFor(
    destination,
    definition,
    "finish",
    "Rename, drop or correct what the message names in the destination.",
  );
}

/** Adds checks, keys and indexes to the loaded table, which may be `hidden` unless it `needsItsName`. */
export async function addRules(
  destination: Connection,
  definition: DestinationDefinition,
  hidden?: QualifiedName,
): Promise<void> {
  const late = definition.prerequisites.filter(({ late, onlyAbove }) => late && !onlyAbove);
  await createMissing(destination, definition, late);
  const table = { ...definition, ...hidden };
  const child = table.inheritanceParents.length > 0 ? await findBody(destination, table) : undefined;
  await finisherFor(destination, definition).run(
    finishTableSql(table, destination.major, child && placeholderOf(child)),
  );
}

/** The caller's transaction must be READ COMMITTED and should end soon after, since other partitions and inheriting tables wait for it. */
export async function joinRelatives(destination: Connection, definition: DestinationDefinition): Promise<void> {
  await createMissingParents(destination, definition);
  await linkTable(finisherFor(destination, definition), definition);
}

export async function finishTable(destination: Connection, definition: DestinationDefinition): Promise<void> {
  await addRules(destination, definition);
  await joinRelatives(destination, definition);
}
