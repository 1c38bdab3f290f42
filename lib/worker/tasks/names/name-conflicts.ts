/**
 * Frees the names that a table needs in the destination and that copies of other tables still have: those of its indexes
 * and sequences. Its own name and its parents' are those that readers use, and are left to `Takeovers`.
 */
import { indexNamesGivenUp, namesOf, vacateNames } from "../../../destination/names/temporary-names";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import { observingDdl } from "../../../schema/ddl/ddl-observer";
import { ancestorsOf, lineOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { forEachTable } from "../../ledger/culprit";
import { baselineOf, type Export } from "../../ledger/export";
import { inspectTables } from "../../ledger/inspect";
import { awaitsSuccessor } from "../../ledger/successors";
import type { TaskContext } from "../context";
import {
  checkMayVacate,
  isDropped,
  isToBeAltered,
  readHoldings,
  vacateDroppedHolders,
  waitingFor,
  type Holding,
} from "./holders";
import { awaitedSuccessors, changeTogether, waitingForSuccessor, type Renaming } from "./successors";

/** Gives these of its indexes, or of its parents', temporary names. Tables that trade names could otherwise wait for ever. */
async function vacateIndexes(
  { ledger }: TaskContext,
  loader: Connection,
  holder: Export,
  names: ReadonlySet<string>,
): Promise<void> {
  const baseline = baselineOf(holder);
  if (names.size === 0) return;
  await loader.execute("BEGIN");
  // It is a step of the holder's change, and no part of a plan.
  const destination = await observingDdl(loader, null, () => vacateNames(loader, baseline.destination, names));
  await ledger.exclusively(() => {
    checkMayVacate(holder, baseline);
    const event = { type: "vacated_names", from: baseline, destination } as const;
    return ledger.commit(loader, { events: [[holder, event]], needsAllEvents: true });
  });
}

/** Throws unless `holder` is about to give up what `table` needs. */
async function awaitHolder(session: TaskContext, table: Export, holder: Export): Promise<void> {
  await inspectTables(session, [holder]);
  // A new table might otherwise take the holder's types and sequences, which still have their former names, for its own.
  const isReady = isToBeAltered(holder) && (table.record.baseline !== null || awaitsSuccessor(holder));
  if (!isReady || holder.state.name === "awaiting_approval" || holder.state.name === "dropping")
    throw waitingFor(holder);
}

export async function awaitHolders(session: TaskContext, table: Export, holdings: readonly Holding[]): Promise<void> {
  for (const holding of holdings)
    if (!isDropped(holding) && !changeTogether(table, holding.holder))
      await awaitHolder(session, table, holding.holder);
}

/** Call outside a transaction, before the table's prerequisites are created. Gives whether another copy has its own name. */
export async function resolveNameConflicts(
  session: TaskContext,
  loader: Connection,
  table: Export,
  definition: DestinationDefinition,
): Promise<boolean> {
  const { ledger } = session;
  const wanted = new Set([...namesOf(definition), ...ancestorsOf(definition).map(quoteName)]);
  for (const other of ledger.exports) {
    const { baseline, state } = other.record;
    // Tables that change together free names for each other in their own transaction.
    if (!baseline || !ledger.has(other) || state.name === "dropped" || changeTogether(table, other)) continue;
    const [, ...indexes] = namesOf(baseline.destination);
    const needed = indexes.filter((name) => wanted.has(name));
    // A partition that is being dropped still has its bounds.
    const isInPlace =
      state.name === "dropping" && lineOf(baseline.destination).some((one) => wanted.has(quoteName(one)));
    if (needed.length === 0 && !isInPlace) continue;
    await awaitHolder(session, table, other);
    await vacateIndexes(session, loader, other, new Set(needed));
  }
  const holdings = await readHoldings(ledger, loader, table, lineOf(definition));
  await awaitHolders(session, table, holdings);
  await vacateDroppedHolders(loader, table, holdings);
  return holdings.some((holding) => holding.wanted === definition);
}

/** Call outside a transaction, once the tables' prerequisites have been followed. Throws if their change must wait. */
export async function yieldToSuccessor(
  session: TaskContext,
  loader: Connection,
  ...changes: Renaming[]
): Promise<void> {
  const [awaited] = awaitedSuccessors(session.ledger, changes);
  if (!awaited) return;
  await forEachTable(changes, ({ table, from, to }) =>
    vacateIndexes(session, loader, table, indexNamesGivenUp(from.destination, to.destination)),
  );
  throw waitingForSuccessor(awaited.successor);
}
