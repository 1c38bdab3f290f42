import { findAncestors, findLockedTables } from "../../destination/obstacles";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import { SQLSTATE, databaseErrorOf } from "../../postgres/sqlstate";
import { judgeError } from "../common/errors";
import { culpritOf } from "../ledger/culprit";
import type { Export } from "../ledger/export";
import type { StreamContext } from "./control";

export type Failures = Map<Export, unknown>;

function named(tables: readonly Export[], names: readonly QualifiedName[]): Export[] {
  const wanted = new Set(names.map(quoteName));
  return tables.filter(({ record }) => wanted.has(quoteName(record.table)));
}

/** Rolls a failed transaction back and gives the tables that it failed on, or throws if it is no table's failure. */
export async function blame(
  session: StreamContext,
  writer: Connection,
  error: unknown,
  inBatch: readonly Export[],
): Promise<Failures> {
  await writer.rollback();
  if (judgeError(error).isServerWide) throw error;
  const { exports } = session.ledger;
  const { code, schema, table: name } = databaseErrorOf(error) ?? {};
  const culprit = culpritOf(error, exports);
  const suspects = culprit ? [culprit] : [];
  // A deferred constraint of a partitioned table is reported for its partition.
  if (!culprit && schema && name) suspects.push(...named(exports, await findAncestors(writer, { schema, name })));
  // One LOCK may have taken hundreds of partitions, and finding them one by one would stall every other table.
  if (code === SQLSTATE.lockNotAvailable) suspects.push(...named(inBatch, await findLockedTables(writer)));
  const failed = suspects.filter(({ state }) => state.name === "streaming");
  if (failed.length === 0) throw error;
  return new Map(failed.map((table) => [table, error]));
}
