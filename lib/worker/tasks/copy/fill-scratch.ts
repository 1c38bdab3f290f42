/** One slice's work on a scratch table, which later slices go on with. */
import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { commitCopyProgress, takeCopyOver, type CopyProgress } from "../../../destination/progress/copies";
import { dropScratchTables } from "../../../destination/scratch-tables";
import { dropKeyIndex } from "../../../destination/staging";
import { countPages } from "../../../domain/page-ranges";
import type { StoredCopy } from "../../../export/record";
import { whyNotKept } from "../../../export/stored-copy";
import type { Connection } from "../../../postgres/connection";
import { readTargets } from "../../../schema/read/target";
import { rowsOf } from "../../ledger/export";
import type { OpenTable } from "../../snapshot/shared-snapshot";
import { PageCopy } from "./copy-pages";
import { copyAllRows, type CopyTarget } from "./copy-rows";
import { mend } from "./mend";
import { StartAgain, type Slice } from "./slice";
import { pagedBytesMin } from "./sizing";

/** Of `parked_bytes_max`. A copy that leaves its first snapshot needs none of its parked changes. */
const PARKED_SHARE_MAX = 0.25;

export interface Scratch extends Omit<CopyTarget, "freeze"> {
  /** All that its creation depends on. */
  layout: unknown;
  /** In a transaction. */
  create(): Promise<void>;
}

/** Stores the copy as whole. That waits for the stream, so it is left until the table is done with the snapshot. */
export type Completion = () => Promise<StoredCopy>;

/** Whether the table is copied in ranges. Otherwise one pipe fills it in one transaction. */
export function isPaged({ context, table }: Slice, { measure, baseline, isResumable }: OpenTable): boolean {
  const { copy_connections, parallel_copy_bytes_min } = context.definition;
  if (isResumable) return table.isSlowToCopy || measure.bytes >= pagedBytesMin(context.definition);
  return copy_connections > 1 && measure.bytes >= parallel_copy_bytes_min && baseline.shape.leaves === null;
}

/** Commits the transaction that is open on the loader. */
async function store(
  { context, table, loader, controller }: Slice,
  from: StoredCopy | null,
  to: StoredCopy,
): Promise<StoredCopy> {
  await context.ledger.exclusively(() => {
    controller.signal.throwIfAborted();
    return context.ledger.commit(loader, { events: [[table, { type: "copy_moved", from, to }]], needsAllEvents: true });
  });
  return to;
}

/** The copy that this slice goes on with. Throws if there is one that it cannot. */
async function findKept({ kept: copy, loader }: Slice, source: OpenTable, layout: string): Promise<StoredCopy | null> {
  if (!copy) return null;
  const [found] = await readTargets(loader, [copy.scratch]);
  const cause = found ? whyNotKept(copy, source.baseline, layout) : "The table that held its rows is gone.";
  if (cause !== null) throw new StartAgain(cause);
  return copy;
}

/** For a table that cannot go on under another snapshot, so that nothing is stored until it is whole. */
async function fillInRanges(slice: Slice, source: OpenTable, target: CopyTarget, all: CopyProgress): Promise<number> {
  const { table, loader } = slice;
  const commit = async (writer: Connection, progress: CopyProgress): Promise<void> => {
    await writer.execute("COMMIT");
    table.progress.rows = rowsOf({ pages: source.measure.pages, rows: source.measure.estimatedRows }, progress);
  };
  await loader.execute("COMMIT");
  const { rows } = await new PageCopy(slice, { source, target, progress: all, commit, isOver: () => false }).run();
  await loader.execute("BEGIN");
  return rows;
}

/** Null where the slice has ended first. */
export async function fillScratch(slice: Slice, source: OpenTable, scratch: Scratch): Promise<Completion | null> {
  const { context, table, shared, pipes, loader } = slice;
  const { baseline, measure } = source;
  const layout = hash("sha256", JSON.stringify([scratch.table, scratch.layout]));
  const kept = await findKept(slice, source, layout);
  if (kept?.isWhole) return () => Promise.resolve(kept);

  const { noting } = table;
  const isResumed = kept !== null || (source.isResumable && isPaged(slice, source));
  if (isResumed && !isDeepStrictEqual(noting?.keyColumns, baseline.shape.keyColumns)) {
    // The table was taken for a small one, or for one with another key, before the snapshot.
    table.isSlowToCopy = true;
    table.upstream.keyColumns = baseline.shape.keyColumns;
    return null;
  }
  const { pages, estimatedRows: rows } = measure;
  const anew = { scratch: scratch.table, layout, pages, rows, notesFrom: noting?.from ?? 0n, isWhole: false };
  const copy = { ...(kept ?? anew), baseline, position: shared.snapshot.consistentPoint };
  const all = { left: pages > 0 ? [{ first: 0, end: pages }] : [], rows: 0, mendedRows: 0, rowsPerSecond: null };
  await loader.execute("BEGIN");
  if (!kept) {
    if (table.hasScratch) await dropScratchTables(loader, [table.id]);
    table.hasScratch = true;
    await scratch.create();
  }
  if (!isResumed) {
    const copied = isPaged(slice, source)
      ? await fillInRanges(slice, source, scratch, all)
      : await copyAllRows(slice, source, { ...scratch, freeze: true });
    return () => store(slice, null, { ...copy, rows: copied, isWhole: true });
  }

  const { fence, progress: found } = await takeCopyOver(loader, table.id, kept ? null : all);
  table.copyProgress = found;
  await store(slice, kept, copy);
  const commit = async (writer: Connection, next: CopyProgress): Promise<void> => {
    await commitCopyProgress(writer, fence, next);
    table.copyProgress = next;
    slice.advanced(1 - countPages(next.left) / copy.pages);
  };
  const parksTooMuch = (): boolean => table.parkedBytes > context.definition.parked_bytes_max * PARKED_SHARE_MAX;
  const isOver = (): boolean => shared.ending.aborted || pipes.isCrowded || (!kept && parksTooMuch());
  const read = await new PageCopy(slice, { source, target: scratch, progress: found, commit, isOver }).run();
  if (read.left.length > 0 || !shared.isExact) return null;
  const whole = kept ? await mend(slice, source, scratch, { fence, progress: read }) : read;
  if (!whole) return null;
  return async () => {
    await loader.execute("BEGIN");
    if (kept) await dropKeyIndex(loader, table.id, scratch.table);
    return store(slice, copy, { ...copy, rows: whole.rows + whole.mendedRows, isWhole: true });
  };
}
