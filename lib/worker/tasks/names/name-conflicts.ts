/**
 * Frees the names that a table needs in the destination and that copies of other tables still have: those of its indexes,
 * sequences and parents. Its own name is the one that readers use, and is left to `Takeovers`.
 */
import { vacateBelongings } from "../../../destination/names/dropped-copies";
import { namesOf, vacateNames } from "../../../destination/names/temporary-names";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import { observingDdl } from "../../../schema/ddl/ddl-observer";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { baselineOf, type Export } from "../../ledger/export";
import { inspectTables } from "../../ledger/inspect";
import type { TaskContext } from "../context";
import { settleParentNames } from "./parent-names";
import { awaitedSuccessor, awaitsSuccessor, namesGivenUp, waitingForSuccessor, type Renaming } from "./successors";
import { checkMayVacate, isToBeAltered, predecessorOf, waitingFor } from "./takeovers";

/** Gives those of its indexes that have `wanted` names temporary ones. Tables that trade names could otherwise wait for ever. */
async function vacateIndexes(
  { ledger }: TaskContext,
  loader: Connection,
  holder: Export,
  wanted: ReadonlySet<string>,
): Promise<void> {
  const baseline = baselineOf(holder);
  const [, ...indexes] = namesOf(baseline.destination);
  const names = new Set(indexes.filter((name) => wanted.has(name)));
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

/** Frees the names of the sequences and indexes of a dropped table's copy, whose own name `table` is to take. */
export async function vacateDroppedPredecessor(
  { ledger }: TaskContext,
  loader: Connection,
  table: Export,
  definition: DestinationDefinition,
): Promise<void> {
  if (predecessorOf(ledger, table, definition)?.state.name !== "dropped") return;
  const shared = table.record.baseline?.destination.prerequisites.filter(({ kind }) => kind === "sequence");
  await vacateBelongings(loader, definition, shared ?? []);
}

/** Call outside a transaction, before the table's prerequisites are created. */
export async function resolveNameConflicts(
  session: TaskContext,
  loader: Connection,
  table: Export,
  definition: DestinationDefinition,
): Promise<void> {
  const parents = new Set(ancestorsOf(definition).map(quoteName));
  const all = new Set([...namesOf(definition), ...parents]);
  for (const other of session.ledger.exports) {
    const { baseline, state } = other.record;
    if (!baseline || !session.ledger.has(other) || state.name === "dropped") continue;
    if (state.name === "dropping") {
      const taken = [...namesOf(baseline.destination), ...ancestorsOf(baseline.destination).map(quoteName)];
      if (taken.some((name) => all.has(name))) throw waitingFor(other);
    }
    // Tables that change together free names for each other in their own transaction.
    const wanted = other === table || (table.task !== null && other.task === table.task) ? parents : all;
    if (!namesOf(baseline.destination).some((name) => wanted.has(name))) continue;
    await inspectTables(session, [other]);
    // A new table might otherwise take the holder's types and sequences, which still have their former names, for its own.
    const isReady = isToBeAltered(other) && (table.record.baseline !== null || awaitsSuccessor(other));
    if (!isReady || other.state.name === "awaiting_approval") throw waitingFor(other);
    await vacateIndexes(session, loader, other, wanted);
  }
  await settleParentNames(session, loader, table, definition);
  await vacateDroppedPredecessor(session, loader, table, definition);
}

/** Call outside a transaction, once the table's prerequisites have been followed. Throws if its change must wait. */
export async function yieldToSuccessor(session: TaskContext, loader: Connection, change: Renaming): Promise<void> {
  const successor = awaitedSuccessor(session.ledger, change);
  if (!successor) return;
  await vacateIndexes(session, loader, change.table, namesGivenUp(change));
  throw waitingForSuccessor(successor);
}
