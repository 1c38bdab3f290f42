import type { Connection } from "./connection";
import { endOwnBackend } from "./sessions";

const IDLE_MS_MAX = 5000;

/** Keeps connections for a few seconds between uses, so that thousands of small tables do not each open their own. */
export class Pool {
  private readonly idle = new Map<Connection, NodeJS.Timeout>();

  constructor(private readonly open: () => Promise<Connection>) {}

  /** `signal` interrupts the work. A connection whose work failed is never used again: it may be in any state. */
  async use<Result>(signal: AbortSignal, work: (connection: Connection) => Promise<Result>): Promise<Result> {
    const connection = this.takeIdle() ?? (await this.open());
    signal.addEventListener("abort", connection.interrupt);
    try {
      signal.throwIfAborted();
      const result = await work(connection);
      this.keep(connection);
      return result;
    } catch (error) {
      const reason: unknown = signal.aborted ? signal.reason : error;
      const wasCutAtWork = connection.socket.destroyed;
      connection.cut();
      if (wasCutAtWork) await this.endBackend(connection.pid).catch(() => undefined);
      throw reason;
    } finally {
      signal.removeEventListener("abort", connection.interrupt);
    }
  }

  /** A backend that waits with unread input never hears of the cut, and would keep its locks. */
  private async endBackend(pid: number): Promise<void> {
    const connection = this.takeIdle() ?? (await this.open());
    await endOwnBackend(connection, pid).finally(() => {
      this.keep(connection);
    });
  }

  private takeIdle(): Connection | undefined {
    for (const [connection, timer] of this.idle) {
      this.idle.delete(connection);
      clearTimeout(timer);
      if (!connection.socket.destroyed) return connection;
    }
    return undefined;
  }

  private keep(connection: Connection): void {
    const timer = setTimeout(() => {
      this.idle.delete(connection);
      void connection.close();
    }, IDLE_MS_MAX);
    this.idle.set(connection, timer.unref());
  }
}
