/** Frees the names that a table needs in the destination and that copies of other tables still have. */
import { renameDroppedCopy } from "../../../destination/names/dropped-copies";
import { namesOf, vacateNames } from "../../../destination/names/temporary-names";
import { TransientError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import { observingDdl } from "../../../schema/ddl/ddl-observer";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { changedMeanwhile } from "../../common/errors";
import { baselineOf, type Export } from "../../ledger/export";
import { inspectTables } from "../../ledger/inspect";
import type { TaskContext } from "../context";
import { isToBeAltered, settleParentNames } from "./parent-names";

function waitingFor({ name }: Export): TransientError {
  const message = `The table needs a name or a place that the copy of ${name} still has.`;
  return new TransientError({ code: "name_in_use", message, hint: "It follows once that one has given it up." });
}

/** Tables that trade names could otherwise wait for each other for ever. */
async function renameHolder(
  session: TaskContext,
  loader: Connection,
  holder: Export,
  wanted: Set<string>,
): Promise<void> {
  const baseline = baselineOf(holder);
  await loader.execute("BEGIN");
  // It is a step of the holder's change, and no part of this table's plan.
  const destination = await observingDdl(loader, null, () => vacateNames(loader, baseline.destination, wanted));
  await session.ledger.exclusively(() => {
    if (holder.record.baseline !== baseline) throw changedMeanwhile();
    // A refresh passes this gate between its catch-up and its merge, and from then on counts on the table's name.
    if (holder.progress.phase === "catch_up" || holder.progress.phase === "merge") throw waitingFor(holder);
    const event = { type: "vacated_names", from: baseline, destination } as const;
    return session.ledger.commit(loader, { events: [[holder, event]], needsAllEvents: true });
  });
}

async function renameDropped({ ledger, worker }: TaskContext, loader: Connection, holder: Export): Promise<void> {
  await loader.execute("BEGIN");
  const newName = await renameDroppedCopy(loader, holder.record.table);
  await ledger.exclusively(() => {
    if (!ledger.has(holder)) throw changedMeanwhile();
    return ledger.commit(loader, { removed: [holder] });
  });
  if (newName === null) return;
  const message = `The copy of the table that was dropped upstream is now named ${newName}, since its name is needed again.`;
  worker.addEvent({ level: "info", code: "table_set_aside", table: holder.name, message });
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
  const dropped: Export[] = [];
  for (const other of session.ledger.exports) {
    const { baseline, state } = other.record;
    if (!baseline || !session.ledger.has(other)) continue;
    if (state.name === "dropping") {
      const taken = [...namesOf(baseline.destination), ...ancestorsOf(baseline.destination).map(quoteName)];
      if (taken.some((name) => all.has(name))) throw waitingFor(other);
    }
    // Tables that change in place together free names for each other in their own transaction.
    const isTogether = other === table || (table.task?.kind === "schema_change" && other.task === table.task);
    const wanted = isTogether ? parents : all;
    if (state.name === "dropped") {
      if (wanted.has(quoteName(other.record.table))) dropped.push(other);
    } else if (namesOf(baseline.destination).some((name) => wanted.has(name))) {
      await inspectTables(session, [other]);
      if (!isToBeAltered(other) || !table.record.baseline || other.state.name === "awaiting_approval")
        throw waitingFor(other);
      await renameHolder(session, loader, other, wanted);
    }
  }
  // A dropped partition is how its dropped parent is found, so that goes first, unless it needs the partition's name.
  for (const holder of dropped)
    if (parents.has(quoteName(holder.record.table))) await renameDropped(session, loader, holder);
  await settleParentNames(session, loader, definition);
  for (const holder of dropped) if (session.ledger.has(holder)) await renameDropped(session, loader, holder);
}
