/** A value such as a `regclass` is refused unless the destination has the object that it names, which no table may need. */
import type { Problem } from "../../../domain/problem";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { ownRowsOf } from "../../../postgres/own-rows";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { treatmentOf } from "../../../rules/restriction";
import { planPrerequisites } from "../../../schema/ddl/prerequisite-plan";
import { createPrerequisites } from "../../../schema/ddl/prerequisites";
import { readNeededObjects } from "../../../schema/read/definition";
import { findNamingValues, type NamingValue } from "../../../schema/read/named-objects";
import { FIRST_USER_OID } from "../../../schema/read/sql";
import type { Address } from "../../../schema/read/table-body";
import { enterReadingPath } from "../../../upstream/reading-path";
import { baselineOf, type Export } from "../../ledger/export";
import { readRowFilterOf } from "../../ledger/rules";
import type { TaskContext } from "../context";

/** For one column. A value that names a further one is refused, and so is not lost. */
const NAMED_OBJECTS_MAX = 100_000;

const UNKNOWN_NAME: readonly (string | undefined)[] = [
  SQLSTATE.undefinedTable,
  SQLSTATE.undefinedObject,
  SQLSTATE.undefinedFunction,
  SQLSTATE.undefinedSchema,
];

export function isUnknownName(error: unknown): boolean {
  return UNKNOWN_NAME.includes(sqlStateOf(error));
}

interface NamingTable {
  /** In a transaction. */
  reader: Connection;
  baseline: Baseline;
  rowFilter: string | null;
}

async function readNamed(
  { reader, baseline, rowFilter }: NamingTable,
  values: readonly NamingValue[],
): Promise<Address[]> {
  const { shape, definition } = baseline;
  const relation = ownRowsOf({ ...shape, partitioned: shape.leaves !== null });
  await enterReadingPath(reader, { relation, searchPath: definition.searchPath, namesObjects: true, rowFilter });
  const addresses: Address[][] = [];
  for (const { column, expression, catalog } of values) {
    if (!baseline.mapping.columns.has(column) || treatmentOf(baseline.restriction, column).kind !== "copy") continue;
    const rows = await reader.rows<{ oid: number }>(
      `SELECT DISTINCT oid FROM (SELECT (${expression})::oid FROM ${relation} WHERE ${rowFilter ?? "true"}) named (oid)
       WHERE oid >= ${FIRST_USER_OID} LIMIT ${NAMED_OBJECTS_MAX}`,
    );
    addresses.push(rows.map(({ oid }) => `${catalog} ${oid}`));
  }
  return addresses.flat();
}

/**
 * Makes what it can of the objects that the table's rows name, but no table: that comes with its own copy. Tells whether
 * any was missing. `destination` must be outside a transaction.
 */
export async function createNamedObjects(
  source: NamingTable,
  values: readonly NamingValue[],
  destination: Connection,
): Promise<boolean> {
  if (values.length === 0) return false;
  const needed = await readNeededObjects(source.reader, await readNamed(source, values));
  const missing = (await planPrerequisites(destination, needed)).flatMap((step) =>
    step.update ? [] : step.prerequisite,
  );
  const prerequisites = missing.flatMap((object) => (object.kind === "table" ? [] : { ...object, optional: true }));
  await createPrerequisites(destination, { ...source.baseline.destination, prerequisites });
  return missing.some(({ optional }) => !optional);
}

const VANISHED: Problem = {
  code: "incomplete_change",
  message: "A change names an object that the destination lacks, and that the upstream's rows name no longer.",
  hint: "Tidemark refreshes the table.",
};

/** By table, the refusal that was last met while nothing was missing. */
const unexplained = new WeakMap<Export, string>();

/** For a table whose changes were refused over a name. Gives what it is held for. */
export async function supplyNamedObjects(session: TaskContext, table: Export, problem: Problem): Promise<Problem> {
  const { connections, signal } = session;
  const baseline = baselineOf(table);
  const { oid } = baseline.shape;
  const values = await connections.catalog((upstream) => findNamingValues(upstream, oid));
  if (values.length === 0) return problem;
  const wasMissing = await connections.readers.use(signal, (reader) =>
    reader.transaction(async () => {
      const rowFilter = await readRowFilterOf(session, reader, baseline);
      return connections.loaders.use(signal, (loader) =>
        createNamedObjects({ reader, baseline, rowFilter }, values, loader),
      );
    }, "BEGIN READ ONLY"),
  );
  // The first time, the object may just have arrived.
  const hasVanished = !wasMissing && unexplained.get(table) === problem.message;
  if (wasMissing || hasVanished) unexplained.delete(table);
  else unexplained.set(table, problem.message);
  return hasVanished ? VANISHED : problem;
}
