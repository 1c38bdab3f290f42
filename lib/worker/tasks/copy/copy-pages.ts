/** Copies ranges of pages into a table that other connections can see, on as many pipes as come free. */
import { Mutex } from "async-mutex";
import type { CopyProgress } from "../../../destination/progress/copies";
import { MIB } from "../../../domain/limits";
import { countPages, withoutRange, type PageRange } from "../../../domain/page-ranges";
import type { Connection } from "../../../postgres/connection";
import { inRangeSql, rangePagesMax } from "../../../upstream/table-reading";
import { Stopped } from "../../common/errors";
import { childController } from "../../common/waiting";
import type { OpenTable } from "../../snapshot/shared-snapshot";
import { nextStepSize, sliceTimingOf } from "../../snapshot/slice-timing";
import { copyRows, type CopyTarget } from "./copy-rows";
import type { Slice } from "./slice";

const FIRST_RANGE_BYTES_MAX = 8 * MIB;
/** Empty pages are read in no time, and full ones may follow. */
const RANGE_BYTES_MAX = 128 * MIB;
/** Several for each connection, so that they end together although ranges differ in their live rows. */
const RANGES_PER_CONNECTION_MIN = 4;
/** Over less, a rate says little. */
const RATE_SPAN_MS_MIN = 1000;

export interface PageOrder {
  source: OpenTable;
  target: CopyTarget;
  progress: CopyProgress;
  /** Commits a range's transaction. One call at a time. */
  commit(loader: Connection, progress: CopyProgress): Promise<void>;
  /** No further range is to begin. */
  isOver(): boolean;
}

export class PageCopy {
  private progress: CopyProgress;
  private untaken: PageRange[];
  /** What the last range has shown to be right. */
  private rangePages: number | null = null;
  private readonly commits = new Mutex();
  private readonly startedAtMs = performance.now();

  constructor(
    private readonly slice: Slice,
    private readonly order: PageOrder,
  ) {
    this.progress = order.progress;
    this.untaken = order.progress.left;
  }

  /** The source's reader keeps the table locked throughout, so every range reads the table that it checked. */
  async run(): Promise<CopyProgress> {
    const { context, shared, pipes, loader, controller } = this.slice;
    const recruiting = childController(controller.signal);
    const helpers = new Set<Promise<void>>();
    const help = async (): Promise<void> => {
      await context.throttle.awaitCredit(recruiting.signal);
      const range = this.take();
      if (!range) return;
      recruit();
      await shared.read(controller, (reader) =>
        context.connections.loaders.use(controller.signal, (writer) => this.copy(reader, writer, range)),
      );
    };
    // One always queues, so a pipe that comes free is used.
    const recruit = (): void => {
      const helper = pipes
        .use("range", recruiting.signal, help)
        .catch((error: unknown) => {
          if (error !== recruiting.signal.reason) controller.abort(error);
        })
        .finally(() => helpers.delete(helper));
      helpers.add(helper);
    };

    recruit();
    try {
      for (let range = this.take(); range; range = this.take()) {
        await this.copy(this.order.source.reader, loader, range);
        await context.throttle.awaitCredit(AbortSignal.any([controller.signal, shared.ending])).catch(() => undefined);
      }
    } catch (error) {
      controller.abort(error);
    }
    this.untaken = [];
    recruiting.abort(new Stopped());
    await Promise.all(helpers);
    controller.signal.throwIfAborted();
    return this.progress;
  }

  private take(): PageRange | null {
    const [next] = this.untaken;
    if (!next || this.slice.controller.signal.aborted || this.order.isOver()) return null;
    const range = { first: next.first, end: Math.min(next.end, next.first + this.pagesToTake()) };
    this.untaken = withoutRange(this.untaken, range);
    return range;
  }

  private pagesToTake(): number {
    const { definition } = this.slice.context;
    const { copy_connections, copy_bytes_per_second_max: rate } = definition;
    const { pages, bytes } = this.order.source.measure;
    const pagesOf = (some: number): number => (some * pages) / Math.max(1, bytes);
    const least = Math.min(pagesOf(FIRST_RANGE_BYTES_MAX), pages / (copy_connections * RANGES_PER_CONNECTION_MIN));
    const share = Math.max(least, countPages(this.untaken) / (2 * copy_connections));
    const allowedBytes = ((rate ?? Infinity) * sliceTimingOf(definition).stepMs) / 1000 / copy_connections;
    const most = Math.min(pagesOf(Math.min(RANGE_BYTES_MAX, allowedBytes)), rangePagesMax(this.order.source.reader));
    return Math.max(1, Math.ceil(Math.min(this.rangePages ?? least, share, most)));
  }

  private async copy(reader: Connection, loader: Connection, range: PageRange): Promise<void> {
    const { slice, order } = this;
    const { source, target } = order;
    const [startedAtMs, pages] = [performance.now(), countPages([range])];
    const bytes = (source.measure.heapBytes * pages) / Math.max(1, source.measure.pages);
    await loader.execute("BEGIN");
    const rows = await copyRows(slice, source, target, { reader, loader, condition: inRangeSql(reader, range), bytes });
    this.rangePages = nextStepSize(pages, performance.now() - startedAtMs, sliceTimingOf(slice.context.definition));
    await this.commits.runExclusive(async () => {
      slice.controller.signal.throwIfAborted();
      const next = { ...this.progress, left: withoutRange(this.progress.left, range), rows: this.progress.rows + rows };
      const spanMs = performance.now() - this.startedAtMs;
      if (spanMs >= RATE_SPAN_MS_MIN || next.rowsPerSecond === null)
        next.rowsPerSecond = Math.round((1000 * (next.rows - order.progress.rows)) / spanMs);
      // A commit that fails may have gone through, and the next range would then store its pages as left.
      await order.commit(loader, next).catch((error: unknown) => {
        slice.controller.abort(error);
        throw error;
      });
      this.progress = next;
    });
  }
}
