import { readRowsCopied } from "../../destination/staging";
import { TransientError } from "../../domain/problem";
import { findBlockingBackends } from "../../upstream/blockers";
import { pause } from "../common/waiting";
import type { SnapshotContext } from "./context";

const POLL_MS = 250;

interface Pipe {
  /** Rows so far. */
  onProgress(rows: number): void;
}

/** Watches the copies of one snapshot: counts their rows, and makes one give way when it blocks somebody upstream. */
export class CopyWatch {
  /** By the destination's backend. */
  readonly pipes = new Map<number, Pipe>();
  /** By the upstream's backend, whatever stops the copy that it belongs to. */
  readonly readers = new Map<number, AbortController>();

  constructor(private readonly session: SnapshotContext) {}

  async run(signal: AbortSignal): Promise<never> {
    for (;;) {
      await pause(POLL_MS, signal);
      // A failure here is also the copies' own, and they report it.
      await Promise.allSettled([this.yieldToWaiters(), this.countRows(signal)]);
    }
  }

  private async yieldToWaiters(): Promise<void> {
    const readers = new Map(this.readers);
    if (readers.size === 0) return;
    for (const { pid, waiter } of await this.session.connections.catalog((upstream) =>
      findBlockingBackends(upstream, [...readers.keys()]),
    ))
      readers.get(pid)?.abort(
        new TransientError({
          code: "copy_yielded",
          message: `The copy gave way to ${waiter}, which needed to lock the table upstream.`,
          hint: "It goes on by itself.",
        }),
      );
  }

  private async countRows(signal: AbortSignal): Promise<void> {
    const pipes = new Map(this.pipes);
    if (pipes.size === 0) return;
    const progress = await this.session.connections.writers.use(signal, (writer) =>
      readRowsCopied(writer, [...pipes.keys()]),
    );
    for (const [pid, rows] of progress) if (this.pipes.get(pid) === pipes.get(pid)) pipes.get(pid)?.onProgress(rows);
  }
}
