import { copyInSql } from "../../../destination/apply/statements";
import { sourcesOf } from "../../../export/mapping";
import type { Connection } from "../../../postgres/connection";
import { pipeCopy } from "../../../postgres/copy";
import { ownRowsOf } from "../../../postgres/own-rows";
import type { QualifiedName } from "../../../postgres/quote";
import { enterSql, leaveSql, surroundingsOf } from "../../../postgres/surroundings";
import { lendMaskKey, maskedSql } from "../../../rules/mask";
import { enterReadingPath } from "../../../upstream/reading-path";
import { copyOutSql } from "../../../upstream/table-reading";
import type { OpenTable } from "../../snapshot/shared-snapshot";
import type { Slice } from "./slice";

export interface CopyTarget {
  table: QualifiedName;
  /** By their names in the destination. */
  columns: readonly string[];
  /** Its columns have the upstream's own types. */
  hasSameTypes: boolean;
  /** It was created in the transaction that fills it. */
  freeze?: boolean;
}

export interface Part {
  reader: Connection;
  loader: Connection;
  /** Which rows. Null for all. */
  condition: string | null;
  /** What the upstream reads for them. That counts against the limit, also where a rule lets less through. */
  bytes: number;
  onRows?: (rowsSoFar: number) => void;
}

/** Pipes some of a table's rows from the snapshot into the destination, and gives their number. */
export async function copyRows(
  { context, shared, controller }: Slice,
  source: OpenTable,
  target: CopyTarget,
  { reader, loader, condition, bytes, onRows }: Part,
): Promise<number> {
  // An older server may not know every value of a newer one's binary format, such as an infinite interval.
  const format = source.measure.binarySafe && target.hasSameTypes && loader.major >= reader.major ? "binary" : "text";
  const { shape, definition, mapping, restriction } = source.baseline;
  const columns = sourcesOf(mapping, target.columns);
  const values = restriction?.columns ? columns.map((name) => maskedSql(restriction, name)) : null;
  const read = { shape, columns, values, rowFilter: source.rowFilter, format } as const;
  await lendMaskKey(reader, restriction, context.worker.assignment.maskKey);
  await Promise.all([
    enterReadingPath(reader, {
      relation: ownRowsOf({ ...shape, partitioned: shape.leaves !== null }),
      searchPath: definition.searchPath,
      namesObjects: source.measure.namingValues.length > 0,
      rowFilter: source.rowFilter,
    }),
    loader.execute(enterSql(surroundingsOf(loader, definition.searchPath))),
    context.throttle.awaitCredit(controller.signal),
  ]);
  let sentBytes = 0;
  const pace = (more: number): number => {
    sentBytes += more;
    return context.throttle.charge(more);
  };
  if (onRows) shared.watch.pipes.set(loader.pid, { onProgress: onRows });
  try {
    const options = `FORMAT ${format}${target.freeze ? ", FREEZE" : ""}`;
    const rows = await pipeCopy(
      { connection: reader, sql: copyOutSql(read, condition) },
      { connection: loader, sql: copyInSql(target.table, target.columns, options) },
      pace,
    );
    context.throttle.charge(Math.max(0, bytes - sentBytes));
    await loader.execute(leaveSql());
    return rows;
  } finally {
    shared.watch.pipes.delete(loader.pid);
  }
}

/** All of them through one pipe, in the transaction that is open on the slice's loader. */
export async function copyAllRows(slice: Slice, source: OpenTable, target: CopyTarget): Promise<number> {
  const { table, loader } = slice;
  const onRows = (rows: number): void => {
    if (table.progress.rows) table.progress.rows.staged = rows;
  };
  const part = { reader: source.reader, loader, condition: null, bytes: source.measure.heapBytes, onRows };
  const rows = await copyRows(slice, source, target, part);
  table.progress.rows = { known: rows, staged: rows };
  return rows;
}
