import { TableError } from "../../domain/problem";
import { problemOf } from "../../export/status";
import { readPublished, restoreOwnOptions, type Membership } from "../../upstream/publishing/publications";
import { awaitReplay, type SlotWait } from "../common/slot-wait";
import type { Export } from "../ledger/export";
import type { SnapshotContext } from "./context";

/** Each table's membership, or why it has none. */
export type Publishing = Map<Export, Membership | Error>;

/** Makes sure that every change from now on is sent. Only a snapshot taken afterwards may be used with the stream. */
export async function publishTables(
  session: SnapshotContext,
  tables: readonly Export[],
  wait: SlotWait,
): Promise<Publishing> {
  const refused = new Set(await session.origins.admit(tables, wait.signal));
  const oids = tables.flatMap((table) => (refused.has(table) ? [] : table.record.relationOid));
  const failures = session.ownsPublications
    ? await session.connections.primaries.use(wait.signal, async (primary) => {
        await restoreOwnOptions(primary, session.worker.assignment.slot);
        return session.publisher.apply(primary, oids);
      })
    : new Map<number, Error>();
  await awaitReplay(wait);
  const { members } = await session.connections.catalog((upstream) =>
    readPublished(upstream, session.publications, oids),
  );
  const unpublished = new TableError({
    code: "table_unpublished",
    message: `The table is not in publication ${session.publications[0] ?? ""}.`,
    hint: "Add it to the publication, or remove it from the source.",
  });
  const outcomeOf = (table: Export): Membership | Error => {
    const [{ relationOid }, error] = [table.record, problemOf(table.record)];
    if (error && refused.has(table)) return new TableError(error);
    return failures.get(relationOid) ?? members.get(relationOid) ?? unpublished;
  };
  return new Map(tables.map((table) => [table, outcomeOf(table)]));
}
