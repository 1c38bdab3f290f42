import type pg from "pg";

const WAIT_MS_MAX = 10_000;
const IDLE_MS_MAX = 10_000;

/** `pg.Pool` makes each client from one fixed configuration, so it cannot try several hosts, or TLS and then plain text. */
export class ClientPool {
  isClosed = false;
  private lent = 0;
  private readonly idle = new Map<pg.Client, NodeJS.Timeout>();
  private readonly waiting = new Set<() => void>();
  private onAllReturned: (() => void) | undefined;

  constructor(
    private readonly open: () => Promise<pg.Client>,
    private readonly clientsMax: number,
  ) {}

  get idleCount(): number {
    return this.idle.size;
  }

  async acquire(): Promise<pg.Client> {
    if (this.isClosed) throw new Error("The store is closed.");
    if (this.lent < this.clientsMax) this.lent++;
    else await this.awaitPlace();
    try {
      // The newest, so that those which a burst has left over time out.
      const kept = [...this.idle.keys()].at(-1);
      if (kept) return this.forget(kept);
      const client = await this.open();
      return client.on("end", () => this.forget(client));
    } catch (error) {
      this.passPlaceOn();
      throw error;
    }
  }

  release(client: pg.Client, isBroken: boolean): void {
    if (isBroken || this.isClosed) void client.end();
    else
      this.idle.set(
        client,
        setTimeout(() => void this.forget(client).end(), IDLE_MS_MAX),
      );
    this.passPlaceOn();
  }

  /** Work that has begun may finish. */
  async close(): Promise<void> {
    this.isClosed = true;
    const allReturned = this.lent > 0 && new Promise<void>((resolve) => (this.onAllReturned = resolve));
    await Promise.all([allReturned, ...[...this.idle.keys()].map((client) => this.forget(client).end())]);
  }

  private forget(client: pg.Client): pg.Client {
    clearTimeout(this.idle.get(client));
    this.idle.delete(client);
    return client;
  }

  private awaitPlace(): Promise<void> {
    return new Promise((resolve, reject) => {
      const admit = (): void => {
        clearTimeout(timer);
        resolve();
      };
      const timer = setTimeout(() => {
        this.waiting.delete(admit);
        reject(new Error(`No connection to the store became free within ${WAIT_MS_MAX / 1000} s.`));
      }, WAIT_MS_MAX);
      this.waiting.add(admit);
    });
  }

  private passPlaceOn(): void {
    const [next] = this.waiting;
    if (next) {
      this.waiting.delete(next);
      next();
    } else if (--this.lent === 0) this.onAllReturned?.();
  }
}
