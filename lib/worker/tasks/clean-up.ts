import { dropScratchTables } from "../../destination/scratch-tables";
import { sameName, type QualifiedName } from "../../postgres/quote";
import { releasePlaceholders } from "../../schema/ddl/placeholder-parent";
import type { Export } from "../ledger/export";
import type { TaskContext } from "./context";

/** Drops scratch tables, and the parked changes of tables that do not park: whatever those need later is still to come. */
export async function cleanUp({ connections, ledger, signal }: TaskContext, tables: readonly Export[]): Promise<void> {
  await connections.loaders.use(signal, async (loader) => {
    const scratchIds = tables.filter(({ hasScratch }) => hasScratch).map(({ id }) => id);
    await dropScratchTables(loader, scratchIds);
    for (const table of tables) table.hasScratch = false;
    const unneeded = tables.filter(({ isParking }) => !isParking);
    await ledger.dropParked(loader, unneeded);
  });
}

/** No task may have them, and the destination keeps their rows. One that a lock there keeps from its parents stays for now. */
export async function removeExports(context: TaskContext, tables: readonly Export[]): Promise<void> {
  const childOf = ({ record }: Export): QualifiedName => record.baseline?.destination ?? record.table;
  await cleanUp(context, tables);
  await context.connections.writers.use(context.signal, async (writer) => {
    const locked: QualifiedName[] = [];
    await releasePlaceholders(writer, tables.map(childOf), (child) => locked.push(child));
    const removed = tables.filter((table) => !locked.some((child) => sameName(childOf(table), child)));
    if (removed.length > 0) await context.ledger.update(writer, () => ({ removed }));
  });
}
