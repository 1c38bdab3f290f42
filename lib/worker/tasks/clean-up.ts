import { leaveKeptPlaces } from "../../destination/names/dropped-copies";
import { forgetCopyProgress } from "../../destination/progress/copies";
import { forgetKeyNotes } from "../../destination/progress/key-notes";
import { dropScratchTables } from "../../destination/scratch-tables";
import { sameName, type QualifiedName } from "../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { releasePlaceholders } from "../../schema/ddl/placeholder-parent";
import type { Export } from "../ledger/export";
import { recordEvents } from "../ledger/scope";
import type { TaskContext } from "./context";

/** Drops what no stored copy needs, and the parked changes of tables that do not park: whatever those need later is still to come. */
export async function cleanUp({ connections, ledger, signal }: TaskContext, tables: readonly Export[]): Promise<void> {
  await connections.loaders.use(signal, async (loader) => {
    const littered = tables.filter(({ hasScratch, record }) => hasScratch && !record.copy);
    const ids = littered.map(({ id }) => id);
    if (ids.length > 0)
      for (const drop of [dropScratchTables, forgetKeyNotes, forgetCopyProgress]) await drop(loader, ids);
    for (const table of littered) [table.hasScratch, table.copyProgress] = [false, null];
    const unneeded = tables.filter(({ isParking }) => !isParking);
    await ledger.dropParked(loader, unneeded);
  });
}

/** With a `cause`, an event tells the user that their copies start again. */
export async function dropCopies(context: TaskContext, tables: readonly Export[], cause: string | null): Promise<void> {
  await recordEvents(
    context,
    tables.map((table) => [table, { type: "copy_dropped", cause }]),
  );
  await cleanUp(context, tables);
}

/** No task may have them, and the destination keeps their rows. One that a lock there keeps from its parents stays for now. */
export async function removeExports(context: TaskContext, tables: readonly Export[]): Promise<void> {
  const childOf = ({ record }: Export): QualifiedName => record.baseline?.destination ?? record.table;
  await dropCopies(context, tables, null);
  await context.connections.writers.use(context.signal, async (writer) => {
    const locked: QualifiedName[] = [];
    await releasePlaceholders(writer, tables.map(childOf), (child) => locked.push(child));
    for (const table of tables)
      await leaveKeptPlaces(writer, [table.record]).catch((error: unknown) => {
        if (sqlStateOf(error) !== SQLSTATE.lockNotAvailable) throw error;
        locked.push(childOf(table));
      });
    const removed = tables.filter((table) => !locked.some((child) => sameName(childOf(table), child)));
    if (removed.length > 0) await context.ledger.update(writer, () => ({ removed }));
  });
}
