/** Frees the names that a table needs in the destination and that copies of other tables still have. */
import { lockHierarchies } from "../../catalog/advisory-lock";
import type { TableDefinition } from "../../catalog/definition";
import { ancestorsOf } from "../../catalog/hierarchy";
import { sameName } from "../../catalog/table-ddl";
import { namesOf, standAside } from "../../destination/passing-names";
import { isPartitionBelow, setAside } from "../../destination/set-aside";
import { TransientError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteName } from "../../postgres/quote";
import type { Export } from "../export";
import { baselineOf } from "../fitting";
import type { Session } from "../session";
import { changedMeanwhile } from "./examine";

function waitingFor({ name }: Export): TransientError {
  const message = `The table needs a name or a place that the copy of ${name} still has.`;
  return new TransientError({ code: "name_in_use", message, hint: "It follows once that one has made room." });
}

/** Tables that trade names could otherwise wait for each other for ever. */
async function moveAside(session: Session, loader: Connection, holder: Export, wanted: Set<string>): Promise<void> {
  const baseline = baselineOf(holder);
  await loader.execute("BEGIN");
  const definition = await standAside(loader, baseline.definition, wanted);
  await session.ledger.exclusively(() => {
    if (holder.record.baseline !== baseline) throw changedMeanwhile();
    // A refresh passes this gate between its catch-up and its merge, and from then on counts on the table's name.
    if (holder.phase === "catch_up" || holder.phase === "merge") throw waitingFor(holder);
    const table = { schema: definition.schema, name: definition.name };
    return session.ledger.commit(loader, { changes: [[holder, { table, baseline: { ...baseline, definition } }]] });
  });
}

/** A partitioned table that was dropped upstream stays whole, until another needs its name. */
async function setAsideDroppedParents(
  session: Session,
  loader: Connection,
  definition: TableDefinition,
): Promise<void> {
  const needed = [definition, ...ancestorsOf(definition)];
  for (const { record } of session.ledger.exports) {
    if (record.status !== "dropped" || !record.baseline) continue;
    for (const parent of ancestorsOf(record.baseline.definition)) {
      if (!needed.some((table) => sameName(table, parent) && table.oid !== parent.oid)) continue;
      const newName = await loader.transaction(async () => {
        await lockHierarchies(loader);
        return (await isPartitionBelow(loader, record.table, parent)) ? setAside(loader, parent) : null;
      });
      if (newName === null) continue;
      const message = `The copy of ${quoteName(parent)}, which was dropped upstream, is now named ${newName}, since its name is needed again.`;
      session.worker.addEvent({ level: "info", code: "table_set_aside", message });
    }
  }
}

/** Call outside a transaction. */
export async function makeRoom(
  session: Session,
  loader: Connection,
  table: Export,
  definition: TableDefinition,
): Promise<void> {
  const wanted = new Set(namesOf(definition));
  const places = new Set([...wanted, ...ancestorsOf(definition).map(quoteName)]);
  for (const other of session.ledger.exports) {
    const { baseline, needsRefresh, status } = other.record;
    // Tables that change in place together make room for each other in their own transaction.
    const isTogether = other === table || (table.task?.kind === "reshape" && other.task === table.task);
    if (!baseline || isTogether || status === "dropped") continue;
    if (other.goneAt !== null) {
      const taken = [...namesOf(baseline.definition), ...ancestorsOf(baseline.definition).map(quoteName)];
      if (taken.some((name) => places.has(name))) throw waitingFor(other);
    } else if ((other.isReshaping || needsRefresh) && namesOf(baseline.definition).some((name) => wanted.has(name))) {
      if (!table.record.baseline || other.awaitsApproval(session.definition)) throw waitingFor(other);
      await moveAside(session, loader, other, wanted);
    }
  }
  await setAsideDroppedParents(session, loader, definition);
}
