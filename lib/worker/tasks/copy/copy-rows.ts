import { copyInSql } from "../../../destination/apply/statements";
import { sourcesOf } from "../../../export/mapping";
import type { Connection } from "../../../postgres/connection";
import { pipeCopy } from "../../../postgres/copy";
import { ownRowsOf } from "../../../postgres/own-rows";
import type { QualifiedName } from "../../../postgres/quote";
import { enterSql, leaveSql, surroundingsOf } from "../../../postgres/surroundings";
import { lendMaskKey, maskedSql } from "../../../rules/mask";
import { enterReadingPath } from "../../../upstream/reading-path";
import { copyOutSql, splitIntoRanges, type PageRange } from "../../../upstream/table-reading";
import type { Export } from "../../ledger/export";
import type { OpenTable, SharedSnapshot } from "../../snapshot/shared-snapshot";

/** Several for each connection, so that they end together although ranges differ in their live rows. */
const RANGES_PER_CONNECTION = 4;
/** Above a waiting table's: the largest table sets the length of the whole snapshot. */
const RANGE_PRIORITY = 1;

export interface CopyTarget {
  table: QualifiedName;
  /** By their names in the destination. */
  columns: readonly string[];
  /** Its columns have the upstream's own types. */
  hasSameTypes: boolean;
  /** It was created in the transaction that fills it. */
  freeze?: boolean;
}

/** One table's rows on their way from the snapshot into the destination. */
export class RowCopy {
  private readonly rowsByPipe: number[] = [];

  constructor(
    private readonly shared: SharedSnapshot,
    private readonly table: Export,
    private readonly source: OpenTable,
    private readonly target: CopyTarget,
  ) {}

  /** Gives the number of rows. */
  async whole(loader: Connection): Promise<number> {
    await this.pipe(this.source.reader, loader, null);
    return this.finish();
  }

  /**
   * Copies ranges of pages into a table that other connections can see, on as many pipes as come free. The caller's
   * reader keeps the table locked throughout, so every range reads the table that it checked.
   */
  async inRanges(loader: Connection, copy: AbortController): Promise<number> {
    const { shared, source } = this;
    const { copy_connections } = shared.session.definition;
    const ranges = splitIntoRanges(source.measure.pages, copy_connections * RANGES_PER_CONNECTION);
    const takeRanges = async (reader: Connection, writer: Connection): Promise<void> => {
      for (let range = ranges.shift(); range; range = ranges.shift()) await this.pipe(reader, writer, range);
    };
    const abort = (error: unknown): void => {
      ranges.length = 0;
      copy.abort(error);
    };

    const helpers: Promise<void>[] = [];
    const help = async (): Promise<void> => {
      if (ranges.length === 0) return;
      const helper = shared
        .read(copy, (reader) =>
          shared.session.connections.loaders.use(copy.signal, (writer) => takeRanges(reader, writer)),
        )
        .catch(abort);
      helpers.push(helper);
      await helper;
    };
    for (let pipe = 1; pipe < copy_connections; pipe++) void shared.pipes.runExclusive(help, 1, RANGE_PRIORITY);
    await takeRanges(source.reader, loader).catch(abort);
    await Promise.all(helpers);
    copy.signal.throwIfAborted();
    return this.finish();
  }

  private async pipe(reader: Connection, loader: Connection, range: PageRange | null): Promise<void> {
    const { source, target, shared } = this;
    // An older server may not know every value of a newer one's binary format, such as an infinite interval.
    const format = source.measure.binarySafe && target.hasSameTypes && loader.major >= reader.major ? "binary" : "text";
    const { shape, definition, mapping, restriction } = source.baseline;
    const columns = sourcesOf(mapping, target.columns);
    const values = restriction?.columns ? columns.map((name) => maskedSql(restriction, name)) : null;
    const read = { shape, columns, values, rowFilter: source.rowFilter, format } as const;
    const place = this.rowsByPipe.push(0) - 1;
    const onProgress = (rows: number): void => {
      this.rowsByPipe[place] = rows;
      if (this.table.progress.rows) this.table.progress.rows.staged = this.rows;
    };
    await lendMaskKey(reader, restriction, shared.session.worker.assignment.maskKey);
    await Promise.all([
      enterReadingPath(reader, {
        relation: ownRowsOf({ ...shape, partitioned: shape.leaves !== null }),
        searchPath: definition.searchPath,
        namesObjects: source.measure.namingValues.length > 0,
        rowFilter: source.rowFilter,
      }),
      // The loader may be outside a transaction.
      loader.execute(enterSql(surroundingsOf(loader, definition.searchPath), "session")),
    ]);
    shared.watch.pipes.set(loader.pid, { onProgress });
    try {
      const options = `FORMAT ${format}${target.freeze ? ", FREEZE" : ""}`;
      onProgress(
        await pipeCopy(
          { connection: reader, sql: copyOutSql(read, range) },
          { connection: loader, sql: copyInSql(target.table, target.columns, options) },
        ),
      );
    } finally {
      shared.watch.pipes.delete(loader.pid);
    }
    // A loader that has failed is not used again.
    await loader.execute(leaveSql("session"));
  }

  private get rows(): number {
    return this.rowsByPipe.reduce((sum, rows) => sum + rows, 0);
  }

  private finish(): number {
    this.table.progress.rows = { known: this.rows, staged: this.rows };
    return this.rows;
  }
}

export function isWorthRanges({ session }: SharedSnapshot, { measure, baseline }: OpenTable): boolean {
  const { copy_connections, parallel_copy_bytes_min } = session.definition;
  return copy_connections > 1 && measure.bytes >= parallel_copy_bytes_min && baseline.shape.leaves === null;
}
