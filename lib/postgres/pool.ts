import type { Connection } from "./connection";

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
      connection.cut();
      throw signal.aborted ? signal.reason : error;
    } finally {
      signal.removeEventListener("abort", connection.interrupt);
    }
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
