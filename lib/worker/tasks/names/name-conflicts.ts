/** Frees the names that a table needs in the destination and that copies of other tables still have. */
import { renameDroppedCopy } from "../../../destination/names/dropped-copies";
import { namesOf, vacateNames } from "../../../destination/names/temporary-names";
import { TransientError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { TableDefinition } from "../../../schema/read/definition";
import { baselineOf } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import { inspectTables } from "../../monitors/catalog/inspect";
import type { Session } from "../../runtime/session";
import { changedMeanwhile } from "../schema-change/examine";
import { settleParentNames } from "./parent-names";

function waitingFor({ name }: Export): TransientError {
  const message = `The table needs a name or a place that the copy of ${name} still has.`;
  return new TransientError({ code: "name_in_use", message, hint: "It follows once that one has made room." });
}

/** Tables that trade names could otherwise wait for each other for ever. */
async function renameHolder(session: Session, loader: Connection, holder: Export, wanted: Set<string>): Promise<void> {
  const baseline = baselineOf(holder);
  await loader.execute("BEGIN");
  const definition = await vacateNames(loader, baseline.definition, wanted);
  await session.ledger.exclusively(() => {
    if (holder.record.baseline !== baseline) throw changedMeanwhile();
    // A refresh passes this gate between its catch-up and its merge, and from then on counts on the table's name.
    if (holder.phase === "catch_up" || holder.phase === "merge") throw waitingFor(holder);
    const table = { schema: definition.schema, name: definition.name };
    return session.ledger.commit(loader, { changes: [[holder, { table, baseline: { ...baseline, definition } }]] });
  });
}

async function renameDropped({ ledger, worker }: Session, loader: Connection, holder: Export): Promise<void> {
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
  session: Session,
  loader: Connection,
  table: Export,
  definition: TableDefinition,
): Promise<void> {
  const parents = new Set(ancestorsOf(definition).map(quoteName));
  const all = new Set([...namesOf(definition), ...parents]);
  const dropped: Export[] = [];
  for (const other of session.ledger.exports) {
    const { baseline, status } = other.record;
    if (!baseline || !session.ledger.has(other)) continue;
    if (other.goneAt !== null) {
      const taken = [...namesOf(baseline.definition), ...ancestorsOf(baseline.definition).map(quoteName)];
      if (taken.some((name) => all.has(name))) throw waitingFor(other);
    }
    // Tables that change in place together make room for each other in their own transaction.
    const isTogether = other === table || (table.task?.kind === "reshape" && other.task === table.task);
    const wanted = isTogether ? parents : all;
    if (status === "dropped") {
      if (wanted.has(quoteName(other.record.table))) dropped.push(other);
    } else if (namesOf(baseline.definition).some((name) => wanted.has(name))) {
      await inspectTables(session, [other]);
      const isChanging = other.isReshaping || other.record.needsRefresh;
      if (!isChanging || !table.record.baseline || other.awaitsApproval(session.definition)) throw waitingFor(other);
      await renameHolder(session, loader, other, wanted);
    }
  }
  // A dropped partition is how its dropped parent is found, so that goes first, unless it needs the partition's name.
  for (const holder of dropped)
    if (parents.has(quoteName(holder.record.table))) await renameDropped(session, loader, holder);
  await settleParentNames(session, loader, definition);
  for (const holder of dropped) if (session.ledger.has(holder)) await renameDropped(session, loader, holder);
}
